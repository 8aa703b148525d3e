"""Whatever a Perfetto trace has lost, what is read from the rest did happen."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.api import OetraceError
from oetrace.messages.perfetto import protos
from support.commands import folded, report
from support.forms import loaded, rows
from support.perfetto_writer import bundle, marker, switch, written
from support.samples import DATA

BEGIN, END = protos.TrackEvent.TYPE_SLICE_BEGIN, protos.TrackEvent.TYPE_SLICE_END
CLEARED, NEEDS_STATE, OWN_CLOCK = 1, 2, 64
# Each step is whether it begins a span, the time that passes before it, and whether its packet is lost.
histories = st.lists(
    st.tuples(st.booleans(), st.integers(1, 50), st.sampled_from([False] * 5 + [True])), min_size=8, max_size=40
)


def nested(history):
    """The steps as time, name or None for an end, and loss; and the spans that they make."""
    steps, spans, stack, time = [], set(), [], 1000
    for begins, delay, is_lost in history:
        time += delay
        if begins or not stack:
            stack.append(time)
            steps.append((time, f"from {time}", is_lost))
        else:
            spans.add((stack[-1], time - stack[-1], f"from {stack.pop()}"))
            steps.append((time, None, is_lost))
    return steps, spans


def surviving(packets):
    """Takes pairs of a packet and whether it is lost, and marks the losses as the service does."""
    follows_loss = True
    for packet, is_lost in packets:
        if not is_lost:
            yield {**packet, "previous_packet_dropped": int(follows_loss)}
        follows_loss = is_lost


def whole_spans(path):
    trace = loaded(path)
    found = rows(trace, "slices", "time", "duration", "name", "goes_on") if "slices" in trace.table_names() else []
    return {(trace.start + time, length, name) for time, length, name, goes_on in found if not goes_on}


def sdk_packets(steps):
    """It clears its state before every fifth event."""
    for index, (time, name, is_lost) in enumerate(steps):
        own = {"trusted_packet_sequence_id": 3}
        if index % 5 == 0:
            last = time - 1
            clocks = [
                {"clock_id": protos.BUILTIN_CLOCK_BOOTTIME, "timestamp": last},
                {"clock_id": OWN_CLOCK, "timestamp": last, "is_incremental": True},
            ]
            defaults = {"timestamp_clock_id": OWN_CLOCK, "track_event_defaults": {"track_uuid": 7}}
            start = {"sequence_flags": CLEARED, "clock_snapshot": {"clocks": clocks}, "trace_packet_defaults": defaults}
            yield own | start, is_lost
        event = {"track_event": {"type": END}}
        if name:
            interned = {"event_names": [{"iid": index % 5 + 1, "name": name}]}
            event = {"track_event": {"type": BEGIN, "name_iid": index % 5 + 1}, "interned_data": interned}
        yield own | event | {"sequence_flags": NEEDS_STATE, "timestamp": time - last}, is_lost
        last = time


@given(histories)
def test_the_sdks_spans(tmp_path, history):
    steps, spans = nested(history)
    track = {"track_descriptor": {"uuid": 7, "thread": {"pid": 30, "tid": 30}}}
    found = whole_spans(written(tmp_path, track, *surviving(sdk_packets(steps))))
    lost = [index for index, (_, _, is_lost) in enumerate(steps) if is_lost]
    unreadable = [time for first in lost for time, _, _ in steps[first : first - first % 5 + 5]]
    assert found == {span for span in spans if not any(0 <= time - span[0] <= span[1] for time in unreadable)}


@pytest.mark.parametrize("loser", ["the kernel", "Perfetto", "Perfetto before v44"])
@given(histories)
def test_the_spans_of_markers(tmp_path, loser, history):
    steps, spans = nested(history)
    packets, previous, follows_loss = [], 0, False
    for time, name, is_lost in steps:
        event = marker(time, f"B|7|{name}" if name else "E|7")
        if loser == "the kernel":
            packets += [] if is_lost else [(bundle(event, lost_events=follows_loss), False)]
        else:
            earlier = {"previous_bundle_end_timestamp": previous} if loser == "Perfetto" else {}
            packets.append((bundle(event, **earlier), is_lost))
        previous, follows_loss = time, is_lost
    found = whole_spans(written(tmp_path, {"trace_uuid": {}}, *surviving(packets)))
    lost = [time for time, _, is_lost in steps if is_lost]
    assert found == {span for span in spans if not any(0 <= time - span[0] <= span[1] for time in lost)}


def as_compact(event):
    fields = event["sched_switch"]
    lists = {"timestamp": event["timestamp"], "prev_state": 1, "next_pid": fields["next_pid"], "next_comm_index": 0}
    return {"intern_table": [fields["next_comm"]], **{f"switch_{name}": [value] for name, value in lists.items()}}


def states_of(trace):
    """Without those of the idle threads, and those that take no time."""
    found = rows(trace, "states", "time", "duration", "tid", "state") if "states" in trace.table_names() else []
    return {(trace.start + time, length, tid, state) for time, length, tid, state in found if tid and length}


def moments_of(states):
    return {(moment, tid, state) for time, length, tid, state in states for moment in range(time, time + length)}


# Each step is a CPU, the thread that it would run next, and whether its packet is lost.
schedules = st.lists(
    st.tuples(st.integers(0, 1), st.sampled_from([0, 7, 8, 9]), st.sampled_from([False] * 5 + [True])), max_size=40
)


@pytest.mark.parametrize("is_compact", [False, True], ids=["plain", "compact"])
@pytest.mark.parametrize("loser", ["the kernel", "Perfetto", "Perfetto before v44"])
@given(schedules)
@pytest.mark.slow
def test_every_thread_state_that_is_left_did_happen(tmp_path, loser, is_compact, schedule):
    whole, packets, running, previous, follows_loss = [], [], {0: 0, 1: 0}, {0: 0, 1: 0}, set()
    schedule = [(0, 1, False), (1, 2, False), *schedule, (0, 3, False), (1, 4, False)]
    for time, (cpu, tid, is_lost) in enumerate(schedule, 100):
        if tid == running[cpu] or (tid and tid in running.values()):
            continue
        event = switch(time, running[cpu], tid)
        events, more = ([], {"compact_sched": as_compact(event)}) if is_compact else ([event], {})
        whole.append(bundle(event, cpu=cpu))
        if loser == "the kernel":
            packets += [] if is_lost else [(bundle(*events, cpu=cpu, lost_events=cpu in follows_loss, **more), False)]
        else:
            more |= {"previous_bundle_end_timestamp": previous[cpu]} if loser == "Perfetto" else {}
            packets.append((bundle(*events, cpu=cpu, **more), is_lost))
        running[cpu], previous[cpu] = tid, time
        follows_loss = follows_loss | {cpu} if is_lost else follows_loss - {cpu}
    happened = states_of(loaded(written(tmp_path, *whole)))
    found = states_of(loaded(written(tmp_path, {"trace_uuid": {}}, *surviving(packets))))
    assert moments_of(found) <= moments_of(happened)
    if not any(is_lost for _, _, is_lost in schedule):
        assert {state for state in happened if state[2] > 2} <= found


def test_states_and_calls_end_at_a_gap(tmp_path):
    def event(time, tid, **fields):
        return {"timestamp": time, "pid": tid, **fields}

    before = [switch(100, 0, 8), switch(110, 8, 7), event(120, 7, sys_enter={"id": 0})]
    after = [event(900, 7, sys_exit={"id": 1}), event(905, 7, sched_waking={"pid": 8}), switch(910, 7, 8)]
    path = written(
        tmp_path,
        bundle(*before),
        bundle(switch(100, 0, 9), switch(910, 9, 0), cpu=1),
        bundle(*after, lost_events=True),
    )
    trace = loaded(path)
    assert {state[:3] for state in states_of(trace)} == {
        (100, 10, 8),
        (110, 10, 8),
        (110, 10, 7),
        (900, 10, 7),
        (905, 5, 8),
        (100, 810, 9),
    }
    assert rows(trace, "slices", "duration", "goes_on") == [(0, True)]
    found = report(path, "--view", "sched")
    assert found["gaps"] == [{"cpu": 0, "at": 20, "duration": 780, "reason": "lost"}]
    assert any("leave out 1 call with no known end" in warning for warning in found["warnings"])


def test_no_period_reaches_across_lost_samples(tmp_path):
    def sample(time, total):
        return {"timestamp": time, "sequence_flags": NEEDS_STATE, "perf_sample": {"tid": 7, "timebase_count": total}}

    timebase = {"counter": protos.PerfEvents.HW_CPU_CYCLES, "frequency": 100}
    start = {"sequence_flags": CLEARED, "trace_packet_defaults": {"perf_sample_defaults": {"timebase": timebase}}}
    packets = [start, sample(1, 10), sample(2, 20), sample(3, 30), sample(4, 40), start, sample(5, 50), sample(6, 60)]
    trace = loaded(written(tmp_path, *surviving((packet, index == 3) for index, packet in enumerate(packets))))
    assert rows(trace, "samples", "time", "period") == [(0, 10), (1, 10), (4, 10), (5, 10)]


@pytest.mark.parametrize("lost", [2, 3])
def test_a_heap_dump_that_lost_a_part_is_left_out(tmp_path, lost):
    def part(time, callstack, size, continued=False):
        dump = {"pid": 7, "timestamp": time, "samples": [{"callstack_id": callstack, "self_allocated": size}]}
        return {"profile_packet": {"process_dumps": [dump], "continued": continued}}

    tables = {
        "function_names": [{"iid": 1, "str": b"grow"}],
        "frames": [{"iid": 1, "function_name_id": 1}],
        "callstacks": [{"iid": iid, "frame_ids": [1]} for iid in (1, 2, 3)],
    }
    broken = [part(2, 1, 100, continued=True), part(2, 2, 50, continued=True), part(2, 3, 900)]
    packets = [{"interned_data": tables}, part(1, 1, 100), *broken, part(3, 1, 300)]
    stacks = folded(written(tmp_path, *surviving((packet, index == lost) for index, packet in enumerate(packets))))
    assert stacks == {":7;grow": 300}
    assert "left out 1 heap dump" in stacks.messages


@pytest.mark.parametrize("path", sorted((DATA / "producers").glob("*.pftrace")), ids=lambda path: path.stem)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_gives_a_result_or_one_error(tmp_path, path, changes):
    content = bytearray(path.read_bytes())
    for place, byte in changes:
        content[int(place * (len(content) - 1))] = byte
    (tmp_path / "trace").write_bytes(content)
    with suppress(OetraceError):
        trace = loaded(tmp_path / "trace")
        for table in {"slices", "states"} & set(trace.table_names()):
            assert (trace.table(table)["duration"] >= 0).all()
