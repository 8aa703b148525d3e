"""Evaluate the DWARF expressions of unwind tables: in signal frames, PLTs and functions that realign the stack."""

import operator
from collections.abc import Callable

from oetrace.unwind.cursor import Cursor
from oetrace.unwind.rules import UnwindError

_MAX_OPERATIONS = 1000
_UNSIGNED: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, count: value << min(count, 64),
    0x25: operator.rshift,
    0x27: operator.xor,
}
_SIGNED: dict[int, Callable[[int, int], int]] = {
    0x1B: lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1),
    0x26: operator.rshift,
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}
_UNARY: dict[int, Callable[[int], int]] = {0x19: abs, 0x1F: operator.neg, 0x20: operator.invert}


def evaluate(
    cursor: Cursor, stack: list[int], register: Callable[[int], int], memory: Callable[[int, int], int]
) -> int:
    """`cursor` holds the expression alone. `memory` takes an address and a size."""
    try:
        for _ in range(_MAX_OPERATIONS):
            if cursor.position == len(cursor.data):
                return stack[-1]
            value = _operate(cursor, stack, register, memory)
            if value is not None:
                stack.append(value & ((1 << 8 * cursor.word_bytes) - 1))
    except (IndexError, ZeroDivisionError, ValueError):
        pass
    raise UnwindError


def _operate(
    cursor: Cursor, stack: list[int], register: Callable[[int], int], memory: Callable[[int, int], int]
) -> int | None:
    """Carry out one operation, and return what it pushes."""
    bits = 8 * cursor.word_bytes

    def signed() -> int:
        return stack[-1] - (stack.pop() >> (bits - 1) << bits)

    match opcode := cursor.byte():
        case _ if 0x30 <= opcode < 0x50:  # lit
            return opcode - 0x30
        case _ if 0x70 <= opcode < 0x90 or opcode == 0x92:  # breg, bregx
            return register(cursor.uleb() if opcode == 0x92 else opcode - 0x70) + cursor.sleb()
        case _ if 0x08 <= opcode < 0x10:  # const
            return cursor.fixed(1 << (opcode - 0x08 >> 1), signed=bool(opcode & 1))
        case _ if opcode in _UNSIGNED:
            right = stack.pop()
            return _UNSIGNED[opcode](stack.pop(), right)
        case _ if opcode in _SIGNED:
            right = signed()
            return int(_SIGNED[opcode](signed(), right))
        case _ if opcode in _UNARY:
            return _UNARY[opcode](signed())
        case 0x06 | 0x94:  # deref, deref_size
            return memory(stack.pop(), cursor.byte() if opcode == 0x94 else cursor.word_bytes)
        case 0x10 | 0x11:
            return cursor.uleb() if opcode == 0x10 else cursor.sleb()
        case 0x12 | 0x14 | 0x15:  # dup, over, pick
            return stack[-1 - (cursor.byte() if opcode == 0x15 else opcode == 0x14)]
        case 0x13:
            stack.pop()
        case 0x16:  # swap
            return stack.pop(-2)
        case 0x17:  # rot
            stack.insert(-2, stack.pop())
        case 0x23:  # plus_uconst
            return stack.pop() + cursor.uleb()
        case 0x28 | 0x2F:  # bra, skip
            distance = cursor.fixed(2, signed=True)
            if opcode == 0x2F or stack.pop():
                cursor.position += distance
        case 0x96:  # nop
            pass
        case _:
            raise UnwindError
    return None
