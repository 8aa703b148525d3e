"""For any selection, each figure on the page is that of --from, --to and -p. The scripts run under node."""

import random
import re
import tarfile
from functools import cache
from importlib import resources

import pytest

from oetrace.base.errors import OetraceError
from oetrace.reporting.running import profile_of
from oetrace.session import load
from oetrace.symbolize.library import Library
from oetrace.views import VIEW_NAMES
from oetrace.writers.html import document, selectable
from support.page_figures import by_the_command, differences, on_the_page, scripts_for_node
from support.samples import DATA, SYMPTOM_VIEWS, outside

pytestmark = pytest.mark.slow
OURS = sorted(str(path.relative_to(DATA)) for path in DATA.iterdir() if path.suffix not in (".md", ".py", ".sh", ".c"))
OTHERS = ["public", "perfetto", "questions"]
MOST_BYTES, SELECTIONS = 4 << 20, 4
SCRIPTS = {path.name: path.read_text() for path in (resources.files("oetrace.writers.html") / "scripts").iterdir()}


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    return scripts_for_node(tmp_path_factory.mktemp("scripts"))


@pytest.fixture(scope="module")
def opened(store, questions):
    library = Library([store, questions / "store"])
    return lambda path: load(path, library)


def seeded_selections(profile, seed):
    """Of a range, of threads, and of both."""
    part, chance = profile.parts[0], random.Random(seed)
    start, end = document.extent_of(part) or (0, 0)
    threads = [thread for thread, is_chosen in zip(part.whole.threads, part.is_chosen, strict=True) if is_chosen]

    def word():
        thread = chance.choice(threads)
        return chance.choice(
            [thread.name, thread.process or thread.name, str(thread.pid), f"{thread.pid}/{thread.tid}"]
        )

    for number in range(SELECTIONS if end - start > 1 else 0):
        words = [word() for _ in range(chance.randint(1, 3))] if number % 3 and threads else []
        stretch = None if words and number % 3 == 2 else sorted(chance.sample(range(start, end), 2))
        yield {"range": stretch, "words": words, "grouping": chance.choice(["", "command", "tree", "service"])}


@pytest.fixture(scope="module")
def compared(opened, scripts, tmp_path_factory):
    """Takes a sample, or a folder or an archive of them. Gives the views of their pages, and what differs."""

    @cache
    def compare(sample):
        asked_for = SYMPTOM_VIEWS if sample.name == "symptoms.tar.xz" else {}
        if sample.name.endswith(".tar.xz"):
            with tarfile.open(sample) as archive:
                archive.extractall(sample := tmp_path_factory.mktemp("samples"))
        views, faults = set(), []
        for path in sorted(sample.rglob("*")) or [sample]:
            if path.stat().st_size >= MOST_BYTES and path.stem not in asked_for:
                continue
            try:
                profile = profile_of([names := opened(path)], asked_for.get(path.stem))
            except OetraceError:
                continue  # It is no recording.
            views.add(profile.view.name)
            selections = list(seeded_selections(profile, path.name))
            for shown in on_the_page(scripts, profile, selections) if selections else ():
                views.add(re.search(r"--view ([\w-]+)", shown["command"])[1])
                faults += [f"{shown['command']}: {fault}" for fault in differences(names, shown)]
        return views, faults

    return compare


@pytest.mark.parametrize("name", OURS)
def test_our_samples(compared, name):
    assert compared(DATA / name)[1] == []


@pytest.mark.parametrize("name", OTHERS)
def test_samples_from_elsewhere(compared, name):
    views, faults = compared(outside(name))
    assert views
    assert faults == []


def test_the_samples_have_every_view(compared):
    assert set().union(*(compared(DATA / name)[0] for name in OURS)) == set(VIEW_NAMES)


@pytest.fixture
def selected(opened, scripts):
    """What the page says of one view between two seconds."""

    def select(path, view, start, end):
        selection = {"range": [round(start * 1e9), round(end * 1e9)], "words": [], "grouping": ""}
        every = on_the_page(scripts, profile_of([opened(path)]), [selection])
        return next(shown for shown in every if f"--view {view} " in shown["command"])

    return select


@pytest.mark.parametrize(
    ("name", "view", "start", "end", "sentence"),
    [
        ("sched", "delays", 0.7, 0.8, r"control \(7718, real-time 50\), 76.7 ms"),
        ("wall", "wall", 0.28, 0.38, r"228.1 ms for cache_lock .* held by controller \(7871\) in refresh_cache"),
    ],
)
def test_the_answer_follows_the_selection(selected, questions, name, view, start, end, sentence):
    assert re.search(sentence, selected(questions / f"{name}.oetrace", view, start, end)["sentences"][0])


def test_a_worst_wait_lies_in_the_selection(selected, questions):
    tables = selected(questions / "wall.oetrace", "wall", 0.33, 0.38)["tables"]
    moments = [moment for table in tables for moment in table.get("moments", ()) if moment]
    assert moments
    assert all(at >= 330e6 and at + length <= 380e6 for at, length, *_ in moments)


def test_a_buffer_that_is_freed_within_one_timestamp_is_in_the_peak(selected, tmp_path):
    rounds = (f"c {100 * n:x}\n+ 64 1 {0x5000 + n:x}\n+ f4240 2 9000\n- 9000\n" for n in range(30))
    (tmp_path / "raw").write_text("v 10400 3\nX loop\nt 401000 0\nt 402000 0\n" + "".join(rounds))
    assert selected(tmp_path / "raw", "heap", 1, 1.95)["total"] == 1_000_000 + 20 * 100


def test_a_heap_between_its_dumps_is_not_known(selected):
    shown = selected(outside("perfetto/heap.pftrace"), "heap", 2.5, 2.8)
    assert shown["sentences"] == ["The recording has nothing for this view in the selection."]


def test_a_difference_would_be_found(opened, selected):
    shown = selected(DATA / "sched.txt.xz", "sched", 0.4, 0.9)
    later = shown | {"command": shown["command"].replace("--to 0.9", "--to 1")}
    assert {fault.split()[0] for fault in differences(opened(DATA / "sched.txt.xz"), later)} >= {"Threads", "CPUs"}


def test_past_the_limit_each_figure_is_marked(opened, selected, questions, monkeypatch):
    monkeypatch.setattr(selectable, "MAX_TIMED_ROWS", 300)
    shown = selected(questions / "wall.oetrace", "sched", 0.1, 0.4)
    exact = by_the_command(opened(questions / "wall.oetrace"), shown).total
    assert shown["isApproximate"] is True
    assert shown["total"] == pytest.approx(exact, rel=0.2)
    assert "≈" in shown["sentences"][0]
    assert all(table["isApproximate"] for table in shown["tables"] if table["title"] in ("Threads", "Processes"))


def test_no_script_names_a_view():
    names = set(VIEW_NAMES) - {"idle"}  # That is also a thread's state.
    named = re.compile(rf"""["'`]({"|".join(names)})["'`]""")
    assert {name: named.findall(text) for name, text in SCRIPTS.items() if named.search(text)} == {}
