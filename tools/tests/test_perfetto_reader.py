"""Perfetto traces in the forms that its recorders write."""

import zlib

import pytest

from oetrace import compression
from oetrace.formats.perfetto.messages import protos
from support.commands import STACK_A, folded
from support.samples import DATA

CPU = (DATA / "cpu.pftrace").read_bytes()


def written(tmp_path, *packets):
    (tmp_path / "trace").write_bytes(protos.Trace(packet=packets).SerializeToString())
    return tmp_path / "trace"


@pytest.mark.parametrize(
    ("field", "pack"),
    [("compressed_packets", zlib.compress), ("zstd_compressed_packets", compression.zstd_module().compress)],
)
def test_compressed_packets(store, tmp_path, field, pack):
    assert folded(written(tmp_path, {field: pack(CPU)}), "--store", store).split() == (200, 100, 0)


def test_a_trace_that_was_cut_short(store, tmp_path):
    (tmp_path / "cut").write_bytes(CPU[:-3])
    stacks = folded(tmp_path / "cut", "--store", store)
    assert (stacks.total(), "cut short" in stacks.messages) == (299, True)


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
    assert folded(written(tmp_path, {"ftrace_events": {"compact_sched": switches}})) == {"busy": 100, "swapper": 5}


def test_a_heap_dump_at_its_maximum_across_two_packets(tmp_path):
    dump = {"pid": 7, "samples": [{"callstack_id": 1, "self_max": 4096}], "buffer_overran": True}
    tables = {
        "strings": [{"iid": 1, "str": b"grow"}],
        "frames": [{"iid": 1, "function_name_id": 1}],
        "callstacks": [{"iid": 1, "frame_ids": [1]}],
    }
    packets = {"profile_packet": {"process_dumps": [dump], "continued": True}}, {"profile_packet": tables}
    stacks = folded(written(tmp_path, *packets))
    assert (stacks, "buffer overran" in stacks.messages) == ({":7;grow": 4096}, True)
