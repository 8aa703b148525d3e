"""The HTML report's timeline, tables and events, in real browsers."""

import re

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from oetrace.cli.main import main
from oetrace.writers.html import event_list, lanes, selectable
from support.commands import report
from support.page import LANE_NAMES_PIXELS, ROW_PIXELS, nanoseconds
from support.samples import DATA, outside, recording

pytestmark = pytest.mark.slow
SCHED = DATA / "sched.txt.xz"


def lanes_in_order(page):
    """Of those that have a bar in the middle."""
    return [
        text.splitlines()[1].rpartition(": ")[0]
        for text, _ in sorted(page.bars_at(0.5).items(), key=lambda bar: bar[1])
    ]


def test_one_page_has_each_view_that_the_data_allows(show, questions):
    page = show(questions / "wall.oetrace", "--store", questions / "store")
    assert page.text("views").split() == ["wall", "cpu", "blocked", "sched", "delays"]
    assert "waited" in page.all("h1")[0].text
    page.follow("delays", "#views")
    answer = report(questions / "wall.oetrace", "--store", questions / "store", "--view", "delays")["answer"][0]
    assert page.all("h1")[0].text == f"{answer} Show"


@pytest.mark.parametrize("name", ["wall", "calls", "io", "sched"])
def test_each_worst_case_leads_to_its_bar(show, questions, name):
    script = """
        const links = () => [...document.querySelectorAll("#answer a, #summary a, #tables td.number:last-child a")];
        const misses = [];
        let count = 0;
        for (const tab of document.querySelectorAll("#views a")) {
            tab.click();
            for (const link of links().filter((it) => !it.textContent.includes("named")).slice(0, 12)) {
                link.click();
                count++;
                if (document.getElementById("bar").hidden) misses.push(link.parentElement.parentElement.textContent);
            }
        }
        return [count, misses];
    """
    count, misses = show(questions / f"{name}.oetrace", "--store", questions / "store").run(script)
    assert count > 0
    assert misses == []


def test_the_worst_latency_has_a_row_and_a_lane_beside_its_processor(show):
    trace = outside("public/ctf_lttng_kernel")
    page, (delay,) = show(trace), report(trace)["delays"]
    worst = delay["thread"]
    page.type(page.in_table("Threads", "input")[0], f"/^{worst['tid']}$/")
    assert worst["name"] in [row["thread"] for row in page.table("Threads")]
    page.follow("Show", "header")
    assert page.text("bar").startswith(f"{worst['name']} {worst['tid']}: ")
    assert nanoseconds(page.text("measured")) == pytest.approx(delay["duration"], rel=0.01)
    assert page.bar_at(0.5, f"{worst['name']} {worst['tid']}")[0] < 6 * ROW_PIXELS
    assert "pin-cpu=" in page.browser.current_url


def test_tables_sort_and_reach_every_row(show):
    trace = DATA / "format-1/perfetto.oetrace"
    page, calls = show(trace, "--all"), report(trace, "--all")["system_calls"]
    assert next(iter(page.table("System calls")[0])) == "system call"
    next(button for button in page.in_table("System calls", "th button") if button.text == "worst").click()
    assert page.table("System calls")[0]["system call"] == max(calls, key=lambda call: call["worst"])["name"]
    page.in_table("System calls", ".controls button")[-1].click()
    assert len(page.table("System calls")) == (len(calls) - 1) % 20 + 1
    assert len(calls) > 50


def test_a_histogram_sorts_by_time_whatever_the_unit(show, questions):
    page = show(questions / "calls.oetrace", "--store", questions / "store")
    next(button for button in page.in_table("Durations", "th button") if button.text == "below").click()
    bounds = [row["below"] for row in page.table("Durations")]
    assert len({bound.split()[1] for bound in bounds}) > 1
    assert bounds == sorted(bounds, key=nanoseconds, reverse=True)


def test_a_range_recomputes_the_scheduling_tables(show):
    page = show(SCHED)
    assert page.table("Processes") == []  # This trace does not say which threads are of one process.
    page.select_range(0.4, 0.9)
    rows = {int(row["tid"]): row for row in page.table("Threads")}
    for thread in report(SCHED, "--from", 0.4, "--to", 0.9)["thread_times"]:
        row = rows[thread["tid"]]
        assert (nanoseconds(row["running"]), int(row["switches"])) == (
            pytest.approx(thread["running"], rel=0.005),
            thread["switches"],
        )


def test_a_lane_shows_the_share_of_each_state(show):
    page = show(outside("public/sched_arm64.pftrace"))
    top = min(y for fraction in (0.1, 0.19, 0.5) for text, y in page.bars_at(fraction).items() if "CPU 0:" in text)
    pixels = page.pixels("lanes", LANE_NAMES_PIXELS, top, page.x_at(1) - LANE_NAMES_PIXELS, ROW_PIXELS - 1)
    painted = sum(alpha / 255 for red, green, _, alpha in pixels if green > red + 40) / len(pixels)
    assert painted == pytest.approx(0.056, abs=0.015)
    assert all(
        kind in page.text("lane-legend") for kind in ("running", "runnable", "I/O wait", "sleeping", "span", "event")
    )


def test_a_narrow_window_keeps_names_whole(show):
    page = show(outside("public/sched_arm64.pftrace"))
    with page.sized(700, 700):
        assert max(row.rect["height"] for row in page.in_table("Threads", "tr")) < 30
        assert page.run("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.firefox
def test_a_tooltip_follows_the_pointer_in_the_lower_lanes(show):
    page = show(outside("public/sched_arm64.pftrace"))
    page.point_at("scroller", 300, 100).perform()
    page.actions().scroll_from_origin(ScrollOrigin.from_element(page.element("scroller")), 0, 400).perform()
    page.until(lambda: page.element("scroller").get_property("scrollTop") > 300)
    y, text = page.bar_at(0.5, "sleeping")
    page.point_at("scroller", page.x_at(0.5), y + 5).perform()
    assert page.text("tooltip") == text
    assert page.is_in_the_window("tooltip") is True
    assert page.is_in_the_window("axis") is True
    page.point_at("scroller", 20, y + 5).perform()
    assert page.text("tooltip") == ""


@pytest.mark.firefox
def test_moving_zooming_and_measuring_on_a_fresh_page(show):
    def window():
        page.until(lambda: "window=" in page.browser.current_url)
        return [float(time) for time in re.search(r"window=([\d.]+)_([\d.]+)", page.browser.current_url).groups()]

    page = show(SCHED)
    assert page.text("range") == "1.45 s of 1.45 s"
    page.press("w")
    assert (page.text("range"), window()[0]) == ("723.2 ms of 1.45 s", pytest.approx(0.3616, abs=0.001))
    tenth = int((page.x_at(1) - page.x_at(0)) / 10)
    page.point_at("lanes", page.x_at(0.5), 30).click_and_hold().move_by_offset(tenth, 0).release().perform()
    page.until(lambda: window()[0] == pytest.approx(0.3616 - 0.0723, abs=0.003))
    page.actions().scroll_from_origin(ScrollOrigin.from_element(page.element("lanes")), tenth, 0).perform()
    page.until(lambda: window()[0] > 0.33)
    dragging = page.point_at("lanes", page.x_at(0.2), 30).key_down(Keys.SHIFT).click_and_hold()
    dragging.move_by_offset(2 * tenth, 0).release().key_up(Keys.SHIFT).perform()
    assert (nanoseconds(page.text("measured")), page.text("range")) == (
        pytest.approx(144.6e6, rel=0.02),
        "723.2 ms of 1.45 s",
    )


def test_a_sleep_leads_to_its_waker_and_to_its_events(show):
    page = show(recording("offcpu-fp-buildid-mmap"))
    assert "in app::wait_for_db main.cpp:47, and was woken by wl (158)." in page.text("summary")
    y, text = page.bar_at(0.6, "sleeping in app::wait_for_db main.cpp:47")
    assert text.endswith("woken by wl 158")
    page.point_at("lanes", page.x_at(0.6), y + 5).click().perform()
    page.follow("Its events", "#bar")
    assert {(thread.split()[0], name) for _, _, thread, _, name, _ in page.events()} == {
        ("wl-waiter", "sched_switch"),
        ("wl", "sched_waking"),
    }
    page.browser.back()
    page.follow("wl 158", "#bar")
    assert page.text("bar").startswith("wl 158: running")
    assert lanes_in_order(page)[0] == "wl 158"


@pytest.mark.firefox
def test_arrows_move_between_bars_and_names_survive_the_dark_mode(show):
    def brightest_ink():
        return max(red for red, _, _, alpha in page.pixels("lanes", 0, 0, 100, 60) if alpha > 100)

    page = show(SCHED)
    page.element("lanes").send_keys(Keys.ARROW_RIGHT)
    seen = [page.text("bar")]
    for key in (Keys.ARROW_RIGHT, Keys.ARROW_DOWN):
        page.press(key)
        seen.append(page.text("bar"))
    assert (len(set(seen)), [text.startswith("CPU 0") for text in seen[:2]]) == (3, [True, True])
    page.press(Keys.ESCAPE)
    assert page.browser.switch_to.active_element == page.element("lanes")
    page.set_dark(False)
    assert brightest_ink() < 100
    page.set_dark(True)
    try:
        page.until(lambda: brightest_ink() > 200)
    finally:
        page.set_dark(False)


def test_events_are_filtered_and_paged(show):
    page = show(SCHED)
    assert page.text("listed") == "338 of 338 events"
    page.all("#event-pages button")[-1].click()
    assert len(page.events()) == 338 % 30
    page.type("filter", "WAKING /comm=wl-waiter pid=/")
    assert (page.text("listed"), {row[2] for row in page.events()}) == ("30 of 338 events", {"wl 216"})
    page.type("filter", "/(/")
    assert "invalid" in page.text("listed")
    page.type("filter", "")
    page.choose("event-kind", "sched_waking")
    page.choose("event-cpu", "CPU 0")
    assert {row[3] for row in page.events()} == {"", "interrupt"}
    page.choose("event-thread", "wl-waiter 217")
    assert {(row[1], row[2].split()[1], row[4]) for row in page.events()} == {("0", "217", "sched_waking")}


@pytest.mark.parametrize(
    ("arguments", "column", "only"),
    [
        (
            (DATA / "lttng-ust.tar.xz", "--view", "events", "--event", "lttng_ust_libc:malloc"),
            4,
            "lttng_ust_libc:malloc",
        ),
        ((SCHED, "--view", "events", "-p", "wl-waiter"), 2, "wl-waiter 217"),
    ],
)
def test_only_the_events_that_were_asked_for_are_listed_and_marked(show, arguments, column, only):
    page, count = show(*arguments), report(*arguments)["total"]
    assert ({row[column] for row in page.events()}, page.text("listed")) == ({only}, f"{count:,} of {count:,} events")
    assert (141, 123, 224, 255) in page.pixels("lanes", page.x_at(0), 8, page.x_at(1) - page.x_at(0), 1)


def test_kernel_calls(show):
    page = show(DATA / "funcgraph.txt.xz")
    assert "wl 212: call __arm64_sys_read" in page.bar_at(0, "wl 212")[1]
    assert page.find_box("__arm64_sys_read")[1] > 0.9


def test_past_the_limits_sums_and_worst_cases_hold(show, tmp_path, monkeypatch):
    trace = outside("public/sched_arm64.pftrace")
    monkeypatch.setattr(lanes, "MAX_BARS", 20_000)
    monkeypatch.setattr(selectable, "MAX_TIMED_ROWS", 40_000)
    monkeypatch.setattr(event_list, "MAX_EVENTS", 10_000)
    assert main(["report", str(trace), "-o", str(tmp_path / "thinned.html")]) == 0
    page, found = show(SCHED).open((tmp_path / "thinned.html").as_uri()), report(trace)
    assert "merged within" in page.text("lane-limit")
    assert "only those around the worst" in page.text("event-limit")
    page.follow("Show")
    worst = found["delays"][0]["duration"]
    assert nanoseconds(page.text("bar")) == pytest.approx(worst, rel=0.01)
    assert len(page.events()) > 1
    page.select_range("1us", 99)
    assert "≈" in page.text("answer")
    assert page.table("Threads")[0]["running"][0] == "≈"
    assert [nanoseconds(row["busy time"]) for row in page.table("CPUs")] == pytest.approx(
        [cpu["busy"] for cpu in found["cpus"]], rel=0.005
    )


def test_events_stay_text(show, tmp_path):
    markup = "</script><img src=x>"
    (tmp_path / "trace").write_text(f"  <img>-7 [000] d.... 5.000001: tracing_mark_write: {markup}\n")
    page = show(tmp_path / "trace")
    assert (page.events()[0][2:], page.all("img")) == (["<img> 7", "", "tracing_mark_write", markup], [])
