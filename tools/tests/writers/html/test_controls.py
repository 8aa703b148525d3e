"""The HTML report's fields and buttons do what was typed."""

import pytest

from support.samples import DATA, recording

pytestmark = pytest.mark.slow
SCHED, MANY_CALLS = DATA / "sched.txt.xz", (DATA / "format-1/perfetto.oetrace", "--all")


@pytest.mark.firefox
def test_times_are_taken_as_typed(show):
    page = show(SCHED)
    page.select_range(0.1, 0.2)
    page.select_range(0.7, 0.8)
    assert "--from 0.7 --to 0.8" in page.text("about-selection")
    page.type("from", "500ms\n")
    assert "--from 0.5 --to 0.8" in page.text("about-selection")
    page.type("from", "abc\n")
    assert page.text("selected") == "'abc' is not a time such as 0.5 or 500ms."
    assert "--from 0.5 --to 0.8" in page.text("about-selection")


@pytest.mark.parametrize(
    ("query", "matched"), [("crc_leaf|local_leaf", "38.0 %"), ("^dsp::", "86.9 %"), ("plugin.cpp:8", "58.8 %")]
)
def test_a_search_takes_expressions_and_lines(show, query, matched):
    page = show(recording("fp"))
    page.type("search", query)
    assert page.text("matched") == f"Matched: {matched}"


def test_show_all_does_so_beside_a_selection(show):
    page = show(SCHED)
    page.select_range(0.7, 0.8)
    page.element("whole").click()
    assert page.text("range") == "1.45 s of 1.45 s"


def test_a_new_function_grew_the_most(show):
    page = show("--diff", recording("fp"), recording("sys-fp"))
    next(button for button in page.in_table("Changes", "th button") if button.text == "growth").click()
    assert page.table("Changes")[0]["growth"] == "new"


def test_a_filter_is_of_one_table(show):
    page = show(*MANY_CALLS)
    page.follow("sched", "#views")
    page.type(page.in_table("Threads", "input")[0], "no such thread")
    assert page.table("Threads") == []
    page.follow("delays", "#views")
    assert page.table("Threads") != []


def test_the_page_of_a_table_survives_a_reload(show):
    page = show(*MANY_CALLS)
    page.in_table("System calls", ".controls button")[-1].click()
    rows = page.table("System calls")
    page.until(lambda: "page%3A" in page.browser.current_url)
    page.browser.refresh()
    assert page.ready().table("System calls") == rows


@pytest.mark.firefox
def test_on_a_phone_every_figure_is_in_sight(show):
    page = show(SCHED)
    with page.sized(480, 720):
        script = """return [...document.querySelectorAll("#tables td, #answer, #from, #to")]
            .filter((it) => it.getBoundingClientRect().right > innerWidth).length"""
        assert page.run("return innerWidth <= 500") is True
        assert page.run(script) == 0
