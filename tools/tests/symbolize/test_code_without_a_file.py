"""Code that is generated, copied or loaded from memory."""

import struct
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.session import load
from oetrace.symbolize.library import Library
from oetrace.unwind.generated import follows_indirect_call
from support import binaries
from support.binaries import AARCH64, X86_64
from support.commands import folded
from support.perf_writer import KERNEL, PerfWriter

BASE, GENERATED, STACK, BPF = 0x5500000000, 0x7700000000, 0x7FFF0000, 0xFFFFFFFFC0000000
JIT = "main;run_script;JS:*layoutPage ui.js:12"


@pytest.mark.parametrize(
    ("name", "stack"),
    [
        ("huge-text", "main;forward_packets;match_route"),
        ("huge-text-running", "main;forward_packets;match_route"),
        ("memfd-and-map", "main;plugin_run;mix_channels"),
        ("jit", JIT),
        ("jit-container", JIT),
    ],
)
def test_recordings(recorded, name, stack):
    stacks = folded(recorded / f"{name}.oetrace", "--store", recorded / "store")
    assert stacks.through(stack) > 0.9 * stacks.total()
    assert "unwind table" not in stacks.messages


@pytest.mark.parametrize(("name", "is_listed_at_the_end"), [("bpf-gone", False), ("bpf-reloaded", True)])
def test_a_bpf_program_that_was_unloaded(recorded, name, is_listed_at_the_end):
    with zipfile.ZipFile(recorded / f"{name}.oetrace") as recording:
        assert (b"count_bytes" in recording.read("kallsyms")) == is_listed_at_the_end
    stacks = folded(recorded / f"{name}.oetrace", "--store", recorded / "store")
    programs = {frame for stack in stacks for frame in stack.split(";") if frame.startswith("bpf_prog_")}
    assert programs - {"bpf_prog_load"} == {"bpf_prog_28201cc72311bf10_drop_noise"}
    assert stacks.through("bpf_prog_28201cc72311bf10_drop_noise") > 0.2 * stacks.total()


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(1, 3)), min_size=1, max_size=5),
    st.booleans(),
    st.sampled_from("<>"),
    st.randoms(),
)
def test_the_kernels_generated_code_has_a_name_only_while_it_lives(tmp_path_factory, places, predates, order, random):
    """Programs take turns at overlapping addresses. The first may be older than the recording, and the last stays."""
    folder, writer, expected = tmp_path_factory.mktemp("bpf"), PerfWriter(order), {}
    lives = [
        (range(BPF + 64 * start, BPF + 64 * (start + size)), f"prog_{n}") for n, (start, size) in enumerate(places)
    ]
    for number, (code, name) in enumerate(lives):
        if number or not predates or len(lives) == 1:
            writer.ksymbol(code.start, len(code), name, 100 * number + 20, is_bpf=bool(number % 2))
        if number < len(lives) - 1:
            writer.ksymbol(code.start, len(code), name, 100 * number + 80, is_freed=True, is_bpf=bool(number % 2))
        for slot in range(6):
            address, was_there = BPF + 64 * slot + 8, not number and predates and len(lives) > 1
            for time, is_alive in [(100 * number + 10 + slot, was_there), (100 * number + 50 + slot, True)]:
                writer.sample(7, [address], time, KERNEL)
                expected[time] = name if is_alive and address in code else None
    random.shuffle(writer.records)
    code, name = lives[-1]
    (folder / "kallsyms").write_text(f"{code.start:x} t {name}\t[bpf]\n{BPF + 4096:x} t later\t[bpf]\n")
    names = load(writer.write(folder), Library(), folder / "kallsyms")
    frames = {
        int(t): names.stack(s)[0] for t, s in zip(names.trace.samples.time, names.trace.samples.stack, strict=True)
    }
    assert {time: frame.function for time, frame in frames.items()} == expected
    assert all(frame.is_kernel for frame in frames.values())


@pytest.mark.parametrize("path", ["//anon", "/anon_hugepage (deleted)"])
def test_anonymous_memory_is_a_programs_code_but_may_have_outlived_a_library(tmp_path, stored, path):
    program = binaries.compiled(tmp_path)
    address, writer = binaries.symbols(program)["middle"].start, PerfWriter()
    writer.comm(7, "t", 1, is_exec=True)
    for number, (start, name) in enumerate([(BASE, "/bin/t"), (GENERATED, "/lib/libt.so")]):
        writer.mmap(7, start, 0x1000, 0, name, binaries.build_id(program), 2 + number)
    writer.fork(8, 7, 4)
    for start in (BASE, GENERATED):
        writer.mmap(8, start, 0x1000, 0, path, time=5)
        writer.sample(8, [start + address], 6)
    stacks = folded(writer.write(tmp_path), "--store", stored(program))
    assert stacks == {"t;middle": 1, f"t;[anonymous]+{address:#x}": 1}
    assert "anonymous memory replaced a part of libt.so" in stacks.messages


@pytest.mark.parametrize("is_listed", [False, True])
def test_the_perf_map_names_a_memfd_only_where_it_lists_code_in_it(recorded, tmp_path, is_listed):
    trace = load(recorded / "memfd-and-map.oetrace", Library()).trace
    (start,) = (c.start for codes in trace.loaded.values() for c in codes if "memfd" in trace.mappings[c.mapping].path)
    listing = f"{start if is_listed else start + 0x1000:x} 1000 compiled\n"
    with zipfile.ZipFile(recorded / "memfd-and-map.oetrace") as source, zipfile.ZipFile(tmp_path / "x", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, listing if name.endswith(".map") else source.read(name))
    stacks = folded(tmp_path / "x", "--store", recorded / "store")
    assert stacks.through("compiled" if is_listed else "mix_channels") > 0.9 * stacks.total()


CALLS = {
    X86_64: (
        ["call *%rax", "call *%r11", "call *(%rdi)", "call *8(%rsp)", "call *512(%rbx,%rcx,8)", "call *16(%rip)"],
        ["call main", "jmp *%rax", "mov $1, %eax"],
    ),
    AARCH64: (["blr x3", ".inst 0xd63f087f"], ["bl main", "br x3", "ret"]),
}


@pytest.mark.parametrize("triplet", CALLS)
def test_indirect_calls_are_told_from_other_instructions(tmp_path, stored, triplet):
    indirect, others = CALLS[triplet]
    lines = [
        f".rept 8; nop; .endr; {text}; after_{n}: nop; .size after_{n}, 1" for n, text in enumerate(indirect + others)
    ]
    source = "\n".join([".globl main", "main:", *lines, '.section .note.GNU-stack, "", @progbits\n'])
    program = binaries.compiled(tmp_path, "", triplet, source, suffix=".s")
    binary, symbols = Library([stored(program)]).find(binaries.build_id(program)), binaries.symbols(program)
    found = [follows_indirect_call(binary, symbols[f"after_{n}"].start) for n in range(len(lines))]
    assert found == [True] * len(indirect) + [False] * len(others)


RUNNER = """.globl main
main: .cfi_startproc; .cfi_undefined x30; bl run_script
in_main: ret; .cfi_endproc; .size main, .-main
run_script: .cfi_startproc; stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24
    mov x29, sp; blr x0
in_run_script: ret; .cfi_endproc; .size run_script, .-run_script
"""


@pytest.mark.parametrize(
    ("frame_pointer", "callers"),
    [(STACK, "main;run_script;[anonymous]+0x103;"), (STACK + 64, ""), (STACK + 4096, ""), (8, "")],
    ids=["its own", "its caller's", "beyond the dump", "a number"],
)
def test_a_frame_pointer_is_followed_only_if_it_is_the_generated_codes_own(tmp_path, stored, frame_pointer, callers):
    program = binaries.compiled(tmp_path, "", source=RUNNER, suffix=".s")
    symbols = binaries.symbols(program)
    in_main, in_run_script = (BASE + symbols[name].stop - 4 for name in ("main", "run_script"))
    # Two generated functions. The record of the outer one is at the bottom of a frame of 48 bytes.
    words = [STACK + 16, GENERATED + 0x104, STACK + 64, in_run_script, 0, 0, 0, 0, 0, in_main, 0, 0]
    writer = PerfWriter(register_mask=(1 << 33) - 1)
    writer.mmap(7, BASE, 0x1000, 0, "/t", binaries.build_id(program))
    writer.mmap(7, GENERATED, 0x1000, 0, "//anon")
    registers = [0] * 29 + [frame_pointer, 0, STACK, GENERATED + 8]
    writer.sample(7, registers[-1:], registers=registers, stack=struct.pack("<12Q", *words))
    stacks = folded(writer.write(tmp_path), "--store", stored(program))
    assert stacks == {f":7;{callers}[anonymous]+0x8": 1}
    assert ("record with --unwind fp" in stacks.messages) == (not callers)
    assert "add its debug file to" not in stacks.messages
