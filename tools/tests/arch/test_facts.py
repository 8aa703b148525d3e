"""Each architecture's facts, against its cross compiler, its kernel's headers and its C library."""

import re
from pathlib import Path

import pytest

from oetrace import arch
from oetrace.arch.facts import Flow
from oetrace.arch.others import OTHER_SYSTEM_CALLS
from oetrace.binaries.elf import ElfFile
from oetrace.binaries.relocate import linked_copy
from oetrace.model import kernel_numbers
from oetrace.probes.instructions import instructions_in
from oetrace.probes.stores import word_stores
from oetrace.symbolize.binary import Binary
from oetrace.symbolize.disassembly import decoder_for, instructions_of
from oetrace.symbolize.plt import stubs_in
from support.binaries import TRIPLETS, compiled, run, symbols

PROGRAM = """int puts(const char *), putchar(int);
long member(long *object) { return object[3]; }
void store(long *place, long value) { *place = value; }
void four(long a, long b, long c, long d) { __asm__ volatile("" :: "r"(a), "r"(b), "r"(c), "r"(d)); }
int main(int argc, char **argv) { puts(argv[0]); putchar(argc); return 0; }
"""
# What the headers call things: perf's prefix, then sp, pc and fp for perf, in a ucontext_t, and in a core's note.
NAMES = {
    "aarch64": ("ARM64", "SP PC X29", "sp pc regs[29]", "31 32 29"),
    "arm": ("ARM", "SP PC FP", "arm_sp arm_pc arm_fp", "13 15 11"),
    "riscv64": ("RISCV", "SP PC S0", "__gregs[REG_SP] __gregs[REG_PC] __gregs[REG_S0]", "REG_SP REG_PC REG_S0"),
    "x86_64": ("X86", "SP IP BP", "gregs[REG_RSP] gregs[REG_RIP] gregs[REG_RBP]", "RSP RIP RBP"),
}
# What lies before the ucontext_t in each kind of signal frame. x86-64 has its siginfo_t behind it.
BEFORE_THE_CONTEXT = {"aarch64": [128], "arm": [0, 128], "riscv64": [128], "x86_64": [0]}


@pytest.fixture(scope="module", params=arch.ARCHITECTURES, ids=lambda architecture: architecture.name)
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def triplet(architecture):
    return next(triplet for triplet in TRIPLETS if triplet.startswith(f"{architecture.name}-"))


@pytest.fixture(scope="module")
def program(architecture, triplet, tmp_path_factory):
    flags = "-g -marm" if architecture.has_thumb else "-g"
    return compiled(tmp_path_factory.mktemp("program"), flags, triplet, PROGRAM)


def code_of(program, function):
    place = symbols(program)[function]
    return Binary("00", program, program, "").code(place.start, len(place))


def compiler_agrees(triplet, headers, values):
    lines = ["#define _GNU_SOURCE", *(f"#include <{header}>" for header in ["stddef.h", *headers])]
    lines += [f'_Static_assert(({expression}) == {value}, "{expression}");' for expression, value in values]
    run(f"{triplet}-gcc", "-fsyntax-only", "-xc", "-", input="\n".join(lines))


def test_a_program_has_its_machine_and_its_stubs(architecture, triplet, program):
    with ElfFile.open(program) as elf:
        assert (arch.BY_MACHINE[elf.machine], elf.bits) == (architecture, architecture.bits)
        ours = {stub.name: stub.start for stub in stubs_in(elf)}
    listing = run(f"{triplet}-objdump", "-d", "-j.plt", program)
    theirs = re.findall(r"^(\w+) <(put\w+@plt)>:", listing, re.MULTILINE)
    assert len(theirs) == 2
    assert all(ours[name] == int(address, 16) for address, name in theirs)


def test_the_relocations_in_an_objects_dwarf_are_known(triplet, tmp_path):
    with ElfFile.open(compiled(tmp_path, "-g -c", triplet, PROGRAM)) as elf:
        (tmp_path / "linked").write_bytes(linked_copy(elf))
    assert 'DW_AT_name\t("member")' in run("llvm-dwarfdump", tmp_path / "linked")


def test_the_compiler_passes_arguments_in_those_registers(architecture, triplet, program):
    registers = architecture.registers
    listing = run(f"{triplet}-readelf", "--debug-dump=info", program)
    four = listing[listing.index(": four") :]
    assert list(map(int, re.findall(r"DW_OP_reg(\d+)", four)[:4])) == list(registers.arguments[:4])
    (store,) = word_stores(architecture.machine, code_of(program, "store"), 0)
    assert [store.place, store.value] == list(registers.arguments[:2])


def test_the_patterns_fit_the_compilers_code(architecture, program):
    *_, load, last = instructions_in(architecture.machine, code_of(program, "member"), 0)
    assert int(re.fullmatch(architecture.instructions.member_load, load.text)[1], 0) == 3 * architecture.word_bytes
    assert re.search(rf"\b{architecture.instructions.result}\b", load.text)
    assert last.flow == Flow.RETURN
    main = instructions_in(architecture.machine, code_of(program, "main"), 0)
    assert [each.flow for each in main].count(Flow.CALL) == 2


def test_thumb_code_is_decoded_as_such(tmp_path):
    program = compiled(tmp_path, "-g -mthumb", "arm-linux-gnueabihf", PROGRAM)
    binary = Binary("00", program, program, "")
    found = instructions_of(binary, binary.symbols.at(symbols(program)["member"].start))
    assert [(each.size, each.text) for each in found] == [(2, "ldr r0, [r0, #0xc]"), (2, "bx lr")]


def test_perf_and_cores_number_the_registers_as_the_headers_do(architecture, triplet):
    prefix, in_perf, _, in_core = NAMES[architecture.name]
    numbers = list(map(architecture.registers.perf_number, (architecture.sp, architecture.pc, architecture.fp)))
    values = [
        *zip((f"PERF_REG_{prefix}_{name}" for name in in_perf.split()), numbers, strict=True),
        *zip(in_core.split(), map(architecture.registers.in_core.index, numbers), strict=True),
    ]
    headers = ["asm/perf_regs.h", "sys/reg.h" if architecture is arch.X86_64 else "ucontext.h"]
    compiler_agrees(triplet, headers, values)


def test_signal_frames_are_laid_out_as_the_headers_say(architecture, triplet):
    fields, values = NAMES[architecture.name][2].split(), []
    for frame, before in zip(architecture.signals.frames, BEFORE_THE_CONTEXT[architecture.name], strict=True):
        values.append(("offsetof(ucontext_t, uc_sigmask)", frame.mask - before))
        for field, register in zip(fields, (architecture.sp, architecture.pc, architecture.fp), strict=True):
            values.append(
                (f"offsetof(ucontext_t, uc_mcontext.{field})", architecture.saved_at(frame, register) - before)
            )
    compiler_agrees(triplet, ["ucontext.h"], values)


def test_a_signal_handler_returns_to_a_call_of_sigreturn(architecture):
    for frame in architecture.signals.frames:
        load, call = decoder_for(architecture).disasm_lite(frame.return_codes[0], 0)
        number = int(load[3].split()[-1].lstrip("#"), 0)
        name = "sigreturn" if frame.info is None else "rt_sigreturn"
        assert kernel_numbers.system_call(architecture.name, False, number) == name
        assert call[2] in ("svc", "ecall", "syscall")


def test_system_calls_have_the_headers_numbers(architecture, triplet):
    numbers = {name: number for number, name in kernel_numbers.system_calls(architecture.name, False).items()}
    compiler_agrees(
        triplet, ["asm/unistd.h"], [(f"__NR_{name}", numbers[name]) for name in ("read", "futex", "openat")]
    )


@pytest.mark.parametrize(
    "uname", [*(each.name for each in arch.ARCHITECTURES), *sorted({*OTHER_SYSTEM_CALLS} - {"armv8"})]
)
def test_each_table_of_system_calls_exists(uname):
    assert all("read" in kernel_numbers.system_calls(uname, is_compat).values() for is_compat in (False, True))


@pytest.mark.parametrize(
    ("uname", "architecture_of_it", "tables"),
    [
        ("aarch64_be", arch.AARCH64, ("arm64", "arm")),
        ("arm64", arch.AARCH64, ("arm64", "arm")),
        ("armv7l", arch.ARM, ("arm", "arm")),
        ("armv8l", arch.ARM, ("", "")),
        ("i686", None, ("i386", "i386")),
        ("ppc64le", None, ("powerpc64", "powerpc")),
        ("mips", None, ("", "")),
        ("", None, ("", "")),
    ],
)
def test_the_longest_prefix_of_a_uname_holds(uname, architecture_of_it, tables):
    assert (arch.by_uname(uname), arch.system_calls_of(uname)) == (architecture_of_it, tables)


def test_a_process_may_differ_from_its_kernel():
    assert arch.of_process("aarch64", 32) is arch.ARM
    assert arch.of_process("x86_64", 32) is None
    assert arch.of_process("", 64, 0xFF0FFF) is arch.X86_64
    assert arch.of_process("armv8l", 64, (1 << 33) - 1 | 1 << 46) is arch.AARCH64


def test_the_devices_scripts_agree(architecture):
    sources = Path(arch.__file__).parents[1] / "record/sources"

    cases = re.findall(r"case \$machine in.*?esac", (sources / "probes.sh").read_text(), re.DOTALL)

    def output_of(case, ending):
        return run("sh", "-c", f"unmet() {{ echo unmet; }}; machine={architecture.name}\n{case}\n{ending}")

    registers = architecture.registers
    arguments = [f"%{registers.names[number]}" for number in registers.arguments[:3]]
    assert output_of(cases[0], 'echo "$@"').split() == arguments
    assert output_of(cases[1], "") == ""
