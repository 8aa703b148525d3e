"""The flame graph, in a real browser."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from support.commands import oetrace
from support.perf_writer import PerfWriter
from support.samples import DATA, heap_dump, recording

pytestmark = pytest.mark.slow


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


def test_a_heap_that_grew_while_its_share_fell(show, tmp_path):
    for number in (1, 10):
        (tmp_path / f"{number}.pb").write_bytes(heap_dump(number))
    page = show("--diff", tmp_path / "1.pb", tmp_path / "10.pb")
    assert page.boxes("dsp::alloc_frame")[0].get_attribute("class") == "grew"


def test_waits_that_are_only_counted(show):
    assert ":203 waited 20 times in app::wait_for_db" in show(DATA / "tracebox-blocked.pftrace").element("summary").text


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


def lane_under(page, name, fraction):
    """Points at each row of the timeline in turn, until it is in the lane of that name."""
    canvas = page.element("lanes")
    script = """const [canvas, x, y] = arguments, box = canvas.getBoundingClientRect();
        canvas.dispatchEvent(new PointerEvent("pointermove", {clientX: box.left + x, clientY: box.top + y}))"""
    for y in range(25, int(canvas.rect["height"]), 8):
        page.browser.execute_script(script, canvas, 150 + fraction * (canvas.rect["width"] - 150), y)
        if page.element("bar").text.startswith(name):
            return page.element("bar").text
    return None


def drawn(page):
    WebDriverWait(page.browser, 60).until(lambda _: page.element("range").text)
    return page


def test_the_timeline_zooms_and_its_events_are_filtered(show):
    page = drawn(show(DATA / "sched.txt.xz"))
    assert page.browser.find_elements(By.ID, "flame") == []
    assert page.element("range").text == "1446.311 ms of 1446.311 ms"
    assert lane_under(page, "wl-waiter", 0.5).startswith("wl-waiter 217: sleeping, ")
    assert page.element("listed").text.startswith("338 of 338 events")
    page.element("filter").send_keys("WAKING /comm=wl-w/")
    rows = page.browser.find_elements(By.CSS_SELECTOR, "#events tbody tr")
    assert (len(rows), page.element("listed").text) == (30, "30 of 338 events")
    assert all("wl 216 sched_waking comm=wl-waiter" in row.text for row in rows)

    page.element("zoom-in").click()
    assert page.element("range").text.startswith("723.15")
    assert 0 < int(page.element("listed").text.split()[0]) < 30
    canvas = page.element("lanes")
    ActionChains(page.browser).drag_and_drop_by_offset(canvas, (canvas.rect["width"] - 150) / 10, 0).perform()
    assert float(page.element("range").text.split()[0]) == pytest.approx(72.3, rel=0.03)
    canvas.send_keys(Keys.ESCAPE)
    assert page.element("listed").text == "30 of 338 events"


def test_waits(show):
    page = drawn(show(recording("offcpu-fp-buildid-mmap"), "-p", "wl-waiter"))
    assert page.share("app::wait_for_db") > 0.98
    assert "sleeping in app::wait_for_db main.cpp:47" in lane_under(page, "wl-waiter", 0.6)
    assert "in app::wait_for_db main.cpp:47, and was woken by wl (158)." in page.element("summary").text
    assert "wl-waiter waited 20 times" in page.element("waits").text


def test_kernel_calls(show):
    page = drawn(show(DATA / "funcgraph.txt.xz"))
    assert lane_under(page, "wl", 0).startswith("wl 212: __arm64_sys_read, ")
    assert page.share("__arm64_sys_read") > 0.9


def test_a_heap(show, store):
    page = show(DATA / "heaptrack.raw.gz", "--image", store)
    assert page.share("dsp::alloc_frame") > 0.99
    Select(page.element("side")).select_by_visible_text("live at the end")
    assert page.share("plugin_leak") == pytest.approx(100000 / 107834, abs=0.01)
    assert "16,854,682 B at the peak" in page.browser.find_element(By.TAG_NAME, "figcaption").text
    assert page.browser.execute_script("return document.querySelector('figure path').getBBox().height") == 180


def test_events_stay_text(show, tmp_path):
    markup = "</script><img src=x>"
    (tmp_path / "trace").write_text(f"  <img>-7 [000] d.... 5.000001: tracing_mark_write: {markup}\n")
    page = drawn(show(tmp_path / "trace"))
    assert page.element("events").text.endswith(f"<img> 7 tracing_mark_write {markup}")
    assert page.browser.find_elements(By.TAG_NAME, "img") == []
