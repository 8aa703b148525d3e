"""What differs among LTTng's versions, its state dump, and times that cannot be."""

import shutil
import struct

import pytest

from oetrace.model.kernel_numbers import state_after_switch
from oetrace.model.rows import State
from oetrace.session import load
from oetrace.symbolize.library import Library
from support import ctf_writer
from support.ctf_writer import BEGIN_OFFSET, packet, switch, tick
from support.samples import DATA, outside


def read(path):
    return load(path, Library([])).trace


def states_after_switches(trace):
    found = trace.matching("sched_switch")
    pairs = zip(found.ids("prev_pid").tolist(), found.numbers("prev_state").tolist(), strict=True)
    return {tid: state_after_switch(state, trace.device.kernel_release) for tid, state in pairs}


def test_processes_that_exit_are_dead():
    trace = read(outside("public/ctf_lttng_kernel"))
    exited, last = set(trace.matching("sched_process_exit").ids("pid").tolist()), states_after_switches(trace)
    assert {tid for tid, state in last.items() if state == State.DEAD} == exited != set()


@pytest.mark.parametrize(
    ("version", "other_state", "expected"),
    [
        ((2, 9, 14), 1, State.DEAD),
        ((2, 9, 15), 1, State.IDLE),
        ((2, 10, 11), 1, State.DEAD),
        ((2, 10, 12), 1, State.IDLE),
        ((2, 13, 9), 1, State.IDLE),
        ((2, 11, 0), 0x402, State.DEAD),  # A release candidate.
        ((2, 10, 8), 0x100, State.IDLE),  # With the fix of a later one.
    ],
)
def test_what_state_128_means(tmp_path, version, other_state, expected):
    events = [switch(110, 5, 128, 6), switch(120, 6, other_state, 0)]
    trace = read(ctf_writer.write(tmp_path, [packet(0, 0, 100, 200, events)], version=version, release="4.19.0"))
    assert states_after_switches(trace)[5] == expected


def test_state_512_before_threads_could_be_parked():
    assert [state_after_switch(512, release) for release in ("3.4.1", "3.10.0")] == [State.RUNNABLE, State.IDLE]


def test_parents_from_the_state_dump(tmp_path):
    shutil.unpack_archive(DATA / "lttng-system.oetrace", tmp_path, "zip")
    trace = read(tmp_path / "ctf")
    forked = set(trace.matching("sched_process_fork").ids("child_pid").tolist())
    parents = {pid: parent for pid, parent in trace.device.parents.items() if pid not in forked}
    assert parents[3] == 2
    assert 1 in parents.values()
    assert {1, 2} & parents.keys() == set()


PACKETS = [
    packet(0, n, (8 + n) << 32, (9 + n) << 32, [tick(10), tick(20), tick(30)]) for n in range(3)
]  # An event has only the lower 32 bits of its time.


@pytest.mark.parametrize(
    ("offset", "value"),
    [(BEGIN_OFFSET + 4, 200), (BEGIN_OFFSET + 4, 2), (BEGIN_OFFSET + 12, 2), (ctf_writer.HEAD_BYTES + 1, 200)],
    ids=["begins later", "begins earlier", "ends earlier", "an event"],
)
def test_a_wrong_time_takes_only_its_packet(tmp_path, offset, value):
    damaged = bytearray(PACKETS[1])
    damaged[offset] = value
    trace = read(ctf_writer.write(tmp_path, [PACKETS[0], damaged, PACKETS[2]]))
    assert trace.events.time.tolist() == [(top << 32) + low for top in (8, 10) for low in (10, 20, 30)]
    assert (trace.gaps.time.min(), (trace.gaps.time + trace.gaps.duration).max()) == ((8 << 32) + 30, 10 << 32)
    assert len(trace.warnings) == 1


@pytest.mark.parametrize(("version", "end"), [((2, 10, 8), 115), ((2, 13, 9), 0)], ids=["old race", "lttng-crash"])
def test_ends_that_lttng_itself_writes_too_early(tmp_path, version, end):
    trace = read(ctf_writer.write(tmp_path, [packet(0, 0, 100, end, [tick(110), tick(120)])], version=version))
    assert (len(trace.events), trace.warnings) == (2, [])


@pytest.mark.parametrize("byte", range(3, 8))
@pytest.mark.parametrize("change", [1, -1])
def test_no_changed_byte_of_a_real_packets_begin_moves_an_event(tmp_path, byte, change):
    folder = shutil.copytree(outside("public/ctf_lttng_kernel"), tmp_path / "ctf", copy_function=shutil.copyfile)
    whole, content = read(folder).events.time, bytearray((folder / "mychan_1_1").read_bytes())
    (begin,) = struct.unpack_from("<Q", content, 32)
    struct.pack_into("<Q", content, 32, (begin + (16 * change << 8 * byte)) % 2**64)
    (folder / "mychan_1_1").write_bytes(content)
    trace = read(folder)
    assert set(trace.events.time.tolist()) < set(whole.tolist())
    assert (set(trace.gaps.cpu.tolist()), len(trace.warnings)) == ({1}, 1)
