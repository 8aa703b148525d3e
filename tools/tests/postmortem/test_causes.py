"""Fresh cores of this machine's kernel. test_unwinding.py has those of the other architectures."""

import json
import lzma
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oetrace import api
from oetrace.binaries.elf import PT_LOAD, ElfFile
from support.commands import oetrace
from support.dying import ARGUMENTS, CAUSES, CPP, GO, RUST, C, arguments_of, check, crash_in
from support.samples import DATA

WITH_MUSL = {
    "double-free": "musl's allocator found a bad pointer, a double free or a corrupt heap",
    "smash": "the stack protector found its stack overwritten",
}
SIGNAL_NOTE, FILE_NOTE = b"IGISCORE\0\0\0\0", b"ELIFCORE\0\0\0\0"


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
@pytest.mark.parametrize("source", [C, CPP, RUST], ids=lambda source: source.name)
def test_the_line_and_the_cause_with_glibc(build, source, flags):
    for how in CAUSES[source]:
        check(build(source, "glibc", *flags).crash(how), source, how)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "flags"),
    [(C, ()), (C, ("-static",)), (CPP, ()), (CPP, ("-static",)), (RUST, ("-static",))],
    ids=["c", "c-static", "c++", "c++-static", "rust-static"],
)
def test_the_line_and_the_cause_with_musl(build, source, flags):
    for how in CAUSES[source].keys() - {"nan"}:  # musl cannot turn that trap on.
        check(build(source, "musl", *flags).crash(how), source, how, WITH_MUSL.get(how))


@pytest.mark.parametrize(
    "linking",
    [(), ("glibc", "-pthread"), pytest.param(("musl", "-static"), marks=pytest.mark.slow)],
    ids=["by-gos-own-id", "glibc", "musl"],
)
def test_the_line_and_the_cause_in_go(build, linking):
    for how in CAUSES[GO]:
        check(build(GO, *linking).crash(how), GO, how)


def test_rusts_handler_of_a_stack_overflow(build):
    crash = build(RUST, "glibc").crash("overflow")
    assert crash.cause.startswith("its stack overflowed")
    assert crash.blamed.function == "panicking::descend"


def test_without_the_c_library_a_message_is_right_or_absent(build):
    for source, how, message in [
        (C, "assert", 'check_range: Assertion `percent <= 100 && "out of range"\' failed.'),
        (C, "double-free", "free(): double free detected in tcache 2"),
        (C, "abort", ""),
        (CPP, "runtime-error", ""),
    ]:
        built = build(source, "glibc")
        crash = crash_in(built.core(how), api.open_store(built.program))
        assert crash.message.endswith(message)
        assert bool(crash.message) == bool(message)
        assert (crash.blamed, crash.signature, "last message" in crash.cause) == (None, None, bool(message))


def test_an_assertion_on_a_device_and_an_unreadable_core(tmp_path):
    core = DATA / "assert-arm64.core.xz"
    (tmp_path / "cut").write_bytes(lzma.decompress(core.read_bytes())[:300])
    first, second, *_ = oetrace("report", core, tmp_path / "cut", status=1).stdout.splitlines()
    assert 'faults.cpp:34: void set_duty(int, int): Assertion `percent<=100&&"duty out of range"\' failed' in first
    assert "Which of its own code led there is not known" in first
    assert second.startswith(f"Left out as unreadable: {tmp_path}/cut is cut short")


def with_signal(core, path, signal, code, address=0):
    content = bytearray(core.read_bytes())
    struct.pack_into("<iii4xQ", content, content.index(SIGNAL_NOTE) + len(SIGNAL_NOTE), signal, 0, code, address)
    struct.pack_into("<h", content, content.index(b"CORE\0") + 8 + 12, signal)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("signal", "code", "words"),
    [
        (11, 8, "a memory tag did not match"),
        (11, 10, "control-flow protection"),
        (11, 77, "its si_code is 77, whose meaning is not known"),
        (11, 0x80, "gave no address"),
        (8, 14, "its si_code is 14, whose meaning is not known"),
        (7, 1, "misaligned"),
        (6, -3, "a message queue"),
        (6, 0, "outside its PID namespace"),
        (31, 1, "seccomp"),
    ],
)
def test_a_code_has_its_own_meaning_or_none(build, tmp_path, signal, code, words):
    built = build(C, "glibc")
    crash = crash_in(with_signal(built.core("null"), tmp_path / "core", signal, code), built.store)
    assert words in crash.cause, crash.cause
    assert crash.address is None, crash.cause


def test_mappings_that_the_kernel_sorted_by_size(build, tmp_path):
    built = build(C, "glibc")
    content = bytearray(built.core("assert").read_bytes())
    sizes = {s.address: s.file_size for s in ElfFile.from_bytes(bytes(content), "").segments if s.type == PT_LOAD}
    start = content.index(FILE_NOTE) + len(FILE_NOTE) + 16
    (count,) = struct.unpack_from("<Q", content, start - 16)
    places = struct.iter_unpack("<3Q", content[start : start + 24 * count])
    paths = content[start + 24 * count :].split(b"\0", count)[:count]
    files = sorted(zip(places, paths, strict=True), key=lambda file: sizes[file[0][0]])
    table = b"".join([*(struct.pack("<3Q", *place) for place, _ in files), *(path + b"\0" for _, path in files)])
    content[start : start + len(table)] = table
    (tmp_path / "core").write_bytes(content)
    check(crash_in(tmp_path / "core", built.store), C, "assert")


def test_a_message_stays_text(build):
    built = build(CPP, "glibc")
    command = ["report", built.core("markup"), "--store", built.store_path, "--format"]
    assert '"?[2J</script><b> =1+1\ufffd"' in oetrace(*command, "text").stdout.splitlines()[0]
    assert json.loads(oetrace(*command, "json").stdout)["crashes"][0]["message"] == "\x1b[2J</script><b>\n=1+1\ufffd"
    assert "</script><b>" not in oetrace(*command, "html").stdout


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-gdwarf-4", "-no-pie")])
def test_arguments(build, flags):
    assert arguments_of(build(C, "glibc", *flags).crash("null", arguments=True)) == ARGUMENTS


def test_arguments_are_shown_only_when_asked_for(build):
    built = build(C, "glibc")
    command = ["report", built.core("reraise"), "--store", built.store_path]
    assert "i2c-1" not in oetrace(*command, "--format", "json").stdout
    rows = [line.split() for line in oetrace(*command, "--arguments").stdout.splitlines()]
    assert ["poll_gauges", "bus", '"i2c-1"'] in [[*row[1:3], *row[-1:]] for row in rows]


def test_a_frame_that_is_not_yet_set_up_has_no_arguments(build):
    arguments = build(C, "glibc", "-O0").crash("overflow", arguments=True).arguments
    first = int(arguments[0].value) + arguments[0].frame
    assert len(arguments) > 20
    assert {int(a.value) + a.frame for a in arguments} == {first}


@settings(max_examples=30)
@given(st.data())
def test_damaged_memory_is_no_error(build, tmp_path_factory, data):
    source, how = data.draw(st.sampled_from([(CPP, "second-base"), (CPP, "rethrown"), (C, "reraise-info")]))
    built = build(source, "glibc")
    content = bytearray(built.core(how).read_bytes())
    loads = [s for s in ElfFile.from_bytes(bytes(content), "").segments if s.type == PT_LOAD and s.flags & 2]
    used = [at for s in loads for at in range(s.offset, s.offset + s.file_size, 8) if content[at + 5]]
    chance = random.Random(data.draw(st.integers()))
    for place in chance.sample(used, 60):
        other = chance.choice(used)
        content[place : place + 8] = chance.choice([bytes(8), b"\xff" * 8, content[other : other + 8]])
    (path := tmp_path_factory.getbasetemp() / "damaged-memory.core").write_bytes(content)
    assert crash_in(path, built.store, arguments=True).cause
