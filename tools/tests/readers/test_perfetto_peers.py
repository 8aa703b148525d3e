"""Perfetto's traces, as Perfetto's own engine reads them."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.messages.perfetto import protos
from support.commands import by_name, oetrace, report
from support.forms import loaded, rows
from support.perfetto_engine import Engine
from support.perfetto_writer import bundle, generic_bundle, marker, switch, written
from support.samples import DATA

TRACES = DATA / "producers"
MS = 10**6
HOTPLUG_AND_MIGRATION = {
    "sched_migrate_task": {"comm": "radio", "pid": 20, "prio": 49, "orig_cpu": 1, "dest_cpu": 0},
    "cpuhp_enter": {"cpu": 1, "target": 0, "idx": 143, "fun": 0xFFFF800080012340},
    "cpuhp_exit": {"cpu": 1, "state": 142, "idx": 143, "ret": -16},
    "suspend_resume": {"action": "machine_suspend", "val": 3, "start": 1},
}


def events_of(trace):
    found = rows(trace, "events", "time", "name", "fields")
    return [(trace.start + time, name, json.loads(fields)) for time, name, fields in found]


def fields_of(trace):
    return {(time, name, key, value) for time, name, fields in events_of(trace) for key, value in fields.items()}


def perfettos_fields(engine):
    sql = "select ts, name, key, ifnull(int_value, string_value) from ftrace_event join args using (arg_set_id)"
    return set(engine.query(f"{sql} where name is not null"))


def spans_of(trace):
    """With Perfetto's -1 for the duration of one whose end is not known."""
    found = rows(trace, "slices", "time", "duration", "name", "goes_on")
    return sorted((trace.start + time, -1 if goes_on else length, name) for time, length, name, goes_on in found)


def runs_of(trace):
    found = rows(trace, "states", "time", "duration", "tid", "state")
    return sorted(
        (trace.start + time, length, tid) for time, length, tid, state in found if state == "running" and tid and length
    )


RUNS = "select ts, dur, tid from sched join thread using (utid) where tid > 0 and machine_id is null order by ts"
SPANS = "select ts, dur, name from slice order by ts"


@pytest.mark.parametrize("name", ["plain-sched", "compact-sched"])
def test_a_priority_inversion(name):
    assert oetrace("report", TRACES / f"{name}.pftrace", "--view", "delays").stdout.startswith(
        "A priority inversion: control (10, real-time 80) waited 60.0 ms at 0.001000 s for keeper (15, real-time 10), "
        "while CPU 0 ran radio (20, real-time 50) for 58.0 ms.\n"
    )


@pytest.mark.parametrize("name", ["plain-sched", "generic-events"])
def test_every_field_of_every_event(perfetto_ui, name):
    trace = loaded(TRACES / f"{name}.pftrace")
    with Engine(perfetto_ui, TRACES / f"{name}.pftrace") as engine:
        assert (fields_of(trace), runs_of(trace), trace.warnings) == (perfettos_fields(engine), engine.query(RUNS), [])


def test_the_fields_of_compact_scheduling(perfetto_ui):
    trace = loaded(TRACES / "compact-sched.pftrace")
    with Engine(perfetto_ui, TRACES / "compact-sched.pftrace") as engine:
        # Perfetto copies these from the switch before, and so passes over a CPU's first.
        recorded = {row for row in perfettos_fields(engine) if row[2] not in ("prev_pid", "prev_comm", "prev_prio")}
        assert {row for row in fields_of(trace) if row[0] > trace.start} == recorded
        assert runs_of(trace)[1:] == engine.query(RUNS)
    assert runs_of(trace) == runs_of(loaded(TRACES / "plain-sched.pftrace"))
    assert {"next_prio", "prio", "target_cpu"} <= {key for _, _, key, _ in recorded}


def test_generic_events_are_counted():
    names = Counter(name for _, name, _ in events_of(loaded(TRACES / "generic-events.pftrace")))
    assert (names["page_fault_user"], names["gpio_value"]) == (3, 3)


@pytest.mark.parametrize("form", ["typed", "generic"])
def test_hotplug_suspend_and_migration_are_ordinary_events(tmp_path, form):
    events = HOTPLUG_AND_MIGRATION.items()
    typed = bundle(*({"timestamp": time, "pid": 7, name: fields} for time, (name, fields) in enumerate(events)))
    trace = loaded(written(tmp_path, typed if form == "typed" else generic_bundle(*events)))
    assert ({name: fields for _, name, fields in events_of(trace)}, trace.warnings) == (HOTPLUG_AND_MIGRATION, [])


values = st.integers(-(1 << 63), (1 << 64) - 1) | st.text("aé =", max_size=200)


@given(st.lists(st.tuples(st.sampled_from(["a", "b"]), st.dictionaries(st.sampled_from("xyz"), values)), min_size=1))
def test_generic_events_keep_their_values(tmp_path, events):
    assert [row[1:] for row in events_of(loaded(written(tmp_path, generic_bundle(*events))))] == events


def test_a_list_is_in_hex_as_in_the_kernels_text(tmp_path):
    trace = loaded(written(tmp_path, bundle({"sys_enter": {"id": 63, "args": [3, 0xFFFE1000]}})))
    assert rows(trace, "event_sys_enter", "args") == [("(3, fffe1000)",)]


def test_an_event_that_nothing_describes_is_counted(tmp_path):
    packet = generic_bundle(("gpio_value", {"gpio": 1}), ("gpio_direction", {"gpio": 1}))
    del packet["ftrace_events"].generic_event_descriptors[1]
    trace = loaded(written(tmp_path, packet))
    assert [name for _, name, _ in events_of(trace)] == ["gpio_value"]
    assert trace.warnings[0].endswith("ftrace event of a later Perfetto (1)")


@pytest.mark.parametrize(("name", "unknown", "seconds"), [("ring-wrapped", 0, 0.068), ("packet-lost", 1, 0.148)])
def test_packets_that_need_lost_ones(perfetto_ui, name, unknown, seconds):
    path = TRACES / f"{name}.pftrace"
    trace = loaded(path)
    with Engine(perfetto_ui, path) as engine:
        assert spans_of(trace) == engine.query(SPANS)
        ((skipped,),) = engine.query("select value from stats where name = 'tokenizer_skipped_packets'")
    assert ([length for _, length, _ in spans_of(trace)], trace.duration) == ([-1] * unknown + [4 * MS] * 5, seconds)
    found = report(path, "--view", "spans")
    assert [(row["count"], row["total"]) for row in found["span_times"]] == [(5, 20 * MS)]
    warnings = " ".join(found["warnings"])
    assert f"left out {skipped} packets" in warnings
    assert ("lost packets at 1 place" in warnings, "1 span with no known end" in warnings) == (unknown, unknown)


def test_a_second_machine_is_left_out(perfetto_ui):
    path = TRACES / "two-machines.pftrace"
    with Engine(perfetto_ui, path) as engine:
        assert runs_of(loaded(path)) == engine.query(RUNS)
    found = report(path, "--view", "sched")
    threads = by_name(found["thread_times"])
    assert threads["radio"]["running"] == 58 * MS
    assert "guest_job" not in threads
    assert "left out 1 packet of others (machine ID 77)" in found["warnings"][0]


def test_the_only_machine_may_have_an_id(tmp_path):
    packets = protos.Trace.FromString((TRACES / "plain-sched.pftrace").read_bytes()).packet
    for packet in packets:
        packet.machine_id = 5
    trace = loaded(written(tmp_path, {"synchronization_marker": b"-"}, *packets))
    assert (runs_of(trace), trace.warnings) == (runs_of(loaded(TRACES / "plain-sched.pftrace")), [])


def test_a_ring_counts_from_when_it_has_every_cpu(perfetto_ui, tmp_path):
    """The first frame ended on CPU 1, in what was overwritten."""
    early = [switch(100, 0, 7), marker(110, "B|7|frame"), switch(120, 7, 0)]
    late = [switch(600, 0, 7), marker(610, "B|7|frame"), marker(640, "E|7"), switch(650, 7, 0)]
    path = written(
        tmp_path,
        bundle(*early, *late, previous_bundle_end_timestamp=90),
        bundle(switch(510, 0, 8), switch(700, 8, 0), cpu=1, previous_bundle_end_timestamp=500),
    )
    trace = loaded(path)
    with Engine(perfetto_ui, path) as engine:
        assert spans_of(trace)[1:] == engine.query(SPANS) == [(610, 30, "frame")]
        assert runs_of(trace)[1:] == engine.query(RUNS) == [(510, 190, 8), (600, 50, 7)]
    # Perfetto drops the rest. The run began and ended on a CPU that was known, and the frame lasted at least as long.
    assert (runs_of(trace)[0], rows(trace, "slices", "duration", "goes_on")[0]) == ((100, 20, 7), (10, True))
    assert rows(trace, "gaps", "cpu", "duration", "reason") == [(1, 400, "overwritten")]
