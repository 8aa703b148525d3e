"""Perfetto traces in the forms that its recorders write."""

import zlib

import pytest

from oetrace.base import compression
from oetrace.messages.perfetto import protos
from support.commands import STACK_A, folded, functions, oetrace, report
from support.forms import loaded, rows
from support.perfetto_writer import written
from support.samples import DATA

CPU = (DATA / "cpu.pftrace").read_bytes()


@pytest.mark.parametrize(
    ("field", "pack"),
    [("compressed_packets", zlib.compress), ("zstd_compressed_packets", compression.zstd_module().compress)],
)
def test_compressed_packets(store, tmp_path, field, pack):
    assert folded(written(tmp_path, {field: pack(CPU)}), "--store", store).split() == (200, 100, 0)


def test_a_trace_that_was_cut_short(store, tmp_path):
    (tmp_path / "cut").write_bytes(CPU[:-3])
    stacks = folded(tmp_path / "cut", "--store", store)
    assert stacks.total() == 299
    assert "cut short" in stacks.messages


def test_a_load_bias_is_taken_out(store, tmp_path):
    trace = protos.Trace.FromString(CPU)
    for packet in trace.packet:
        for mapping in packet.interned_data.mappings:
            mapping.load_bias = 0x1000
        for frame in packet.interned_data.frames:
            frame.rel_pc += 0x1000
    assert folded(written(tmp_path, *trace.packet), "--store", store).ending(STACK_A) == 200


def test_function_graphs(tmp_path):
    steps = [(0, "exit", 2), (10, "entry", 1), (20, "entry", 2), (50, "exit", 2), (110, "exit", 1), (120, "entry", 1)]
    events = [{"timestamp": time, "pid": 7, f"funcgraph_{kind}": {"func": iid}} for time, kind, iid in steps]
    symbols = {"kernel_symbols": [{"iid": 1, "str": b"vfs_read"}, {"iid": 2, "str": b"read_zero"}]}
    path = written(
        tmp_path,
        {"ftrace_events": {"event": events}, "interned_data": symbols},
        {"process_tree": {"processes": [{"pid": 7, "cmdline": ["/usr/bin/dd"]}]}},
    )
    assert folded(path) == {"dd;vfs_read": 70, "dd;vfs_read;read_zero": 30}


def test_compact_scheduling(tmp_path):
    switches = {
        "intern_table": ["busy", "swapper/0"],
        "switch_timestamp": [1000, 30, 5, 70],
        "switch_next_pid": [7, 0, 7, 0],
        "switch_next_comm_index": [0, 1, 0, 1],
        "switch_prev_state": [0, 1, 0, 1],
    }
    assert folded(written(tmp_path, {"ftrace_events": {"compact_sched": switches}})) == {"busy": 100}


def test_a_heap_dump_at_its_maximum_across_two_packets(tmp_path):
    dump = {"pid": 7, "samples": [{"callstack_id": 1, "self_max": 4096}], "buffer_overran": True}
    tables = {
        "strings": [{"iid": 1, "str": b"grow"}],
        "frames": [{"iid": 1, "function_name_id": 1}],
        "callstacks": [{"iid": 1, "frame_ids": [1]}],
    }
    packets = {"profile_packet": {"process_dumps": [dump], "continued": True}}, {"profile_packet": tables}
    stacks = folded(written(tmp_path, *packets))
    assert stacks == {":7;grow": 4096}
    assert "buffer overran" in stacks.messages
    assert "largest dump" not in stacks.messages


def test_traceboxs_samples_without_those_out_of_scope(store):
    stacks = folded(DATA / "tracebox-cpu.pftrace", "--store", store)
    assert (stacks.total(), stacks.through("wl"), stacks.split()) == (309, 309, (181, 83, 26))
    assert "ERROR" not in "".join(stacks)
    assert "1 stacks are cut short, where Perfetto could not unwind further (INVALID_MAP)" in stacks.messages


def test_stacks_at_switches_alone_count_the_waits(store):
    found = report(DATA / "tracebox-blocked.pftrace", "--store", store)
    waits = [
        (wait["thread"]["tid"], wait["count"], wait["total"], functions(wait["frames"])) for wait in found["waits"]
    ]
    assert (found["view"], found["unit"]) == ("blocked", "events")
    assert [wait[:3] for wait in waits if "app::wait_for_db" in wait[3]] == [(203, 20, None)]
    # It is also preempted there 26 times.
    assert [wait[:3] for wait in waits if "app::hold_db" in wait[3]] == [(190, 20, None)]
    assert all(wait[3].endswith(";schedule;__schedule") for wait in waits)
    threads = report(DATA / "tracebox-blocked.pftrace", "--view", "cpu")["threads"]
    assert max(thread["tid"] for thread in threads) == 203


def test_heapprofds_stacks_end_in_the_program(store):
    path = DATA / "heapprofd.pftrace"
    leaks, allocated = (folded(path, "--store", store, "--heap", measure) for measure in ("leaks", "allocated"))
    assert (leaks.ending("app::heap_leak;plugin_leak"), allocated.total()) == (100000, 49653210)
    assert allocated.ending("[recorder]") == 152
    assert "heapprofd" not in "".join(allocated)
    assert "only its largest dump" in leaks.messages
    assert (
        oetrace("report", path)
        .stdout.partition("\n\n")[2]
        .startswith("107,834 B of heap live at its peak, which is only the largest dump")
    )


@pytest.mark.parametrize("name", ["clocks-the-same", "clocks-10ms-apart"])
def test_samples_on_another_clock_meet_their_switches(name):
    assert folded(DATA / f"{name}.pftrace") == {"myapp;wait_on_disk": 450_050_000, "myapp;wait_on_pipe": 50_050_000}


@pytest.mark.parametrize("clock", ["raw", "global"])
def test_ftrace_on_another_clock(tmp_path, clock):
    trace = protos.Trace.FromString((DATA / "clocks-10ms-apart.pftrace").read_bytes())
    (bundle,) = (packet.ftrace_events for packet in trace.packet if packet.HasField("ftrace_events"))
    for event in bundle.event:
        event.timestamp -= 10**7
    if clock == "raw":
        bundle.ftrace_clock = protos.FTRACE_CLOCK_MONO_RAW
    else:
        bundle.ftrace_clock, bundle.ftrace_timestamp, bundle.boot_timestamp = protos.FTRACE_CLOCK_GLOBAL, 1, 1 + 10**7
    assert folded(written(tmp_path, *trace.packet)).ending("wait_on_disk") == 450_050_000


@pytest.mark.parametrize(
    "dumps", [[(1, 5000), (2, 3000)], [(1, 5000), None, (1, 3000)], [(1, 5000), (1, 8000)]], ids=str
)
def test_running_totals_belong_to_a_callstack_id_while_it_is_listed(tmp_path, dumps):
    tables = {
        "function_names": [{"iid": 1, "str": b"decode"}],
        "frames": [{"iid": 1, "function_name_id": 1}],
        "callstacks": [{"iid": iid, "frame_ids": [1]} for iid in (1, 2)],
    }
    packets = [{"interned_data": tables}]
    for time, dump in enumerate(dumps):
        samples = [{"callstack_id": dump[0], "self_allocated": dump[1], "self_freed": dump[1]}] if dump else []
        packets.append({"profile_packet": {"process_dumps": [{"pid": 50, "timestamp": time, "samples": samples}]}})
    assert folded(written(tmp_path, *packets), "--heap", "allocated") == {":50;decode": 8000}


def test_a_call_takes_as_long_as_the_kernel_says(tmp_path):
    events = [
        {"timestamp": 100, "pid": 7, "funcgraph_entry": {"func": 1}},
        {"timestamp": 480, "pid": 7, "funcgraph_exit": {"func": 1, "calltime": 5000, "rettime": 5231}},
    ]
    assert folded(written(tmp_path, {"ftrace_events": {"event": events}})).total() == 231


def test_a_counters_steps_add_up_as_written_and_start_again_when_the_state_is_cleared(tmp_path):
    def step(time, value, **packet):
        event = {"type": protos.TrackEvent.TYPE_COUNTER, "track_uuid": 9, "counter_value": value}
        return {"timestamp": time, "trusted_packet_sequence_id": 2, "track_event": event, **packet}

    track = {"track_descriptor": {"uuid": 9, "name": "work", "counter": {"is_incremental": True}}}
    path = written(tmp_path, track, step(200, 5), step(100, 2), step(300, 1, incremental_state_cleared=True))
    assert rows(loaded(path), "counters", "time", "value") == [(0, 7), (100, 5), (200, 1)]
