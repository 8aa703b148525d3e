"""A program's own spans and counters: from trace_marker and from Perfetto's SDK, and on through our bundle."""

import subprocess
from collections import Counter

import pytest

from support import needs
from support.commands import by_name, oetrace, report
from support.forms import ODD_NAME, loaded, rows
from support.ftrace_writer import lines
from support.perfetto_engine import Engine
from support.samples import outside

SLICES = "select ts, dur, ifnull(name, '') from slice where dur >= 0"
COUNTERS = "select ts, value from counter"
CLOCK_OFFSETS = "select min(clock_value - ts), max(clock_value - ts) from clock_snapshot where clock_name = 'BOOTTIME'"


def finished_slices(trace):
    found = rows(trace, "slices", "time", "duration", "name", "goes_on")
    return Counter((trace.start + time, duration, name) for time, duration, name, goes_on in found if not goes_on)


def counter_values(trace):
    return Counter((trace.start + time, value) for time, value in rows(trace, "counters", "time", "value"))


@pytest.mark.parametrize("name", ["stacks.txt", "stacks.dat"])
def test_markers_reach_json_and_the_bundle(forms, perfetto_ui, tmp_path, name):
    found = report(forms / name, "--view", "spans")
    frame, load = (by_name(found["span_times"])[span] for span in ("frame", "load a=1"))
    assert (frame["count"], load["count"], frame["self"]) == (3, 3, frame["total"] - load["total"])
    assert load["total"] > 3 * 20e6
    assert {span["thread"]["name"] for span in found["spans"]} == {ODD_NAME}
    assert [value for _, value in by_name(found["counters"])["queue"]["values"]] == [10, 20, 30]
    assert by_name(report(forms / name, "--view", "sched")["counters"])["queue"]["highest"] == 30

    oetrace("report", forms / name, "-o", tmp_path / "bundle.tar")
    with Engine(perfetto_ui, tmp_path / "bundle.tar") as engine:
        assert Counter(engine.query(SLICES)) == finished_slices(loaded(forms / name))
        assert engine.query("select distinct name, depth from slice order by 2, 1") == [
            ("frame", 0),
            ("load a=1", 1),
            ("presented", 1),
        ]
        assert engine.query(f"{COUNTERS} join track t on t.id = track_id where t.name = 'queue'")[-1][1] == 30
        assert len(engine.query(COUNTERS)) == len(loaded(forms / name).table("counters")["time"])
        assert engine.errors() == []
    again = loaded(tmp_path / "bundle.tar")
    assert (finished_slices(again), counter_values(again)) == (
        finished_slices(loaded(forms / name)),
        counter_values(loaded(forms / name)),
    )


def test_spans_beside_system_calls_across_threads_and_past_the_ends(perfetto_ui, tmp_path):
    written = [
        (0, "a-7", "tracing_mark_write: E|7"),
        (1, "a-7", "sys_enter: NR 64 (3, 0, 0, 0, 0, 0)"),
        (2, "a-7", "tracing_mark_write: B|7|a|b"),
        (3, "a-7", "sys_exit: NR 64 = 1"),
        (4, "a-7", "tracing_mark_write: S|7|request|1"),
        (5, "a-7", "tracing_mark_write: S|7|request|2"),
        (10, "b-8", "tracing_mark_write: F|7|request|1"),
        (20, "a-7", "tracing_mark_write: E"),
        (25, "a-7", "cpu_frequency: state=800000 cpu_id=1"),
        (30, "a-7", "tracing_mark_write: C|7|level|-1.5"),
    ]
    (tmp_path / "trace").write_text(lines(*written))
    found = report(tmp_path / "trace")
    assert [(s["name"], s["duration"], s["track"], s["goes_on"]) for s in found["spans"]] == [
        ("a|b", 18000, None, False),
        ("request", 6000, "request", False),
        ("request", 25000, "request", True),
    ]
    assert [(c["name"], c["cpu"], c["last"]) for c in found["counters"]] == [
        ("cpu frequency", 1, 800000),
        ("level", None, -1.5),
    ]
    assert "1 spans began before" in found["warnings"][0]
    oetrace("report", tmp_path / "trace", "-o", tmp_path / "bundle.tar")
    with Engine(perfetto_ui, tmp_path / "bundle.tar") as engine:
        assert engine.query("select name, dur from slice order by ts") == [
            ("syscall 64", 2000),
            ("a|b", 18000),
            ("request", 6000),
            ("request", 25000),
        ]
        assert engine.query("select cpu, value from counter join cpu_counter_track t on t.id = track_id") == [
            (1, 800000)
        ]


@pytest.fixture(scope="module")
def from_the_sdk(tmp_path_factory):
    """Chromium is built on the SDK, and uses its incremental clocks, interned names and counters."""
    needs.program("chromium")
    folder = tmp_path_factory.mktemp("chromium")
    tracing = ["--trace-startup=toplevel,base,memory", "--trace-startup-format=proto", "--trace-startup-duration=0"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={folder}/user", *offline, *tracing]
    command += [f"--trace-startup-file={folder}/trace", "--dump-dom", "about:blank"]
    subprocess.run(command, capture_output=True, check=True, timeout=300)
    return folder / "trace"


def starts_and_ends(slices):
    """By name and then by time, each as a name and a time."""
    slices = list(slices)
    starts = sorted((name, time) for time, _, name in slices)
    return starts + sorted((name, time + duration) for time, duration, name in slices)


@pytest.mark.slow
def test_the_sdks_spans_and_counters_are_those_that_perfetto_finds(from_the_sdk, perfetto_ui, tmp_path):
    trace = loaded(from_the_sdk)
    oetrace("report", from_the_sdk, "-o", tmp_path / "whole.tar")
    oetrace("report", from_the_sdk, "--from", "0", "-o", tmp_path / "converted.tar")
    ours = finished_slices(trace)
    assert ours.total() > 100
    with Engine(perfetto_ui, tmp_path / "whole.tar") as engine:
        # Perfetto keeps Chromium's clock and we take BOOTTIME. Each snapshot has the two a little differently apart.
        ((least, most),) = engine.query(CLOCK_OFFSETS)
        pairs = zip(starts_and_ends(ours.elements()), starts_and_ends(engine.query(SLICES)), strict=True)
        for (name, time), (their_name, their_time) in pairs:
            assert name == their_name
            assert least <= time - their_time <= most
        assert sorted(value for _, value in engine.query(COUNTERS)) == sorted(trace.table("counters")["value"]) != []
    with Engine(perfetto_ui, tmp_path / "converted.tar") as engine:
        assert not ours - Counter(engine.query(SLICES))
        assert Counter(engine.query(COUNTERS)) == counter_values(trace)


def test_perfettos_statistics_of_the_system(perfetto_ui):
    path = outside("public/cpu_sampling.pftrace")
    found = rows(loaded(path), "counters", "name", "value")
    with Engine(perfetto_ui, path) as engine:
        for ours, theirs, factor in [("meminfo.mem_free", "MemFree", 1024), ("vm_rss_kb", "mem.rss", 1024)]:
            expected = engine.query(
                f"select value from counter join track t on t.id = track_id where t.name = '{theirs}'"
            )
            assert (
                sorted(factor * value for name, value in found if name == ours) == sorted(v for (v,) in expected) != []
            )
