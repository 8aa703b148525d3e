"""Run DWARF's call frame instructions, to get a row for each stretch of a function."""

from bisect import bisect_right
from typing import NamedTuple

from oetrace.unwind.cursor import Cursor
from oetrace.unwind.rules import Kind, Row, Rule, UnwindError

_ADVANCE_SIZES = {0x02: 1, 0x03: 2, 0x04: 4}
_MAX_REGISTER = 1 << 13


class Common(NamedTuple):
    """A CIE: what many functions share."""

    code_alignment: int
    data_alignment: int
    return_column: int
    encoding: int
    has_extra: bool
    is_signal: bool
    program: range


class FunctionRows(NamedTuple):
    starts: list[int]
    rows: list[Row]
    end: int

    def at(self, address: int) -> Row:
        return self.rows[bisect_right(self.starts, address) - 1]


def run_program(cursor: Cursor, common: Common, program: range, code: range) -> FunctionRows:
    machine = _Machine(cursor, common)
    machine.run(common.program, code.start)
    machine.initial = machine.row.rules
    starts, rows = machine.run(program, code.start)
    return FunctionRows(starts, rows, code.stop)


class _Machine:
    def __init__(self, cursor: Cursor, common: Common) -> None:
        self.row = Row(-1, 0, {}, common.return_column, is_signal=common.is_signal)
        self.initial: dict[int, Rule] = {}
        self._cursor, self._common = cursor, common
        self._remembered: list[Row] = []

    def run(self, program: range, address: int) -> tuple[list[int], list[Row]]:
        cursor, unit = self._cursor, self._common.code_alignment
        starts, rows = [address], []
        cursor.position = program.start
        while cursor.position < program.stop:
            opcode = cursor.byte()
            if opcode >> 6 == 1:
                address += (opcode & 0x3F) * unit
            elif opcode in _ADVANCE_SIZES:
                address += cursor.fixed(_ADVANCE_SIZES[opcode]) * unit
            elif opcode == 0x01:
                address = cursor.pointer(self._common.encoding)
            else:
                self._execute(opcode)
                continue
            rows.append(self.row)
            starts.append(address)
        return starts, [*rows, self.row]

    def _execute(self, opcode: int) -> None:
        cursor, scale = self._cursor, self._common.data_alignment
        uleb, sleb = cursor.uleb, cursor.sleb
        match opcode:
            case _ if opcode >> 6 == 2:  # offset
                self._set(opcode & 0x3F, Rule(Kind.AT_OFFSET, uleb() * scale))
            case _ if opcode >> 6 == 3 or opcode == 0x06:  # restore, restore_extended
                register = opcode & 0x3F if opcode >> 6 else uleb()
                self._set(register, self.initial.get(register))
            case 0x00 | 0x2C | 0x2D:  # nop; and whether the return address is signed, which is stripped anyway
                pass
            case 0x05 | 0x11:  # offset_extended, and its signed form
                self._set(uleb(), Rule(Kind.AT_OFFSET, (uleb() if opcode == 0x05 else sleb()) * scale))
            case 0x07:
                self._set(uleb(), Rule(Kind.UNDEFINED))
            case 0x08:  # same_value
                self._set(uleb(), None)
            case 0x09:
                self._set(uleb(), Rule(Kind.IN_REGISTER, uleb()))
            case 0x0A:
                self._remembered.append(self.row)
            case 0x0B if self._remembered:
                self.row = self._remembered.pop()
            case 0x0C | 0x12:  # def_cfa, and its signed form
                self._set_cfa(uleb(), uleb() if opcode == 0x0C else sleb() * scale)
            case 0x0D:
                self._set_cfa(uleb(), self.row.cfa_offset)
            case 0x0E | 0x13:
                self.row = self.row._replace(cfa_offset=uleb() if opcode == 0x0E else sleb() * scale)
            case 0x0F:
                self.row = self.row._replace(cfa_expression=cursor.block())
            case 0x10 | 0x16:
                self._set(uleb(), Rule(Kind.AT_EXPRESSION if opcode == 0x10 else Kind.IS_EXPRESSION, 0, cursor.block()))
            case 0x14 | 0x15:  # val_offset, and its signed form
                self._set(uleb(), Rule(Kind.IS_OFFSET, (uleb() if opcode == 0x14 else sleb()) * scale))
            case 0x2E:  # GNU_args_size
                uleb()
            case _:
                raise UnwindError

    def _set_cfa(self, register: int, offset: int) -> None:
        self.row = self.row._replace(cfa_register=register, cfa_offset=offset, cfa_expression=b"")

    def _set(self, register: int, rule: Rule | None) -> None:
        if register > _MAX_REGISTER:
            raise UnwindError
        rules = {number: old for number, old in self.row.rules.items() if number != register}
        if rule:
            rules[register] = rule
        self.row = self.row._replace(rules=rules)
