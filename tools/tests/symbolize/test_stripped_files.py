"""What is left to read in a stripped Go program, and in a file without section headers."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.binaries import go_functions, symtab
from oetrace.binaries.elf import PT_DYNAMIC, SHT_DYNSYM, ElfError, ElfFile
from oetrace.binaries.elf_symbols import defined_symbols
from oetrace.binaries.loaded_elf import LoadedElf
from oetrace.codecs import device_folder, recording
from oetrace.unwind.cfi import CallFrames
from oetrace.unwind.exidx import ExceptionIndex
from support import binaries
from support.binaries import ARM, TRIPLETS, run
from support.commands import folded
from support.perf_writer import PerfWriter
from support.samples import DATA

GNU_ID, HEAD_BYTES = "00112233445566778899aabbccddeeff00112233", 16384
damage = st.lists(st.tuples(st.integers(0, 1 << 12), st.integers(0, 255)), max_size=8)


def go_build(path, architecture, *flags):
    environment = {**os.environ, "CGO_ENABLED": "0", "GOOS": "linux", "GOARCH": architecture}
    run("go", "build", "-trimpath", "-o", path, *flags, DATA / "symbols/agent.go", env=environment)
    return path


@pytest.fixture(scope="module", params=["arm64", "arm"])
def agents(request, tmp_path_factory):
    """A Go program as it is built by default, and stripped with a GNU Build ID."""
    folder = tmp_path_factory.mktemp("go")
    plain = go_build(folder / "agent", request.param)
    return plain, go_build(folder / "agent-stripped", request.param, f"-ldflags=-s -w -B 0x{GNU_ID}")


def as_our_recording(perf_data, file_build_ids):
    facts = recording.Facts("cpu", "perf", [], file_build_ids=file_build_ids)
    with perf_data.with_name("cpu.oetrace").open("wb") as file:
        recording.write(file, facts, b"", {"perf.data": perf_data})
    return perf_data.with_name("cpu.oetrace")


@pytest.mark.slow
def test_a_go_program_is_named_by_the_head_that_the_recorder_reads(agents, stored, tmp_path):
    address = binaries.symbols(agents[0])["main.hashBlock"].start
    for program in agents:
        writer = PerfWriter()
        writer.mmap(7, *binaries.loaded_code(program), "/agent", inode=(5, 1))
        writer.sample(7, [address + 8])
        build_ids = device_folder.build_ids_of_heads({"5:/agent": program.read_bytes()[:HEAD_BYTES]})
        stacks = folded(as_our_recording(writer.write(tmp_path), build_ids), "--store", stored(program))
        assert stacks == {":7;main.hashBlock": 1}
    assert build_ids == {"5:/agent": GNU_ID}
    assert "link it without -s and -w" in stacks.messages


def test_nobody_is_told_to_record_with_oetrace_who_did(tmp_path):
    writer = PerfWriter()
    writer.mmap(7, 0x5500000000, 0x1000, 0, "/agent", inode=(5, 1))
    writer.sample(7, [0x5500000008])
    assert "record with oetrace" in folded(writer.write(tmp_path)).messages
    messages = folded(as_our_recording(writer.write(tmp_path), {})).messages
    assert "record with" not in messages
    assert "link it with -Wl,--build-id" in messages


@pytest.mark.parametrize("agents", ["arm64"], indirect=True)
def test_the_advice_for_the_callers_in_a_stripped_go_program(agents, stored, tmp_path):
    address, writer = binaries.symbols(agents[0])["main.hashBlock"].start, PerfWriter(register_mask=(1 << 33) - 1)
    writer.mmap(7, *binaries.loaded_code(agents[1]), "/agent", GNU_ID)
    writer.sample(7, [address], registers=[0] * 31 + [0x7000, address], stack=bytes(64))
    messages = folded(writer.write(tmp_path), "--store", stored(agents[1])).messages
    assert "a Go program without unwind tables: record with --unwind fp" in messages


def test_gos_own_table_agrees_with_the_symbols(agents):
    with ElfFile.open(agents[1]) as elf:
        listed = {start: name.replace("·", ".") for start, _, name in go_functions.listed_in(elf)}
    symbols = {code.start: name.removesuffix(".abi0") for name, code in binaries.symbols(agents[0]).items() if code}
    # The table writes the type arguments of a generic function as [...].
    compared = {start: name for start, name in listed.items() if start in symbols and "[" not in name}
    assert len(compared) > 0.9 * len(listed) > 500
    assert compared == {start: symbols[start] for start in compared}


@given(damage)
def test_a_damaged_go_table_names_nothing_outside_the_code(agents, changes):
    content = bytearray(agents[1].read_bytes())
    sound = ElfFile.from_bytes(bytes(content), "agent")
    text = sound.section(".text")
    for place, value in changes:
        content[sound.section(".gopclntab").offset + place % 72] = value
    with suppress(ElfError):
        for start, end, _ in go_functions.listed_in(ElfFile.from_bytes(bytes(content), "agent")):
            assert text.address <= start <= end <= text.address + text.size


def test_a_library_without_section_headers(recorded):
    stacks = folded(recorded / "no-sections.oetrace", "--store", recorded / "store")
    assert stacks.through("main;play_track;codec_decode;codec_transform") > 0.9 * stacks.total()


def functions_and_rows(path):
    with LoadedElf.open(path) as elf:
        functions = sorted((f.start, f.end, f.name) for f in symtab.functions_in(elf))
        if index := elf.section(".ARM.exidx"):
            row_at = ExceptionIndex(elf, index).row_at
        else:
            row_at = CallFrames(elf, elf.section(".eh_frame")).function_at
    return functions, [row_at(start) for start, _, _ in functions]


@pytest.mark.parametrize("triplet", TRIPLETS)
def test_a_c_library_reads_the_same_without_its_section_headers(tmp_path, triplet):
    libc = Path(run(f"{triplet}-gcc", "-print-file-name=libc.so.6").strip())
    run("llvm-objcopy", "--strip-sections", libc, tmp_path / "libc.so.6")
    functions, rows = functions_and_rows(libc)
    assert len(functions) > 1000
    assert sum(map(bool, rows)) > 50
    assert functions_and_rows(tmp_path / "libc.so.6") == (functions, rows)


@pytest.mark.parametrize("style", ["sysv", "gnu"])
def test_either_hash_table_gives_the_number_of_symbols(tmp_path, style):
    library = binaries.compiled(tmp_path, f"-shared -fPIC -Wl,--hash-style={style}", ARM)
    run("llvm-objcopy", "--strip-sections", library, tmp_path / "bare")
    with ElfFile.open(library) as whole, LoadedElf.open(tmp_path / "bare") as bare:
        assert list(defined_symbols(bare, SHT_DYNSYM)) == list(defined_symbols(whole, SHT_DYNSYM)) != []


@given(damage)
def test_a_damaged_file_without_section_headers_is_read_or_refused(recorded, changes):
    content = bytearray((recorded / "libcodec.so").read_bytes())
    dynamic = next(s.offset for s in ElfFile.from_bytes(bytes(content), "").segments if s.type == PT_DYNAMIC)
    for place, value in changes:
        content[64 + place % 1024 if place % 2 else dynamic + place // 2 % 320] = value
    with suppress(ElfError):
        elf = LoadedElf.from_bytes(bytes(content), "libcodec.so")
        assert all(function.start < function.end for function in symtab.functions_in(elf))
        assert all(section.size >= 0 for section in elf.sections)
