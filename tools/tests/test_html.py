"""The flame graph, in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from support.commands import oetrace
from support.perf_writer import PerfWriter
from support.samples import recording


@pytest.fixture
def show(browser, store, tmp_path):
    def show(*arguments):
        browser.get("about:blank")
        browser.get_log("browser")  # Drops what earlier pages logged.
        oetrace("report", *arguments, "--store", store, "-o", tmp_path / "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return Page(browser)

    yield show
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


class Page:
    def __init__(self, browser):
        self.browser = browser

    def element(self, identifier):
        return self.browser.find_element(By.ID, identifier)

    def boxes(self, name):
        boxes = self.browser.find_elements(By.CSS_SELECTOR, f'#flame button[title^="{name}"]')
        return sorted(boxes, key=lambda box: -box.rect["width"])

    def share(self, name):
        return self.boxes(name)[0].rect["width"] / self.element("flame").rect["width"]

    def search(self, text):
        self.element("search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
        return self.element("matched").text


def test_widths_and_details(show):
    page = show(recording("fp"))
    widths = [page.share(name) for name in ("mix_inner", "dsp::crc_leaf", "app::local_leaf")]
    assert widths == pytest.approx([596 / 1016, 285 / 1016, 100 / 1016], abs=0.003)
    ActionChains(page.browser).move_to_element(page.boxes("mix_outer")[0]).perform()
    assert "mix_outer (inlined): 597 samples, 58.8 %" in page.element("details").text
    assert "plugin.cpp:8" in page.element("details").text
    assert "% of frames named" in page.element("coverage").text


def test_no_box_is_hidden_by_the_gap_beside_it(show):
    script = """return [...document.querySelectorAll("#flame button")]
        .filter((box) => box.offsetWidth <= 1).map((box) => getComputedStyle(box).boxShadow)"""
    assert set(show(recording("fp")).browser.execute_script(script)) == {"none"}


def test_zoom(show):
    page = show(recording("fp"))
    for leave in (page.element("reset").click, ActionChains(page.browser).send_keys(Keys.ESCAPE).perform):
        page.boxes("app::stage_b")[0].click()
        assert page.share("dsp::crc_leaf") > 0.98
        assert page.boxes("mix_inner") == []
        leave()
        assert page.share("dsp::crc_leaf") == pytest.approx(0.28, abs=0.01)


def test_search(show):
    page = show(recording("fp"))
    assert page.search("CRC_leaf") == "Matched: 28.1 %"
    assert [box.text for box in page.browser.find_elements(By.CLASS_NAME, "match")] == ["dsp::crc_leaf"]
    assert page.search("Filter<int, 4>") == page.search("mix_") == "Matched: 58.8 %"
    assert page.search("/(crc|local)_leaf$/") == "Matched: 38.0 %"
    assert page.search("/(/") == "Matched: 0.0 %"


def test_a_comparison(show):
    page = show("--diff", recording("fp"), recording("nofp-fp"))
    assert page.boxes("app::stage_a") == []
    assert page.boxes("plugin_entry")[0].get_attribute("class") == "grew"
    Select(page.element("side")).select_by_visible_text("before")
    assert page.share("app::stage_a") == pytest.approx(0.59, abs=0.01)
    assert page.boxes("app::stage_a")[0].get_attribute("class") == "shrank"


def test_names_stay_text_and_deep_stacks_are_drawn(show, tmp_path):
    markup = "</script><img src=x onerror=alert(1)><!--{{7*7}}"
    writer = PerfWriter()
    writer.comm(7, markup)
    writer.mmap(7, 0x1000, 0x1000, 0, "/<b>bold")
    writer.sample(7, [0x1011] * 3000)
    page = show(writer.write(tmp_path))
    assert page.boxes("</script>")[0].text == markup
    assert page.browser.find_elements(By.CSS_SELECTOR, "img, b") == []
    assert page.element("flame").rect["height"] == 3002 * 20
