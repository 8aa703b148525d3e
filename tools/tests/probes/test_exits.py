"""Where calls end, in code that we did not write, against objdump."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oetrace import arch
from oetrace.binaries.elf import SHT_DYNSYM, ElfFile
from oetrace.binaries.elf_symbols import defined_symbols
from oetrace.codecs.probes import RETURN, Probe
from oetrace.probes.allocator import with_results
from oetrace.probes.exits import Definitions, Place, exits_of
from oetrace.probes.instructions import UncertainError, instructions_in
from oetrace.probes.stores import word_stores
from oetrace.symbolize.binary import Binary
from support.binaries import AARCH64, ARM, RISCV64, X86_64, compiled, run


def binary_at(path):
    return Binary("00", path, path, "none")


def exits_in(binary, address):
    return exits_of(Place("file", binary, address), lambda _: Definitions([], False))


def library(triplet, name):
    return Path(run(f"{triplet}-g++", f"-print-file-name={name}").strip())


@pytest.mark.parametrize("triplet", [AARCH64, RISCV64, X86_64])
@pytest.mark.slow
def test_every_return_of_the_cxx_library_and_no_probe_inside_an_instruction(triplet):
    binary = binary_at(path := library(triplet, "libstdc++.so.6"))
    listing = re.findall(r"(?m)^ +([0-9a-f]+):\t(.*)$", run(f"{triplet}-objdump", "-d", "--no-show-raw-insn", path))
    texts = {binary.offset_of(int(address, 16)): text.strip() for address, text in listing}
    functions = [function for function in binary.symbols.functions if "plt" not in function.name][::8]
    for function in functions:
        exits, start = exits_in(binary, function.start), binary.offset_of(function.start)
        theirs = {at for at in range(start, start + function.end - function.start) if texts.get(at) == "ret"}
        returns = {place.offset for place in exits if place.kind == RETURN}
        assert theirs <= returns, function
        assert {texts[offset] for offset in returns} <= {"ret"}, function
        assert {place.offset for place in exits} <= texts.keys()
    assert len(functions) > 400


@pytest.mark.parametrize(
    ("triplet", "code", "cause"),
    [
        (X86_64, "jmp 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret", "cannot be followed"),
        (X86_64, "ret; .byte 0x06", "is not known"),
        (ARM, "ldm sp, {fp, sp, pc}", "cannot be followed"),
        (AARCH64, ".arch armv8.3-a; cbz x0, 1f; mov x0, 1; 1: retaa", "Linux cannot probe its 'retaa'"),
        (AARCH64, "nop; ldxr x1, [x0]; cbz x1, odd; stxr w2, x1, [x0]; ret", "inside an atomic sequence"),
    ],
)
def test_code_whose_exits_are_not_certain_is_refused(tmp_path, triplet, code, cause):
    mode = ".arm; " if triplet == ARM else ""
    source = f'asm(".text; {mode}.type odd, %function; odd: {code}; .size odd, . - odd");\nint main(void) {{}}'
    binary = binary_at(compiled(tmp_path, "-marm" if triplet == ARM else "", triplet, source))
    with pytest.raises(UncertainError, match=cause):
        exits_in(binary, binary.address_of("odd"))


@pytest.mark.parametrize("strips_mapping_symbols", [False, True])
def test_a_constant_that_looks_like_a_return_gets_no_probe(tmp_path, strips_mapping_symbols):
    code = "ldr r0, 1f; bx lr; 1: .word 0xe12fff1e"
    path = compiled(
        tmp_path, "-marm", ARM, f'asm(".text; .type f, %function; f: {code}; .size f, . - f");int main() {{}}'
    )
    if strips_mapping_symbols:
        run("llvm-objcopy", "--wildcard", "--strip-symbol=$*", path)
    binary = binary_at(path)
    start = binary.address_of("f")
    assert [place.offset for place in exits_in(binary, start)] == [binary.offset_of(start + 4)]


def test_a_mark_in_a_debug_section_hides_no_code(tmp_path):
    """clang has such marks, whose offsets may be those of any instruction."""
    start = binary_at(path := compiled(tmp_path)).address_of("middle")
    run("llvm-objcopy", f"--add-symbol=$d.7=.debug_info:{start + 4},local", path)
    assert [place.kind for place in exits_in(binary_at(path), start)] == [RETURN]


@pytest.mark.parametrize("triplet", [AARCH64, RISCV64, X86_64])
def test_where_posix_memalign_stores_its_result(triplet):
    binary = binary_at(library(triplet, "libc.so.6"))
    (function,) = [function for function in binary.symbols.functions if function.name == "posix_memalign"]
    assert len(word_stores(binary.machine, binary.code(function.start, function.end - function.start), 0)) == 1


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(list(arch.BY_MACHINE)), st.binary(max_size=64))
def test_any_bytes_are_split_without_overlap_or_refused(machine, code):
    try:
        instructions = instructions_in(machine, code, 0x1000)
    except UncertainError:
        assert machine == arch.X86_64.machine
        return
    covered = [address for each in instructions for address in range(each.address, each.address + each.size)]
    assert covered == sorted(set(covered))


def entries_of(path, *names):
    binary = binary_at(path)
    with ElfFile.open(path) as elf:
        addresses = {name: address for name, _, address, _ in defined_symbols(elf, SHT_DYNSYM)}
    return [Probe(name, binary.machine, "library", binary.offset_of(addresses[name])) for name in names]


# RISC-V's has the unwind tables that this needs only from Debian 13 on, so a guest tests that.
@pytest.mark.parametrize("triplet", [AARCH64, X86_64])
def test_glibcs_allocator_needs_no_return_probe(triplet):
    path = library(triplet, "libc.so.6")
    names = ("malloc", "calloc", "realloc", "memalign", "posix_memalign", "valloc", "pvalloc")
    entries = entries_of(path, *names)
    probes = with_results(path.read_bytes(), entries)
    assert [(probe.has_return, bool(probe.exits)) for probe in probes] == [(False, True)] * len(names)
    assert [probe.function for probe in probes if probe.stores] == ["posix_memalign"]


def test_an_allocator_that_ends_in_a_hook_keeps_its_return_probe(tmp_path):
    source = "void *(*hook)(unsigned long);\nvoid *malloc(unsigned long size) { return hook(size); }"
    run("gcc", "-O2", "-shared", "-fPIC", "-o", tmp_path / "lib", "-x", "c", "-", input=source)
    entries = entries_of(tmp_path / "lib", "malloc")
    assert with_results((tmp_path / "lib").read_bytes(), entries) == entries
