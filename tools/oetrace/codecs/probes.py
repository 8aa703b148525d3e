"""Probes on functions: the host works out where they go, the recorder places them, and the recording lists them."""

from dataclasses import dataclass, field
from typing import NamedTuple

SIGNED, UNSIGNED, POINTER, TEXT = "signed", "unsigned", "pointer", "text"
# Its breakpoint is an ARM instruction, which would crash such a program.
THUMB_ADVICE = 'is Thumb code, which Linux cannot probe: build its recipe with ARM_INSTRUCTION_SET = "arm"'


@dataclass
class Argument:
    name: str
    form: str  # One of those above.
    size: int
    registers: list[int] = field(default_factory=list)  # By DWARF's numbers. Of two, the first has the low half.
    stack_offset: int | None = None  # From the stack pointer at entry, where it is in no register.
    constant: int | None = None  # Where the compiler made a variant of the function for one value.

    def field_names(self, number: int) -> list[str]:
        """In the probe's event, if it is the argument with that number. Its own name might mean something there."""
        if self.constant is not None:
            return []
        return [f"arg{number}", f"arg{number}_high"][: max(1, len(self.registers))]


@dataclass
class Probe:
    """The one with the number N in a recording has the events enter_N and return_N."""

    function: str
    machine: int  # As ELF numbers them.
    path: str = ""  # On the device. Empty for the kernel.
    offset: int = 0  # In that file.
    symbol: str = ""  # In the kernel.
    arguments: list[Argument] = field(default_factory=list)
    has_return: bool = True


class Candidates(NamedTuple):
    """Where on a device a function may be."""

    build_ids: dict[str, str]  # By path, in the order in which to look.
    kernel_build_id: str | None
    kallsyms: bytes  # Empty if the kernel is not to be looked at.
    machine: int


class Placement(NamedTuple):
    probes: list[Probe]
    warnings: list[str]  # What they will miss.
