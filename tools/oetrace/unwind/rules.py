"""How to get from a frame to its caller's. Every kind of unwind table is translated to this."""

import enum
from typing import NamedTuple


class UnwindError(Exception):
    """A table is damaged, or asks for something that is not known."""


class Kind(enum.IntEnum):
    """Where the caller's value of a register is. A register without a rule is unchanged."""

    UNDEFINED = enum.auto()
    AT_OFFSET = enum.auto()  # From the CFA, which is the stack pointer before the call.
    IS_OFFSET = enum.auto()
    IN_REGISTER = enum.auto()
    AT_EXPRESSION = enum.auto()
    IS_EXPRESSION = enum.auto()


class Rule(NamedTuple):
    kind: Kind
    number: int = 0
    expression: bytes = b""


class Row(NamedTuple):
    """Registers have their DWARF numbers."""

    cfa_register: int
    cfa_offset: int
    rules: dict[int, Rule]
    return_column: int
    cfa_expression: bytes = b""
    is_signal: bool = False  # The next frame was interrupted, so its address is not a return address.

    @property
    def is_outermost(self) -> bool:
        rule = self.rules.get(self.return_column)
        return rule is not None and rule.kind == Kind.UNDEFINED

    def slot(self, register: int) -> int | None:
        """The offset from the CFA at which a register was saved."""
        rule = self.rules.get(register)
        return rule.number if rule and rule.kind == Kind.AT_OFFSET else None
