"""The kernel under KASLR, and its modules, with small stand-ins that are linked as they are."""

import gzip
import json
import lzma
import re

import pytest

from oetrace import api
from oetrace.base import compression
from oetrace.binaries.elf import ElfFile
from oetrace.codecs import recording
from oetrace.store.manifest import Kernel, Manifest, Vdso
from oetrace.store.writer import StoreWriter
from support import binaries
from support.binaries import AARCH64, TRIPLETS, compiled, run
from support.commands import folded, oetrace, refusal
from support.perf_writer import KERNEL, PerfWriter

LINKED, SLIDE, MODULE_START = 0xFFFF800080000000, 0x1234560000, 0xFFFF800000010000
LAYOUT = "_text = .; _stext = .; .text : { *(.text*) } _etext = .; .notes : { *(.note.gnu.build-id) }"
LINKER_SCRIPT = f"SECTIONS {{ . = {LINKED:#x}; {LAYOUT} }}"
MODULE = """#include "t.h"
__attribute__((section(".init.text"))) int starting(volatile int *p) { return *p * 5 + p[1]; }
__attribute__((section(".exit.text"))) int ending(volatile int *p) { return *p * 7 + p[2]; }
int running(volatile int *p) { return twice(p) + 1; }
"""


@pytest.fixture
def vmlinux(tmp_path):
    source = binaries.PROGRAM.replace("puts(argv[0]); putchar(argc);", "")
    (tmp_path / "link").write_text(LINKER_SCRIPT)
    return compiled(tmp_path, "-g -nostdlib -static -no-pie -Wl,-T,link,-e,main", source=source, name="vmlinux")


def kernel_recording(vmlinux, anchor=LINKED + SLIDE):
    symbols, writer = binaries.symbols(vmlinux), PerfWriter()
    size = symbols["_etext"].start - LINKED if anchor else 0
    writer.mmap(-1, anchor, size, anchor, "[kernel.kallsyms]_text", binaries.build_id(vmlinux), mode=KERNEL)
    writer.sample(0, [symbols["leaf"].start + SLIDE, symbols["middle"].stop + SLIDE], mode=KERNEL)
    return writer


def kallsyms(vmlinux, move):
    path = vmlinux.with_name("kallsyms")
    path.write_text("".join(f"{move(a.start):016x} T {name}\n" for name, a in binaries.symbols(vmlinux).items()))
    return path


def test_from_vmlinux_under_kaslr(vmlinux, stored, tmp_path):
    assert folded(kernel_recording(vmlinux).write(tmp_path), "--store", stored(vmlinux)) == {
        "swapper;middle;leaf;twice": 1
    }


def test_a_return_address_that_was_set_by_hand(tmp_path, stored):
    """Both addresses are the end of one function and the start of the next. Only the first follows a call."""
    bodies = {"leaf": "nop", "dying": "bl leaf", "unrelated": "ret", "ret_fast_syscall": "nop"}
    source = "".join(f".type {name}, %function; {name}: {body}; .size {name}, 4\n" for name, body in bodies.items())
    (tmp_path / "link").write_text(LINKER_SCRIPT)
    flags = "-g -nostdlib -static -no-pie -Wl,-T,link,-e,0"
    vmlinux = compiled(tmp_path, flags, source=source, suffix=".S", name="vmlinux")
    writer = PerfWriter()
    writer.mmap(-1, LINKED, 16, LINKED, "[kernel.kallsyms]_text", binaries.build_id(vmlinux), mode=KERNEL)
    writer.sample(0, [LINKED, LINKED + 8, LINKED + 12], mode=KERNEL)
    path, store = writer.write(tmp_path), stored(vmlinux)
    for names in (["--store", store], ["--kallsyms", kallsyms(vmlinux, lambda address: address)]):
        assert folded(path, *names) == {"swapper;ret_fast_syscall;dying;leaf": 1}
    (stack,) = json.loads(oetrace("report", path, "--store", store, "--format", "json").stdout)["stacks"]
    assert [frame["line"] for frame in stack["frames"]] == [4, 2, 1]


def test_from_kallsyms(vmlinux, tmp_path):
    table = kallsyms(vmlinux, lambda address: address + SLIDE)
    path = kernel_recording(vmlinux).write(tmp_path)
    for encoding, newline in [("utf-8", "\n"), ("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]:
        (tmp_path / "saved").write_text(table.read_text(), encoding, newline=newline)
        assert folded(path, "--kallsyms", tmp_path / "saved") == {"swapper;middle;leaf": 1}
    assert "not a copy of /proc/kallsyms" in refusal("report", path, "--kallsyms", vmlinux.with_suffix(".c"))


@pytest.mark.parametrize("message", ["[   12.345678] eth0: link up\r\n", "eth0: link up\r\n", "OK\n"])
def test_a_console_line_anywhere_in_kallsyms_renames_nothing(vmlinux, tmp_path, message):
    text, path = (
        kallsyms(vmlinux, lambda address: address + SLIDE).read_text(),
        kernel_recording(vmlinux).write(tmp_path),
    )
    name_end = text.index(" leaf\n") + len(" leaf")
    for position in range(text.rindex("\n", 0, name_end) + 1, name_end + (" " in message)):
        (tmp_path / "saved").write_text(text[:position] + message + text[position:], newline="")
        trace = api.load_trace(path, kallsyms=tmp_path / "saved")
        caller, leaf = (frame.function for frame in trace.stacks()[0].frames)
        if message.startswith("["):
            assert (caller, leaf, trace.warnings) == ("middle", "leaf", [])
        else:
            assert caller in ("middle", None), position
            assert leaf in ("leaf", None), position
            assert "lines of kallsyms are damaged" in trace.warnings[0]


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        (lambda address: 0, "only zeros"),
        (lambda address: address + SLIDE - 16, "another boot"),
        (lambda address: SLIDE + LINKED + (address - LINKED) * 3 // 2 + (address > LINKED), "another kernel"),
    ],
)
def test_an_unfit_kallsyms_names_nothing(vmlinux, tmp_path, move, reason):
    stacks = folded(kernel_recording(vmlinux).write(tmp_path), "--kallsyms", kallsyms(vmlinux, move))
    assert re.fullmatch(r"swapper(;\[kernel\]\+0x\w+){2}", *stacks)
    assert reason in stacks.messages


def test_a_hidden_kernel_address_is_not_guessed(vmlinux, stored, tmp_path):
    stacks = folded(kernel_recording(vmlinux, anchor=0).write(tmp_path), "--store", stored(vmlinux))
    assert stacks.through("leaf") == 0
    assert "kptr_restrict" in stacks.messages


def test_another_build_of_the_kernel_names_nothing(vmlinux, stored, tmp_path):
    path = kernel_recording(vmlinux).write(tmp_path)
    stacks = folded(path, "--store", stored(compiled(tmp_path / "other")))
    assert stacks.through("leaf") == 0
    assert f"no store has Build ID {binaries.build_id(vmlinux)}" in stacks.messages


def test_the_vdso_comes_through_the_kernels_manifest(vmlinux, stored, tmp_path):
    vdsos = {bits: compiled(tmp_path / f"{bits}", f"-g -Dmiddle=clock{bits}") for bits in (32, 64)}
    store = stored(vmlinux, *vdsos.values())
    entries = [Vdso("vdso.so", binaries.build_id(path), bits, 0) for bits, path in vdsos.items()]
    StoreWriter(store).add_manifest(
        Manifest("image", kernel=Kernel(binaries.build_id(vmlinux), "dwarf", vdsos=entries))
    )
    writer = kernel_recording(vmlinux)
    for bits, start in [(32, 0xF7000000), (64, 0xFFFF00000000)]:
        writer.mmap(bits, start, 0x1000, 0, "[vdso]")
        writer.sample(bits, [start + binaries.symbols(vdsos[bits])[f"clock{bits}"].start])
    assert {":32;clock32", ":64;clock64"} <= set(folded(writer.write(tmp_path), "--store", store))


def module_for(folder, triplet=AARCH64, flags=""):
    run(f"{triplet}-ld", "-r", "--build-id", "-o", folder / "m.ko", compiled(folder, f"-g -c {flags}", triplet, MODULE))
    return folder / "m.ko"


def module_recording(module, *addresses):
    writer = PerfWriter()
    writer.mmap(-1, MODULE_START, 0x4000, 0, "/lib/modules/6/m.ko.xz", binaries.build_id(module), mode=KERNEL)
    for address in addresses:
        writer.sample(0, [address], mode=KERNEL)
    return writer.write(module.parent)


@pytest.mark.parametrize(("triplet", "flags"), [*((t, "") for t in TRIPLETS), (AARCH64, "-gz"), (AARCH64, "-gdwarf-4")])
def test_a_module_whose_sections_all_start_at_zero(tmp_path, stored, triplet, flags):
    module = module_for(tmp_path, triplet, flags)
    sections = {".text": MODULE_START, ".exit.text": MODULE_START + 0x1000, ".init.text": MODULE_START + 0x2000}
    facts = recording.Facts("cpu", "perf", [], module_sections={"m": sections})
    with (tmp_path / "r.oetrace").open("wb") as file:
        recording.write(file, facts, b"", {"perf.data": module_recording(module, *sections.values())})
    report = json.loads(oetrace("report", tmp_path / "r.oetrace", "--store", stored(module), "--format", "json").stdout)
    found = [[(frame["function"], frame["line"]) for frame in stack["frames"]] for stack in report["stacks"]]
    assert sorted(found) == [[("ending", 3)], [("running", 4), ("twice", 3)], [("starting", 2)]]


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("xz", lzma), ("zst", compression.zstd_module())])
def test_a_compressed_module_in_plain_perf_data(tmp_path, stored, suffix, packer):
    module = module_for(tmp_path)
    (tmp_path / f"m.ko.{suffix}").write_bytes(packer.compress(module.read_bytes()))
    with ElfFile.open(module) as elf:
        after_text = MODULE_START + elf.section(".text").size + 0x40
    store, path = stored(tmp_path / f"m.ko.{suffix}"), module_recording(module, MODULE_START, after_text)
    # Without kallsyms, only the first section's place is certain.
    assert folded(path, "--store", store) == {
        "swapper;running;twice": 1,
        f"swapper;[m]+{after_text - MODULE_START:#x}": 1,
    }
    (tmp_path / "kallsyms").write_text(f"{MODULE_START:x} t running\t[m]\n{after_text:x} t ending\t[m]\n")
    named = folded(path, "--store", store, "--kallsyms", tmp_path / "kallsyms")
    assert named == {"swapper;running;twice": 1, "swapper;ending": 1}


def test_a_build_id_that_perf_repeats_for_a_second_module_names_nothing(tmp_path, stored):
    module, writer = module_for(tmp_path), PerfWriter()
    for start, name in [(MODULE_START, "m"), (MODULE_START + 0x4000, "other")]:
        writer.mmap(-1, start, 0x4000, 0, f"/lib/modules/6/{name}.ko", binaries.build_id(module), mode=KERNEL)
        writer.sample(0, [start], mode=KERNEL)
    stacks = folded(writer.write(tmp_path), "--store", stored(module))
    assert stacks == {"swapper;running;twice": 1, "swapper;[other]+0x0": 1}
