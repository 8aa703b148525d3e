"""The fields of tracepoints. Each kind of event has a column for each of its own."""

from dataclasses import dataclass, field

import numpy as np

from oetrace.model.grouping import Groups, group
from oetrace.model.table import Column, Interned

Value = int | str


@dataclass
class Field:
    """Of numbers, or of lists of numbers. With a pool it holds indexes into that, and may mix texts with numbers."""

    column: Column
    pool: Interned[Value] | None = None

    def values(self, rows: Column) -> list[Value]:
        found = self.column[rows].tolist()
        if self.pool is not None:
            return [self.pool[index] for index in found]
        if self.column.ndim > 1:
            return [f"({', '.join(f'{item:x}' for item in items)})" for items in found]
        return list(found)

    @property
    def has_numbers(self) -> bool:
        return self.pool is None and self.column.ndim == 1

    def keys(self, rows: Column) -> list[Column]:
        """Columns in which equal values are equal."""
        return list(self.column[rows].T) if self.column.ndim > 1 else [self.column[rows]]


@dataclass
class EventKind:
    """Events refer to a row of these fields as their content. Equal events may share one."""

    name: str
    fields: dict[str, Field] = field(default_factory=dict)
    print_format: str = ""  # The kernel's, in C, where the trace has it.

    def contents(self, rows: Column) -> list[dict[str, Value]]:
        if not self.fields:
            return [{} for _ in range(len(rows))]
        columns = [entry.values(rows) for entry in self.fields.values()]
        return [dict(zip(self.fields, values, strict=True)) for values in zip(*columns, strict=True)]


def contents_of(kinds: list[EventKind], kind: Column, content: Column) -> list[dict[str, Value]]:
    """The fields of each event."""
    found: dict[int, dict[str, Value]] = {}
    for rows in group(kind).members():
        found.update(zip(rows.tolist(), kinds[kind[rows[0]]].contents(content[rows]), strict=True))
    return [found[row] for row in range(len(kind))]


def alike(kinds: list[EventKind], kind: Column, content: Column, *others: Column) -> Groups:
    """Events of one kind with equal fields, which are equal in the other columns too."""
    variant = np.zeros(len(kind), np.int32)
    for rows in group(kind).members():
        keys = [key for entry in kinds[kind[rows[0]]].fields.values() for key in entry.keys(content[rows])]
        if keys:
            variant[rows] = group(*keys).number
    return group(kind, variant, *others)
