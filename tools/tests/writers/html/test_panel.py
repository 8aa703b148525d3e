"""The HTML report shows what was clicked in its panel, and leads from a wait to its cause."""

import re

import pytest
from selenium.webdriver import Keys

from support.commands import report
from support.ftrace_writer import lines, switch, waking
from support.page import nanoseconds
from support.samples import DATA, recording

pytestmark = pytest.mark.slow


@pytest.fixture
def question(show, questions):
    return lambda name, *options: show(questions / f"{name}.oetrace", "--store", questions / "store", *options)


@pytest.mark.firefox
def test_the_answer_the_strip_and_the_panel_stay_in_sight(question):
    page = question("wall")
    with page.sized(1280, 720):
        page.click_box("look_up")
        assert "pthread_mutex_lock(&cache_lock)" in page.text("function")
        assert page.table("Callers")[0]["function"] == "reader"
        page.in_table("Waits", "td.number a")[0].click()
        page.run("document.getElementById('event-list').scrollIntoView()")
        assert all(map(page.is_in_the_window, ("answer", "strip", "panel")))
        assert page.text("function") == ""
        assert "in look_up controller.c:100" in page.text("bar")


def test_a_bar_has_its_times_its_stack_its_waker_and_its_events(question):
    page = question("wall")
    page.follow("Show", "#answer")
    text = page.text("bar")
    length, start, end = re.search(r"\(([\d,]+) ns\), from ([\d.]+) s to ([\d.]+) s", text).groups()
    assert int(length.replace(",", "")) == round((float(end) - float(start)) * 1e9)
    assert all(part in text for part in ("futex_wait", "look_up", "Woken by reader 7884", "sched_waking"))
    # One view counts the sleep, and another the time until the thread ran again, so each has a name.
    assert "63.2 ms until it ran again: 63.0 ms asleep" in text
    assert page.table("Waits")[0]["worst"] == "63.0 ms"
    page.follow("blocked", "#views")
    page.type(page.in_table("Waits", "input")[0], "7883 look_up")
    assert "63.2 ms" in [row["worst"] for row in page.table("Waits")]


def test_a_copied_link_opens_on_what_it_is_of(question):
    page = question("wall")
    with page.sized(1280, 720):
        page.follow("Show", "#answer")
        bar, address = page.text("bar"), page.browser.current_url
        assert page.open(address).text("bar") == bar
        assert page.is_in_the_window("axis") is True


def test_deep_stacks_scroll_in_a_box_of_their_own(question):
    page = question("wall")
    with page.sized(1280, 720):
        assert page.element("flame").rect["height"] > 400 > page.element("flame-scroller").rect["height"]


def test_idle_waits_are_left_out_until_asked(question):
    page = question("wall")
    assert page.find_box("/^look_up$/")[1] > 0.5
    page.element("idle").click()
    assert page.find_box("/^look_up$/")[1] < 0.2


def test_the_headline_is_the_answer(show, store):
    assert show(recording("fp")).text("answer") == report(recording("fp"), "--store", store)["answer"][0]


def test_a_call_that_is_selected_counts(question):
    page = question("calls")
    page.follow("Show", "#answer")
    length = nanoseconds(page.text("bar").partition("Close")[2])
    page.follow("Select it", "#bar")
    (row,) = page.table("Calls by function")
    assert (row["count"], nanoseconds(row["worst"])) == ("1", length)


@pytest.mark.firefox
def test_a_chain_of_waits_takes_one_click_for_each_hop(show, tmp_path):
    (tmp_path / "trace").write_text(
        lines(
            (0, "<idle>-0", switch("swapper/0:0", "R", "ui:7")),
            (100, "ui-7", switch("ui:7", "S", "db:8")),
            (200, "db-8", switch("db:8", "S", "disk:9")),
            (300, "disk-9", switch("disk:9", "R", "decoy:10")),
            (8000, "decoy-10", switch("decoy:10", "S", "disk:9")),
            (9000, "disk-9", waking("db", 8)),
            (9100, "disk-9", switch("disk:9", "S", "db:8")),
            (9200, "db-8", waking("ui", 7)),
            (9300, "db-8", switch("db:8", "S", "ui:7")),
            (9400, "ui-7", switch("ui:7", "S", "swapper/0:0")),
        )
    )
    page = show(tmp_path / "trace", "--view", "sched", "-p", "ui")
    y, _ = page.bar_at(0.5, "ui 7: sleeping")
    page.point_at("lanes", page.x_at(0.5), y + 5).click().perform()
    page.follow("Its events", "#bar")
    assert [row[4] for row in page.events()] == ["sched_switch", "sched_waking"]
    page.follow("db 8", "#bar")
    assert page.text("bar").startswith("db 8: running")
    assert page.bar_at(0.5, "db 8: sleeping")[1]
    assert "chosen bar" not in page.text("listed")
    page.follow("disk 9", "#bar")
    assert page.text("bar").startswith("disk 9: running")


def test_a_selected_thread_brings_its_wakers_lane(show):
    page = show(DATA / "sched.txt.xz")
    page.open(f"{page.browser.current_url}#thread=217/217")
    assert page.bar_at(0.6, "wl 216: ")[1]
    assert page.bar_at(0.6, "sh 138: ")[1] is None


def test_markers_and_events_are_found(show):
    page = show(DATA / "sched.txt.xz")
    page.type("find", "comm=wl-waiter pid=217\n")
    first = page.text("event")
    page.press(Keys.ENTER)
    assert "wl-waiter" in first != page.text("event")
    assert page.text("found").startswith("2 of ")


def test_spans_are_found(show, busy):
    name = report(busy / "hung-span.oetrace", "--view", "spans")["spans"][0]["name"]
    page = show(busy / "hung-span.oetrace")
    page.type("find", f"{name}\n")
    assert name in page.text("bar").splitlines()[0]


@pytest.mark.parametrize(("grouping", "title"), [("command", "By command"), ("service", "By service or process tree")])
def test_threads_group_as_in_the_text(show, busy, grouping, title):
    page, groups = (
        show(busy / "cpu-forks.oetrace"),
        report(busy / "cpu-forks.oetrace", "--group-by", grouping)["groups"],
    )
    page.element("thread-summary").click()
    page.choose("grouping", grouping)
    first = page.table(title)[0]
    assert (first["group"], int(first["samples"].replace(",", ""))) == (groups[0]["name"], groups[0]["weight"])
    page.until(lambda: page.all("#thread-rows label"))[0].click()
    assert page.table(title)[0]["group"] == groups[0]["name"]


def test_a_group_of_crashes_gives_its_cause_and_leads_to_its_stack(show, crashes):
    page = show(
        crashes / "null.core", crashes / "null-again.core", crashes / "abort.core", "--store", crashes / "store"
    )
    causes = [" ".join(row.values()) for row in page.table("Crashes by signature")]
    assert "SIGSEGV" in causes[0]
    assert "SIGABRT" in causes[1]
    page.in_table("Crashes by signature", "tbody a")[0].click()
    assert "poll_sensor" in page.text("listing")


def test_a_histogram_is_drawn(question):
    page = question("calls")
    counts = [int(row["calls"]) for row in page.table("Durations")]
    widths = [bar.rect["width"] for bar in page.in_table("Durations", ".meter i")]
    assert [width / max(widths) for width in widths] == pytest.approx([n / max(counts) for n in counts], abs=0.02)


def test_a_renamed_program_has_one_box_for_what_grew(show, tmp_path):
    for name, parsing in {"old": 200, "new": 600}.items():
        stacks = (
            f"\t1000 {leaf}+0x1 (/{name})\n\t2000 main+0x1 (/{name})\n" for leaf in ["parse"] * parsing + ["draw"] * 200
        )
        samples = (f"{name} 7 [000] 5.{n:06}: 1000000 cpu-clock:\n{stack}\n" for n, stack in enumerate(stacks))
        (tmp_path / name).write_text("".join(samples))
    page = show("--diff", tmp_path / "old", tmp_path / "new")
    assert page.find_box("parse")[0].splitlines()[0].endswith("+200 %")
