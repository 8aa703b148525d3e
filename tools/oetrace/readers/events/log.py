"""Tracepoints as a reader gives them, and ways to pick out some kinds with their fields."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oetrace.model.fields import EventKind, Field, Value
from oetrace.model.grouping import group
from oetrace.model.rows import MAX_ID
from oetrace.model.table import LARGEST_NUMBER, Column, Interned, Table, column, mask

UNKNOWN_THREAD = -1
IN_THREAD, IN_INTERRUPT, CONTEXT_NOT_KNOWN = 0, 1, -1
NO_NAME = 0  # The empty text is first in the pool.
_HARD_OR_SOFT_INTERRUPT = 0x08 | 0x10


def context_in(common_flags: Any) -> Any:
    """For one event's flags, or for a column of them."""
    return (common_flags & _HARD_OR_SOFT_INTERRUPT) != 0


@dataclass(eq=False)
class Occurrences(Table):
    time: Column = column(np.int64)
    cpu: Column = column(np.int32)
    tid: Column = column(np.int32, default=UNKNOWN_THREAD)
    kind: Column = column(np.int32)
    content: Column = column(np.int32)
    context: Column = column(np.int8, default=CONTEXT_NOT_KNOWN)
    stack: Column = column(np.int32)
    is_compat: Column = column(bool)  # In a 32-bit process on a 64-bit kernel.


@dataclass
class Log:
    events: Occurrences  # In order of time.
    kinds: list[EventKind]
    pool: Interned[Value]  # Of all fields that have one.

    def matching(self, pattern: str) -> "Matching":
        """The events whose name matches."""
        is_wanted = mask(self.kinds, lambda kind: re.fullmatch(pattern, kind.name) is not None)
        rows = np.flatnonzero(is_wanted[self.events.kind]) if is_wanted.any() else np.empty(0)
        return Matching(self, rows.astype(np.int32))


class Matching:
    """Some of a log's events. Each method gives a column with a value for each of them."""

    def __init__(self, log: Log, rows: Column) -> None:
        self.rows = rows
        self._log = log
        kind, content = log.events.kind[rows], log.events.content[rows]
        # Each kind, with its events' places in `rows` and their contents.
        self.parts = [(log.kinds[kind[places[0]]], places, content[places]) for places in group(kind).members()]

    def by_kind(self, result_for: Callable[[EventKind], Any], dtype: Any) -> Column:
        results = np.empty(len(self.rows), dtype)
        for kind, places, _ in self.parts:
            results[places] = result_for(kind)
        return results

    def mapped(self, name: str, convert: Callable[[Value], Any], absent: Value, dtype: Any) -> Column:
        """`convert` is called once for each distinct value of the field."""
        results = np.empty(len(self.rows), dtype)
        for kind, places, contents in self.parts:
            field = kind.fields.get(name)
            results[places] = convert(absent) if field is None else _mapped(field, contents, convert, dtype)
        return results

    def numbers(self, name: str, absent: int = -1) -> Column:
        """`absent` also stands for a value that is no number."""

        def as_number(value: Value) -> int:
            return value if isinstance(value, int) and abs(value) <= LARGEST_NUMBER else absent

        results = np.full(len(self.rows), absent, np.int64)
        for kind, places, contents in self.parts:
            if field := kind.fields.get(name):
                is_plain = field.has_numbers
                results[places] = field.column[contents] if is_plain else _mapped(field, contents, as_number, np.int64)
        return results

    def ids(self, name: str) -> Column:
        """Of threads or processors. -1 where there is none."""
        numbers = self.numbers(name)
        return np.where((numbers >= 0) & (numbers <= MAX_ID), numbers, -1).astype(np.int32)

    def names(self, name: str) -> Column:
        """As indexes into the pool."""
        results = np.full(len(self.rows), NO_NAME, np.int32)
        for kind, places, contents in self.parts:
            if (field := kind.fields.get(name)) and field.pool is not None:
                results[places] = field.column[contents]
        return results


def _mapped(field: Field, contents: Column, convert: Callable[[Value], Any], dtype: Any) -> Column:
    groups = group(*field.keys(contents))
    return groups.spread(list(map(convert, field.values(contents[groups.first]))), dtype)
