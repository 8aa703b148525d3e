"""Define probes in tracefs for perf to record. Only numbers and our own names go into their syntax."""

from collections.abc import Iterator
from shlex import join
from typing import NamedTuple

from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import EM_AARCH64, EM_ARM, EM_RISCV, EM_X86_64
from oetrace.codecs.probes import POINTER, SIGNED, TEXT, Argument, Probe
from oetrace.record.engines.base import Aide, Fault, Job, add_kernel_group
from oetrace.record.probe import Device
from oetrace.record.request import Request

# The kernel's names of registers, in the order of DWARF's numbers.
_REGISTERS = {
    EM_AARCH64: " ".join(f"x{number}" for number in range(31)),
    EM_ARM: "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr",
    EM_RISCV: "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6",
    EM_X86_64: "ax dx cx bx si di bp sp r8 r9 r10 r11 r12 r13 r14 r15",
}
FIRST_ARGUMENTS = {EM_AARCH64: (0, 1), EM_ARM: (0, 1), EM_RISCV: (10, 11), EM_X86_64: (5, 4)}
_MACHINES = {"aarch64": EM_AARCH64, "arm": EM_ARM, "riscv64": EM_RISCV, "x86_64": EM_X86_64}


class Definition(NamedTuple):
    event: str  # GROUP/NAME.
    is_return: bool
    place: str  # A symbol of the kernel, or the offset in `path`.
    fetches: list[str]
    has_stack: bool
    path: str = ""


def machine_of(device: Device) -> int | None:
    return next((number for name, number in _MACHINES.items() if device.facts.machine.startswith(name)), None)


def register(machine: int, number: int) -> str:
    return "%" + _REGISTERS[machine].split()[number]


def group_of(job: Job) -> str:
    return job.folder.rpartition("/")[2].replace("-", "_")


def faults(request: Request, device: Device) -> Iterator[Fault]:
    if not (request.preset.has_probes and device.tracefs):
        return
    if machine_of(device) is None:
        yield Fault(f"oetrace does not know the registers of {device.facts.machine}", "use another preset")
    if not device.has_uprobes:
        is_fatal = request.preset.watches_heap or not device.has_kprobes
        yield Fault("the kernel lacks CONFIG_UPROBE_EVENTS", add_kernel_group("probes"), is_fatal)


def _fetches(probe: Probe, number: int, argument: Argument) -> Iterator[str]:
    places = [register(probe.machine, its_number) for its_number in argument.registers]
    if argument.stack_offset is not None:
        places = [f"+{argument.stack_offset}($stack)"]
    letter = {SIGNED: "s", POINTER: "x"}.get(argument.form, "u")
    for name, place in zip(argument.field_names(number), places, strict=True):
        if argument.form == TEXT:
            yield f"{name}=+0({place}):string"
        else:
            yield f"{name}={place}:{'u32' if len(places) > 1 else f'{letter}{8 * argument.size}'}"


def events(job: Job) -> list[Definition]:
    """For the probes in the device's facts."""
    definitions, device = [], job.device
    for number, probe in enumerate(device.facts.probes):
        if not (device.has_uprobes if probe.path else device.has_kprobes):
            option = "UPROBE_EVENTS" if probe.path else "KPROBE_EVENTS"
            raise OetraceError(f"the kernel of {device.name} lacks CONFIG_{option}: {add_kernel_group('probes')}")
        if probe.machine != machine_of(device):
            raise OetraceError(f"the kernel of {device.name} cannot probe {probe.path}, which is for another processor")
        place = f"{probe.offset:#x}" if probe.path else probe.symbol
        fetches = [fetch for entry in enumerate(probe.arguments) for fetch in _fetches(probe, *entry)]
        # A free has no return to wait for, and its caller does not matter.
        definitions.append(
            Definition(f"{group_of(job)}/enter_{number}", False, place, fetches, probe.has_return, probe.path)
        )
        if probe.has_return:
            result = ["result=$retval"] if job.request.preset.watches_heap else []
            definitions.append(Definition(f"{group_of(job)}/return_{number}", True, place, result, False, probe.path))
    return definitions


def aides(definitions: list[Definition]) -> list[Aide]:
    commands = [
        join(["add_probe", "r" if entry.is_return else "p", entry.event, entry.path, entry.place, *entry.fetches])
        for entry in definitions
    ]
    return [Aide("probes", {"probe_commands": " && ".join(commands)})] if definitions else []
