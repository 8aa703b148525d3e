"""Unwind 32-bit ARM code that has no table, as C has none by default, by following it to where it returns.

That needs no symbol for the function's start. Every way that returns has to give the same frame.
"""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from oetrace.unwind.arm_instructions import Decoder, Instruction
from oetrace.unwind.rules import Kind, Row, Rule

_SP, _LR, _PC = 13, 14, 15
_KEPT_BY_CALLS = range(4, 12)
_LOST_IN_CALLS = (0, 1, 2, 3, 12, _LR)
_MAX_INSTRUCTIONS = 4000
_ENOUGH_RETURNS = 4


class _Value(NamedTuple):
    """What a register held at the start plus an offset, or the word in memory there."""

    register: int
    offset: int = 0
    is_loaded: bool = False


def _plus(value: _Value | None, offset: int) -> _Value | None:
    if value is None or (value.is_loaded and offset):
        return None
    return value._replace(offset=value.offset + offset)


@dataclass
class _Path:
    address: int
    registers: dict[int, _Value | None]
    stored: dict[_Value, _Value | None] = field(default_factory=dict)
    conditions_ahead: tuple[int, ...] = ()
    condition_met: int | None = None  # What this path takes for true, during a run of conditional instructions.

    def fork(self) -> "_Path":
        return replace(self, registers=dict(self.registers), stored=dict(self.stored))


class Epilogues:
    def __init__(self, code: bytes, start: int) -> None:
        self._decoders = [Decoder(code, start, is_thumb=True), Decoder(code, start, is_thumb=False)]

    def follows_call(self, address: int) -> bool:
        return any(decoder.follows_call(address) for decoder in self._decoders)

    def row_at(self, address: int, *, is_return_address: bool) -> Row | None:
        """A stripped file does not say which code is Thumb, so both readings are tried."""
        rows = []
        for decoder in self._decoders:
            start = _Path(address, {register: _Value(register) for register in range(_PC)})
            if is_return_address:
                if not (decoder.follows_call(address) and decoder.is_code(address)):
                    continue
                start.registers.update(dict.fromkeys(_LOST_IN_CALLS))
            rows += _returns(decoder, start)
        return _agreed(rows)


def _agreed(rows: list[Row]) -> Row | None:
    if not rows:
        return None
    first = rows[0]
    if len({(row.cfa_register, row.cfa_offset, row.slot(_LR)) for row in rows}) > 1:
        return None
    # One way may restore a register that another has no need to. It was saved all the same.
    return first._replace(rules={register: rule for row in reversed(rows) for register, rule in row.rules.items()})


def _returns(decoder: Decoder, start: _Path) -> list[Row]:
    rows: list[Row] = []
    paths = deque([start])
    seen: set[tuple[int, int | None]] = set()
    while paths and len(seen) < _MAX_INSTRUCTIONS and len(rows) < _ENOUGH_RETURNS:
        path = paths.popleft()
        instruction, state = decoder.at(path.address), (path.address, path.condition_met)
        if instruction is None or state in seen:
            continue
        seen.add(state)

        condition = path.conditions_ahead[0] if path.conditions_ahead else instruction.condition
        path.conditions_ahead = instruction.conditions_ahead or path.conditions_ahead[1:]
        path.address += instruction.size
        if condition is None:
            path.condition_met = None
        elif path.condition_met == condition ^ 1:
            paths.append(path)
            continue
        elif path.condition_met != condition:
            paths.append(replace(path.fork(), condition_met=condition ^ 1))
            path.condition_met = condition

        if instruction.name in ("bl", "blx") and not decoder.is_code(path.address):
            continue
        if instruction.name in ("cbz", "cbnz"):
            paths.append(path.fork())
        if _execute(instruction, path):
            paths.append(path)
        elif row := _row_on_leaving(path):
            rows.append(row)
    return rows


def _execute(instruction: Instruction, path: _Path) -> bool:
    """Whether it is known where the path goes on."""
    registers, name = path.registers, instruction.name
    if name in ("b", "cbz", "cbnz") and instruction.constant is not None:
        path.address = instruction.constant
        return True
    if name in ("bl", "blx"):
        registers.update(dict.fromkeys(_LOST_IN_CALLS))
        return True
    if name == "push" and _LR in instruction.operands and registers[_LR] is None:
        return False  # A call never returned, and this is the next function.
    if name == "bx":
        registers[_PC] = registers.get(instruction.operands[0])
    elif name in ("tbb", "tbh", "udf", "bkpt", "trap"):
        return False
    elif instruction.access:
        _access_memory(instruction, path)
    else:
        result = _arithmetic(instruction, registers)
        registers.update(dict.fromkeys(instruction.written))
        if result:
            registers[instruction.operands[0]] = result
    return _PC not in registers


def _arithmetic(instruction: Instruction, registers: dict[int, _Value | None]) -> _Value | None:
    """Only a move, or the adding of a constant, gives a value that is known."""
    name, operands, constant = instruction.name, instruction.operands, instruction.constant
    if instruction.is_shifted:
        return None
    if name in ("mov", "movs") and len(operands) == 2:
        return registers.get(operands[1])
    if name in ("add", "adds", "addw") and constant is not None:
        return _plus(registers.get(operands[-1]), constant)
    if name in ("sub", "subs", "subw") and constant is not None:
        return _plus(registers.get(operands[-1]), -constant)
    return None


def _access_memory(instruction: Instruction, path: _Path) -> None:
    assert instruction.access
    base, offset, step = instruction.access
    start = path.registers.get(base)
    if start and start.is_loaded:
        start = None
    moved = instruction.operands[1:] if instruction.name == "ldm" else instruction.operands
    for number, register in enumerate(moved):
        place = _plus(start, offset + 4 * number)
        if instruction.name in ("push", "str", "strd"):
            if place:
                path.stored[place] = path.registers.get(register)
        else:
            path.registers[register] = path.stored.get(place, place._replace(is_loaded=True)) if place else None
    if step:
        path.registers[base] = _plus(start, step)


def _row_on_leaving(path: _Path) -> Row | None:
    """For a return, or for a jump to another function once the frame is gone."""
    registers, frame_end = path.registers, path.registers[_SP]
    if _PC not in registers or frame_end is None or frame_end.is_loaded:
        return None

    def popped_from(value: _Value | None) -> int | None:
        if value and value.is_loaded and value.register == frame_end.register and value.offset < frame_end.offset:
            return value.offset - frame_end.offset
        return None

    rules = {}
    if slot := popped_from(registers[_PC]) or popped_from(registers[_LR]):
        rules[_LR] = Rule(Kind.AT_OFFSET, slot)
    elif registers[_PC] != _Value(_LR):
        return None
    for register in _KEPT_BY_CALLS:
        if slot := popped_from(registers[register]):
            rules[register] = Rule(Kind.AT_OFFSET, slot)
        elif registers[register] != _Value(register):
            return None  # No function returns so, which shows that the path has strayed into data or another one.
    return Row(frame_end.register, frame_end.offset, rules, _LR)
