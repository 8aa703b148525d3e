"""perf.data in the shapes that people have it."""

import lzma
import re
import struct

import pytest

from oetrace.binaries.elf import PF_X, PT_LOAD, ElfFile
from support import binaries
from support.commands import folded, oetrace, refusal
from support.perf_writer import KERNEL, USER, PerfWriter
from support.samples import recording

BASE = 0x5500000000


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Two builds with different names at the same addresses, and their store."""
    folder = tmp_path_factory.mktemp("programs")
    first = binaries.compiled(folder / "1")
    second = binaries.compiled(folder / "2", "-g -Dmiddle=centre")
    oetrace("store", "add", folder / "store", first, second)
    return binaries.build_id(first), binaries.build_id(second), binaries.symbols(first), folder / "store"


def simple(programs, writer, base=BASE):
    first, _, symbols, _ = programs
    writer.comm(7, "t")
    writer.mmap(7, base, 0x1000, 0, "/usr/bin/t", first)
    # The last byte of main is where a call that does not return would end.
    writer.sample(7, [base + symbols["middle"].start, base + symbols["main"].stop])
    return writer


@pytest.mark.parametrize("order", ["<", ">"])
@pytest.mark.parametrize(("long_bits", "attribute_size"), [(32, 64), (32, 96), (64, 112), (64, 144), (64, 256)])
@pytest.mark.parametrize("mode", [PerfWriter.file, PerfWriter.pipe])
def test_byte_orders_word_sizes_and_versions(programs, tmp_path, order, long_bits, attribute_size, mode):
    writer = PerfWriter(order, "ppc", attribute_size=attribute_size, long_bits=long_bits)
    (tmp_path / "x").write_bytes(mode(simple(programs, writer, 0x10000000)))
    assert folded(tmp_path / "x", "--store", programs[3]) == {"t;main;middle": 1}


def test_a_big_endian_stack_is_unwound(tmp_path, stored):
    source = binaries.PROGRAM.replace("puts(argv[0]); putchar(argc);", "")
    program = binaries.compiled(tmp_path, "-g -mbig-endian -nostdlib -shared -fomit-frame-pointer", source=source)
    symbols = binaries.symbols(program)
    in_middle, in_main = BASE + symbols["middle"].start + 8, BASE + symbols["main"].stop - 12
    writer = PerfWriter(">", "aarch64_be", register_mask=(1 << 33) - 1)
    writer.comm(7, "t")
    writer.mmap(7, BASE, 0x1000, 0, "/t", binaries.build_id(program))
    registers = [0] * 30 + [in_middle, 0x7000, BASE + symbols["leaf"].start]
    writer.sample(7, registers[-1:], registers=registers, stack=struct.pack(">Q", in_main) + bytes(248))
    assert folded(writer.write(tmp_path), "--store", stored(program)).through("main;middle;leaf") == 1


def test_fork_exec_and_a_mapping_replaced(programs, tmp_path):
    first, second, symbols, store = programs
    address = [BASE + symbols["middle"].start]
    writer = PerfWriter()
    # As from several CPUs' buffers: samples come before what explains them.
    for pid, time in [(7, 5), (8, 15), (8, 25), (7, 25), (7, 35), (9, 45)]:
        writer.sample(pid, address, time)
    writer.mmap(7, BASE, 0x1000, 0, "/two", second, time=30)
    writer.comm(8, "child", 20, is_exec=True)
    writer.mmap(8, BASE, 0x1000, 0, "/two", second, time=21)
    writer.fork(8, 7, 10)
    writer.fork(9, 7, 40)
    writer.comm(9, "bare", 41, is_exec=True)
    writer.comm(7, "parent")
    writer.mmap(7, BASE, 0x1000, 0, "/one", first, time=1)
    expected = {"parent;middle": 3, "child;centre": 1, "parent;centre": 1, f"bare;[unknown]+{address[0]:#x}": 1}
    assert folded(writer.write(tmp_path), "--store", store) == expected


def test_a_mapping_inside_an_earlier_one(programs, tmp_path):
    first, second, symbols, store = programs
    writer = PerfWriter()
    writer.mmap(7, BASE, binaries.loaded_size(store.parent / "1/t"), 0, "/loader", first, time=1)
    writer.mmap(7, BASE + 0x10000, 0x1000, 0, "/plugin", second, time=2)
    writer.sample(7, [BASE + 0x10000 + symbols["middle"].start, BASE + symbols["middle"].start + 4], time=3)
    assert folded(writer.write(tmp_path), "--store", store) == {":7;middle;centre": 1}


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("position", ["-pie", "-no-pie"])
@pytest.mark.parametrize("page", [0x1000, 0x10000])
@pytest.mark.parametrize("half", ["whole", "debug"])
def test_every_segment_layout(tmp_path, stored, linker, position, page, half):
    separate = "-Wl,-z,separate-code" * (linker == "bfd")
    program = binaries.compiled(tmp_path, f"-g -fuse-ld={linker} {position} -Wl,-z,max-page-size={page} {separate}")
    with ElfFile.open(program) as elf:
        (code,) = (s for s in elf.segments if s.type == PT_LOAD and s.flags & PF_X)
    base, lead = BASE * (position == "-pie"), code.address % page
    writer = PerfWriter()
    size = -(-(lead + code.file_size) // page) * page
    writer.mmap(7, base + code.address - lead, size, code.offset - lead, "/t", binaries.build_id(program))
    symbols = binaries.symbols(program)
    writer.sample(7, [base + symbols["middle"].start, base + symbols["main"].stop])
    store = stored(program if half == "whole" else binaries.split(program)[1])
    assert folded(writer.write(tmp_path), "--store", store) == {":7;main;middle": 1}


def test_the_kernels_pages_in_a_process_are_labelled(tmp_path):
    writer = PerfWriter(machine="armv7l")
    for start, name in [(0xFFFF0000, "[vectors]"), (0xBE000000, "[sigpage]"), (0xBF000000, "[vdso]")]:
        writer.mmap(7, start, 0x1000, 0, name)
        writer.sample(7, [start + 0xFC0])
    stacks = folded(writer.write(tmp_path))
    assert stacks == {":7;[vectors]": 1, ":7;[sigpage]": 1, ":7;[vdso]+0xfc0": 1}
    assert not re.search("vectors|sigpage", stacks.messages)


def test_a_replaced_file_is_named_by_its_id_and_never_by_its_path(programs, tmp_path):
    first, _, symbols, store = programs
    (tmp_path / "root/bin").mkdir(parents=True)
    (tmp_path / "root/bin/t").write_bytes((store.parent / "2/t").read_bytes())
    manifest = oetrace("store", "add", tmp_path / "new", tmp_path / "root", "--name", "new").stdout.strip()
    writer, offset = PerfWriter(), symbols["middle"].start
    for pid, path, build_id in [(1, "/bin/t (deleted)", first), (2, "/bin/t (deleted)", None), (3, "/bin/t", first)]:
        writer.mmap(pid, BASE, 0x1000, 0, path, build_id)
        writer.sample(pid, [BASE + offset])
    stacks = folded(writer.write(tmp_path), "--store", store, "--image", manifest)
    assert stacks == {":1;middle": 1, f":2;t (deleted)+{offset:#x}": 1, ":3;middle": 1}
    assert re.search("(?s)not of the image that ran: /bin/t.*replaced while it ran", stacks.messages)


def test_nothing_is_looked_up_by_its_path_on_the_host(programs, tmp_path):
    writer = PerfWriter()
    writer.mmap(7, BASE, 0x1000, 0, str(programs[3].parent / "1/t"))
    writer.sample(7, [BASE + programs[2]["middle"].start])
    assert folded(writer.write(tmp_path), "--store", programs[3]).through("middle") == 0


def test_a_deferred_user_stack_joins_its_samples(programs, tmp_path):
    writer, symbols, cookie = simple(programs, PerfWriter()), programs[2], 0x100000005
    for _ in range(2):
        writer.sample(7, [0xFFFF800000001000, (1 << 64) - 640, cookie], mode=KERNEL)
    writer.record(22, 0, writer.pack("4Q", cookie, 2, BASE + symbols["middle"].start, BASE + symbols["main"].stop), 7)
    stacks = folded(writer.write(tmp_path), "--store", programs[3])
    assert stacks == {"t;main;middle": 1, "t;main;middle;[kernel]+0xffff800000001000": 2}


def test_lost_records_are_reported(programs, tmp_path):
    writer = simple(programs, PerfWriter())
    writer.lost(123)
    assert "dropped 123 records" in folded(writer.write(tmp_path)).messages


@pytest.mark.parametrize("tail", [b"", bytes(8192)], ids=["ends", "zeros"])
def test_a_file_cut_off_by_a_power_loss(store, tmp_path, tail):
    data = bytearray(lzma.decompress(recording("fp-buildid-mmap").read_bytes()))
    data[48:56] = bytes(8)  # perf writes the size of the data last.
    (tmp_path / "cut").write_bytes(data[: len(data) // 2] + tail)
    stacks = folded(tmp_path / "cut", "--store", store)
    assert 300 < stacks.split()[0] < 739
    assert "incomplete" in stacks.messages


def test_a_cut_off_file_is_unwound_without_the_machines_name(store, tmp_path):
    data = lzma.decompress(recording("dwarf").read_bytes())
    (tmp_path / "cut").write_bytes(data[: len(data) // 2])
    # This one has its Build IDs at the end too.
    assert folded(tmp_path / "cut", "--image", store).split()[0] > 200


def test_a_recording_without_samples(tmp_path):
    writer = PerfWriter()
    writer.comm(7, "t")
    assert "holds no samples" in refusal("report", writer.write(tmp_path), status=1)


def test_several_events_are_not_added_up(store):
    path = recording("offcpu-fp-buildid-mmap")
    switches = folded(path, "--view", "cpu", "--store", store)
    assert "also has samples of sched:sched_waking (110)" in switches.messages
    assert switches.through("app::waiter_main;app::wait_for_db") == 20
    assert folded(path, "--event", "sched:sched_waking").total() == 110
    assert "but has: sched:sched_switch" in refusal("report", path, "--event", "cycles", status=1)


@pytest.mark.parametrize("junk", [0xFFFFFFFFFFFFFADE, (1 << 64) - 128, (1 << 64) - 2048], ids=hex)
def test_a_junk_word_in_a_user_stack_is_only_an_unknown_frame(programs, tmp_path, junk):
    writer, symbols = simple(programs, PerfWriter()), programs[2]
    writer.sample(7, [BASE + symbols["middle"].start, junk, BASE + symbols["main"].stop])
    stacks = folded(writer.write(tmp_path), "--store", programs[3])
    assert stacks == {"t;main;middle": 1, f"t;main;[unknown]+{junk - 1:#x};middle": 1}


@pytest.mark.parametrize(
    ("event", "name"),
    [
        ((0, 2), "cache-references"),
        ((0, 8 << 32), "cycles"),
        ((1, 3), "context-switches"),
        ((3, 0x10002), "LLC-load-misses"),
    ],
)
def test_an_old_pipe_has_no_names_of_events(programs, tmp_path, event, name):
    writer = simple(programs, PerfWriter())
    writer.event = event
    (tmp_path / "x").write_bytes(writer.pipe())
    assert oetrace("report", tmp_path / "x").stdout.partition("\n\n")[2].startswith(f"1 sample of {name}\n")


def test_callers_in_branch_records_are_missing_for_that_reason(tmp_path, stored):
    program = binaries.compiled(tmp_path, "-g -fomit-frame-pointer")
    writer = PerfWriter()
    writer.branch_type = 1 << 11
    writer.mmap(7, BASE, 0x1000, 0, "/t", binaries.build_id(program))
    writer.sample(7, [BASE + binaries.symbols(program)["middle"].start])
    messages = folded(writer.write(tmp_path), "--store", stored(program)).messages
    assert "--call-graph lbr" in messages
    assert "frame pointers" not in messages


@pytest.mark.parametrize(("second", "is_named"), [((5, 1), True), ((5, 0), True), ((6, 1), False), ((5, 2), False)])
def test_a_path_that_held_two_files_says_nothing_of_either(programs, tmp_path, second, is_named):
    first, _, symbols, store = programs
    writer = PerfWriter()
    writer.record(67, USER, writer.pack("i24s", -1, bytes.fromhex(first)) + b"/bin/t\0\0" + bytes(4))
    for pid, inode in [(1, (5, 1)), (2, second)]:
        writer.mmap(pid, BASE, 0x1000, 0, "/bin/t", inode=inode)
        writer.sample(pid, [BASE + symbols["middle"].start])
    stacks = folded(writer.write(tmp_path), "--store", store)
    assert (stacks.ending("middle"), "held several files" in stacks.messages) == (2 * is_named, not is_named)
