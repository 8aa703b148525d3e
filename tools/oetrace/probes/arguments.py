"""Turn a parameter's place in the DWARF into something that a probe can fetch, or say why there is none."""

import re

from oetrace import arch
from oetrace.codecs.probes import POINTER, SIGNED, TEXT, UNSIGNED, Argument
from oetrace.symbolize.adapter.functions import Parameter


class NoPlaceError(Exception):
    """Its text continues a sentence that starts with the parameter."""


def argument_for(parameter: Parameter, machine: int, word_bytes: int) -> Argument:
    if parameter.kind not in (SIGNED, UNSIGNED, POINTER, TEXT):
        raise NoPlaceError(f"is {parameter.kind}, which a probe cannot read")
    if parameter.size not in (1, 2, 4, 8):
        raise NoPlaceError(f"has {parameter.size} bytes, which a probe cannot read")
    if not parameter.location:
        raise NoPlaceError("has no place at the function's entry: the compiler has optimized it out")
    architecture = arch.BY_MACHINE.get(machine)
    argument = Argument(parameter.name, parameter.kind, parameter.size)
    operations = [name for name, _ in parameter.location]
    first_operand = next(iter(parameter.location[0][1]), 0)
    if operations == ["constant"]:
        argument.constant = first_operand
    elif operations == ["DW_OP_fbreg"] and parameter.counts_from_caller and first_operand >= 0:
        return_address_bytes = architecture.word_bytes if architecture and architecture.lr is None else 0
        argument.stack_offset = first_operand + return_address_bytes
    elif operations == ["DW_OP_fbreg"]:
        raise NoPlaceError("has a place only once the function has set up its frame, as with -O0: compile it with -Og")
    else:
        argument.registers = _registers(operations, architecture) if architecture else []
        if len(argument.registers) != -(-parameter.size // word_bytes):
            raise NoPlaceError("is computed by the debugger, and lies in no register at the function's entry")
    return argument


def _registers(operations: list[str], architecture: arch.Architecture) -> list[int]:
    """Empty unless it is in those for arguments alone. It gets to any other only after the function has begun."""
    found = [re.fullmatch(r"DW_OP_reg(\d+)", name) for name in operations if name != "DW_OP_piece"]
    numbers = [int(register[1]) if register else -1 for register in found]
    return numbers if all(number in architecture.registers.arguments for number in numbers) else []
