"""The HTML report's flame graph, its selection and its address, in real browsers."""

import re

import pytest
from selenium.webdriver import Keys

from support.commands import report
from support.perf_writer import PerfWriter
from support.samples import DATA, heap_dump, recording

pytestmark = pytest.mark.slow
GREY = (220, 220, 220, 255)


@pytest.mark.firefox
def test_widths_and_details(show):
    page = show(recording("fp"))
    widths = [page.find_box(name)[1] for name in ("mix_inner", "crc_leaf", "local_leaf")]
    assert widths == pytest.approx([597 / 1016, 285 / 1016, 100 / 1016], abs=0.003)
    page.find_box("mix_outer")
    x, y, width = page.cursor()
    page.point_at("flame", x + width / 2, y + 8).perform()
    figures, place, name = page.text("tooltip").splitlines()
    assert figures == "597 samples, 58.8 %"
    assert place.endswith("plugin.cpp:8")
    assert name == "mix_outer (inlined)"
    assert "% of frames named" in page.text("coverage")
    assert all(
        kind in page.text("flame-legend") for kind in ("thread", "user", "inlined", "kernel", "unnamed", "match")
    )


def test_a_function_leads_to_its_callers_callees_and_lines(show):
    page = show(recording("fp"))
    page.click_box("app::stage_b")
    assert page.find_box("crc_leaf")[1] > 0.98
    assert [row["function"] for row in page.table("Callers") + page.table("Callees")] == [
        "app::run_cpu",
        "dsp::checksum",
    ]
    page.follow("app::run_cpu", "#function")
    page.follow("app::recurse", "#function")
    # Five boxes, one inside the other.
    assert page.table("Callers") == [{"function": "app::run_cpu", "share": "100.0 %", "samples": "100"}]
    assert page.table("Callees")[0]["function"] == "app::local_leaf"
    page.element("reset").click()
    assert page.find_box("crc_leaf")[1] == pytest.approx(0.28, abs=0.01)


def test_hot_lines_have_their_source(show, crashes):
    page = show(crashes / "null.core", "--store", crashes / "store")
    page.follow("poll_sensor", "#listings")
    assert [row.text.split() for row in page.all("#function tr.hot")] == [["31", "100.0", "%", "read_level(sensor);"]]


def test_the_graph_can_be_inverted(show):
    page = show(recording("fp"))
    page.element("inverted").click()
    page.element("flame").send_keys(Keys.ARROW_DOWN)
    assert page.text("tooltip").startswith("596 samples")
    page.press(Keys.ARROW_DOWN)
    assert page.text("tooltip").endswith("mix_outer (inlined)")


def test_search(show):
    page = show(recording("fp"))
    for query, result in [
        ("CRC_leaf", "Matched: 28.1 %"),
        ("Filter<int, 4>", "Matched: 58.8 %"),
        ("/(crc|local)_leaf$/", "Matched: 38.0 %"),
        ("plugin.so", "Matched: 58.8 %"),
        ("plugin.cpp", "Matched: 58.8 %"),
        ("/dsp::(/", "This regular expression is invalid"),
    ]:
        page.type("search", query)
        assert page.text("matched").startswith(result)
    page.type("search", "/(crc|local)_leaf$/\n")
    assert page.text("tooltip").endswith("dsp::crc_leaf")
    page.element("next-match").click()
    assert page.text("tooltip").endswith("app::local_leaf")


def test_a_range_recomputes_the_graph_and_the_tables(show, store):
    page = show(recording("fp"))
    page.select_range(0.5, 1.25)
    part = report(recording("fp"), "--store", store, "--from", 0.5, "--to", 1.25)
    expected = [(row["function"], str(row["self"])) for row in part["functions"][:3]]
    assert [(row["function"], row["samples"]) for row in page.table("Functions")[:3]] == expected
    assert page.find_box("/^wl$/")[0].startswith(f"{part['total']} samples")
    assert page.table("Threads")[0]["samples"] == str(part["total"])
    width = page.element("strip").rect["width"]
    page.point_at("strip", width / 2, 40).click_and_hold().move_by_offset(int(width / 4), 0).release().perform()
    assert float(page.element("from").get_property("value").removesuffix(" s")) == pytest.approx(2.49 / 2, abs=0.02)
    assert page.text("selected").startswith("62")


def test_threads_are_selected_in_the_strip(show):
    page = show(recording("offcpu-fp-buildid-mmap"))
    assert page.find_box("app::wait_for_db")[1] < 0.6
    page.element("thread-summary").click()
    page.until(lambda: page.all("#thread-rows label"))
    next(row for row in page.all("#thread-rows label") if "wl-waiter" in row.text).click()
    assert page.find_box("app::wait_for_db")[1] > 0.98
    assert {row["thread"].split()[0] for row in page.table("Waits")} == {"wl-waiter"}


@pytest.mark.firefox
def test_the_view_is_in_the_address(show):
    def state():
        filtered = page.table("Functions")
        fields = [page.element(name).get_property("value") for name in ("search", "from", "to")]
        return fields, page.text("matched"), filtered, page.element("reset").is_enabled(), page.text("function")

    page = show(recording("fp"))
    page.select_range(0.5, 1.25)
    page.click_box("Filter<int, 4>")
    page.type("search", "a&b=#% <x>")
    page.type(page.in_table("Functions", "input")[0], "plugin")
    page.until(lambda: "=plugin" in page.browser.current_url)
    before, address = state(), page.browser.current_url
    page.browser.refresh()
    assert (page.ready() and state()) == before
    page.element("select-all").click()
    page.browser.back()
    page.until(lambda: state() == before)
    assert (page.open(address) and state()) == before


@pytest.mark.firefox
def test_the_keyboard_alone(show):
    page = show(recording("fp"))
    page.element("flame").send_keys(*[Keys.ARROW_DOWN] * 6)
    assert page.text("tooltip").endswith("app::run_cpu")
    page.press(Keys.ARROW_DOWN, Keys.ARROW_RIGHT, Keys.ENTER)
    assert page.text("function").startswith("app::stage_b")
    page.press(Keys.ESCAPE, Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    assert page.browser.switch_to.active_element == page.element("flame")
    assert page.element("reset").is_enabled() is False
    page.type("search", "/^wl$/\n")
    page.element("flame").send_keys(Keys.ARROW_DOWN, Keys.ARROW_LEFT)
    assert page.text("tooltip").startswith("2 samples")
    assert page.cursor()[2] < 3


def test_a_heap_follows_its_measure(show, store):
    def shown():
        return (
            page.text("answer").partition(", ")[0],
            page.table("Functions: live at the end")[0]["function"],
            page.find_box("plugin_leak")[1],
        )

    page = show(DATA / "heaptrack.raw.gz", "--image", store)
    assert page.find_box("dsp::alloc_frame")[1] > 0.99
    assert "main.cpp:76" in page.find_box("app::run_heap")[0]
    page.choose("measure", "live at the end")
    leak = "wl held 107,834 B at the end", "plugin_leak", pytest.approx(100000 / 107834, abs=0.01)
    assert shown() == leak
    assert "main.cpp:79" in page.find_box("app::run_heap")[0]
    page.until(lambda: "search" not in page.browser.current_url)
    page.browser.get("about:blank")
    page.browser.back()
    assert (page.ready() and shown()) == leak
    assert "16,854,682 B at the peak" in page.text("curves")


@pytest.mark.parametrize("measure", ["peak", "leaks", "allocated"])
def test_a_range_of_a_heap(show, store, measure):
    heap, page = (DATA / "heaptrack.raw.gz", "--image", store), show(DATA / "heaptrack.raw.gz", "--image", store)
    end = report(*heap)["heaps"][0]["peak_time"] / 1e9
    page.open(f"{page.browser.current_url}#measure={measure}&range={end / 2:.9f}_{end * 0.99:.9f}")
    total = report(*heap, "--heap", measure, "--from", f"{end / 2:.9f}", "--to", f"{end * 0.99:.9f}")["total"]
    assert f": {total:,} B of heap" in page.text("about-selection")


def test_a_comparison_shows_what_vanished(show):
    page = show("--diff", recording("fp"), recording("sys-fp"))
    assert "Gone: app::run_cpu (97.9 %)" in page.text("summary")
    tooltip, width, (red, _, blue, _) = page.find_box("app::run_cpu")
    assert tooltip.startswith("995 samples, 97.9 % → 0 samples")
    assert width > 0.4
    assert blue > red + 100
    red, _, blue, _ = page.find_box("app::run_sys")[2]
    assert red > blue + 100
    before, after = page.find_box("/^main$/")[0].splitlines()[1:3]
    assert before.rpartition(":")[2] != after.rpartition(":")[2]
    assert "+25 % of the whole" in page.text("flame-legend")
    page.choose("measure", "after")
    assert page.find_box("app::run_sys")[1] > 0.95


def test_the_graph_and_the_table_agree_on_what_is_noise(show):
    page = show("--diff", recording("fp"), recording("fp-buildid-mmap"))
    growth = {row["function"]: row["growth"] for row in page.table("Changes")}
    assert (growth["dsp::crc_leaf"], growth["app::local_leaf"]) == ("+32 %", "noise")
    for name in ("dsp::crc_leaf", "app::local_leaf"):
        tooltip, _, colour = page.find_box(name)
        assert (colour == GREY) == (": noise" in tooltip) == (growth[name] == "noise")


def test_a_heap_that_grew_while_its_share_fell(show, tmp_path):
    for number in (1, 10):
        (tmp_path / f"{number}.pb").write_bytes(heap_dump(number))
    red, _, blue, _ = show("--diff", tmp_path / "1.pb", tmp_path / "10.pb").find_box("dsp::alloc_frame")[2]
    assert red > blue


def test_a_profile_without_names_has_a_banner(show, crashes):
    (banner,) = show(recording("fp"), "--store", crashes / "store").all(".banner")
    assert banner.rect["y"] < 200
    assert "give --store with the store of the image" in banner.text


def test_waits_that_are_only_counted(show):
    assert re.search("waited 20 times .*in app::wait_for_db", show(DATA / "tracebox-blocked.pftrace").all("h1")[0].text)


@pytest.mark.firefox
def test_names_stay_text_and_long_ones_leave_room(show, tmp_path):
    markup = "</script><img src=x onerror=alert(1)><!--{{7*7}}"
    writer = PerfWriter()
    writer.comm(7, markup)
    writer.mmap(7, 0x1000, 0x1000, 0, "/<b>" + "Long<int, char>::" * 200)
    writer.sample(7, [0x1011] * 3000)
    page = show(writer.write(tmp_path))
    assert page.find_box("onerror")[0].endswith(markup)
    assert page.find_box("+0x")[0].startswith("1 sample, 100.0 %\n")
    page.element("flame").send_keys(Keys.ARROW_DOWN)
    assert page.is_in_the_window("tooltip")
    page.press(Keys.ENTER)
    page.browser.refresh()
    assert page.ready().text("function").startswith("<b>Long<int, char>::")
    assert page.all("img, b") == []
    assert "deeper frames" in page.text("flame-help")
