"""Get out of a vDSO that has no unwind table, as aarch64's has not, or that no store holds."""

from collections.abc import Callable
from contextlib import suppress

from oetrace.unwind.architectures import AARCH64, Architecture
from oetrace.unwind.registers import Passed, Registers
from oetrace.unwind.rules import Kind, Row, Rule, UnwindError

_FP, _LR = 29, 30
_RECORD = Row(_FP, 16, {_FP: Rule(Kind.AT_OFFSET, -16), _LR: Rule(Kind.AT_OFFSET, -8)}, _LR)
_MAX_FRAME_BYTES = 1024


def row_in_vdso(
    architecture: Architecture,
    registers: Registers,
    passed: list[Passed],
    is_innermost: bool,
    is_called_from_outside: bool,
    in_vdso: Callable[[int], bool],
) -> Row | None:
    """The kernel compiles it with frame records, but leaf functions make none."""
    if is_called_from_outside:
        # A vDSO calls nothing outside itself. This is the address to which a signal handler returns.
        return next(iter(architecture.signal_returns.values())) if architecture.word_bytes == 8 else None
    if architecture is not AARCH64:
        return None
    if is_innermost and not in_vdso(link := registers.value(_LR, passed)):
        recorded = None
        with suppress(UnwindError):
            recorded = registers.memory(registers.value(_FP, passed) + 8, 8)
        if recorded is None or (recorded ^ link) & 0xFFFFFFFF:  # Either may be signed.
            return architecture.entry_row
    return _RECORD


def stack_pointer_above_vdso(row: Row, registers: Registers, passed: list[Passed], sp: int) -> int:
    """A frame record does not give its frame's size, so `sp` may be too low. The caller's own record settles it."""
    slot = row.slot(_FP)
    if slot is None or row.cfa_register != AARCH64.sp or not AARCH64.has_frame_record(row):
        return sp
    implied = registers.value(_FP, passed) - slot - row.cfa_offset
    return implied if sp <= implied <= sp + _MAX_FRAME_BYTES else sp
