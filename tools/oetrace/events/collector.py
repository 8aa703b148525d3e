"""Take tracepoints in any order, one by one or in bulk, and put them into the model."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from oetrace.base.console import Progress
from oetrace.events.gaps import SINCE_THE_LAST_EVENT, Gap, Losses
from oetrace.events.interpreter import interpret
from oetrace.events.log import CONTEXT_NOT_KNOWN, UNKNOWN_THREAD, Log, Occurrences
from oetrace.events.naming import Rename
from oetrace.events.threads import Threads
from oetrace.model.fields import EventKind, Field, Value
from oetrace.model.gaps import Silence
from oetrace.model.matching import NO_NAME
from oetrace.model.rows import MAX_ID, MAX_TIME, NO_STACK
from oetrace.model.table import Column, Growing, Interned, Rows
from oetrace.model.trace import Trace

_NUMBER_TYPES = (np.int8, np.int16, np.int32, np.int64, np.uint64)


class Content(NamedTuple):
    kind: int
    row: int


class Collector:
    """Events and their fields have the names that the kernel gives them. Events with equal times keep their order."""

    def __init__(self, trace: Trace) -> None:
        self.threads = Threads(trace)
        self.renames: list[Rename] = []  # Those that a trace has beside its events.
        self.has_cpus = True  # Without them, context switches cannot be followed.
        self.losses = Losses(is_ring=trace.provenance.facts.ring)
        self.pool: Interned[Value] = Interned()
        assert self.pool.add("") == NO_NAME
        self._trace = trace
        self._kinds: Interned[tuple[str, tuple[object, ...]]] = Interned()
        self._single_kind = cache(lambda name, keys: self._kind(name, keys, dict.fromkeys(keys, False)))
        self._single_contents: dict[int, Interned[tuple[Value, ...]]] = defaultdict(Interned)
        self._bulk_contents: dict[int, list[list[Column]]] = defaultdict(list)
        self._bulk_sizes: dict[int, int] = defaultdict(int)
        self._rows = Rows(Occurrences, ("time", "cpu", "tid", "kind", "content", "context", "stack"))
        self._events = Growing(Occurrences)
        self._late_stacks: dict[int, int] = {}
        self._count = 0

    def content(self, name: str, fields: dict[str, Value]) -> Content:
        """Of one event, or of many that are equal."""
        kind = self._single_kind(name, tuple(fields))
        return Content(kind, self._single_contents[kind].add(tuple(fields.values())))

    def contents(self, name: str, fields: dict[str, Field], count: int, print_format: str = "") -> tuple[int, Column]:
        """Of `count` events: their kind, and the content of each. Fields with a pool must have ours."""
        forms = tuple((key, field.column.dtype, field.column.shape[1:]) for key, field in fields.items())
        pooled = {key: field.pool is not None for key, field in fields.items()}
        kind = self._kind(name, ("bulk", *forms), pooled)
        self._trace.kinds[kind].print_format = print_format
        self._bulk_contents[kind].append([_narrowed(field.column) for field in fields.values()])
        self._bulk_sizes[kind] += count
        return kind, np.arange(self._bulk_sizes[kind] - count, self._bulk_sizes[kind], dtype=np.int32)

    def _kind(self, name: str, form: tuple[object, ...], pooled: dict[str, bool]) -> int:
        index = self._kinds.add((name, form))
        if index == len(self._trace.kinds):
            fields = {key: Field(np.empty(0), self.pool if has_pool else None) for key, has_pool in pooled.items()}
            self._trace.kinds.append(EventKind(name, fields))
        return index

    def add(
        self, time: int, cpu: int, tid: int, content: Content, context: int = CONTEXT_NOT_KNOWN, stack: int = NO_STACK
    ) -> int:
        """Returns a number for `set_stack`."""
        self._rows.add(time, cpu & MAX_ID, tid if 0 <= tid <= MAX_ID else UNKNOWN_THREAD, *content, context, stack)
        self._count += 1
        return self._count - 1

    def extend(self, events: Occurrences) -> int:
        """Returns the number of the first, for `set_stack`."""
        if len(self._rows):
            self._events.add(self._rows.take())
        self._events.add(events)
        self._count += len(events)
        return self._count - len(events)

    def add_gap(self, cpu: int, start: int, end: int, reason: Silence = Silence.LOST) -> None:
        """Events of that CPU, or of ALL_CPUS, may be missing after `start` and before `end`.

        0 and MAX_TIME stand for the ends of the trace.
        """
        self.losses.gaps.append(Gap(cpu, start, end, reason))

    def add_gap_before(self, cpu: int, time: int) -> None:
        """Events of that CPU were lost between its last one before that time, if any, and that time."""
        self.add_gap(cpu, SINCE_THE_LAST_EVENT, time)

    def set_stack(self, number: int, stack: int) -> None:
        self._late_stacks[number] = stack

    def finish(self, *, takes_stacks_from_samples: bool = False) -> None:
        """The trace's samples, calls and heaps must be in it by now, since their threads get their names here."""
        with Progress(f"Following the events of {self._trace.name}"):
            self._fill_fields()
            log = Log(self._in_order(), self._trace.kinds, self.pool)
            interpret(
                self._trace, log, self.threads, self.renames, self.losses, self.has_cpus, takes_stacks_from_samples
            )

    def _fill_fields(self) -> None:
        for index, kind in enumerate(self._trace.kinds):
            if blocks := self._bulk_contents.pop(index, None):
                for field in kind.fields.values():
                    field.column = _joined([block.pop(0) for block in blocks])
            else:
                columns = zip(*self._single_contents.pop(index), strict=True)
                kind.fields = dict(zip(kind.fields, map(self._field_of, columns), strict=True))

    def _field_of(self, values: Sequence[Value]) -> Field:
        distinct = dict.fromkeys(values)
        numbers = [value for value in distinct if isinstance(value, int)]
        if len(numbers) == len(distinct) and (dtype := _type_for(min(numbers), max(numbers))):
            return Field(np.array(values, dtype))
        indexes = dict(zip(distinct, map(self.pool.add, distinct), strict=True))
        return Field(np.fromiter(map(indexes.__getitem__, values), np.int32), self.pool)

    def _in_order(self) -> Occurrences:
        self._events.add(self._rows.take())
        events = self._events.take()
        if self._late_stacks:
            events.stack = events.stack.copy()
            events.stack[list(self._late_stacks)] = list(self._late_stacks.values())
        events.time = np.clip(events.time, 0, MAX_TIME)
        events.sort(events.time)
        events.tid = np.maximum(events.tid, UNKNOWN_THREAD)
        return events


def _type_for(lowest: int, highest: int) -> type[np.integer] | None:
    return next((t for t in _NUMBER_TYPES if np.iinfo(t).min <= lowest and highest <= np.iinfo(t).max), None)


def _narrowed(numbers: Column) -> Column:
    """Most fields have small values, whatever their type."""
    dtype = _type_for(int(numbers.min(initial=0)), int(numbers.max(initial=0)))
    return numbers.astype(dtype, copy=False) if dtype and np.dtype(dtype).itemsize < numbers.itemsize else numbers


def _joined(pieces: Sequence[Column]) -> Column:
    """numpy itself would join signed and 64-bit unsigned numbers as fractions."""
    is_unsigned = any(piece.dtype == np.uint64 for piece in pieces)
    return np.concatenate(pieces, dtype=np.uint64 if is_unsigned else None, casting="unsafe")
