"""For scripts: open a store, load a trace, walk its stacks. docs/python.md has examples.

What `__all__` names is kept from release to release. The package's other modules are not for outside use.
"""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import NDArray

from oetrace.base import atomic
from oetrace.base.errors import OetraceError
from oetrace.model.code import Location
from oetrace.model.selection import GROUPINGS, GROWTH, HEAP_MEASURES, Selection
from oetrace.model.table import each_row
from oetrace.model.trace import Thread
from oetrace.readers.opening import refuse_as_output
from oetrace.reporting.answers import answer
from oetrace.reporting.columns import ABSENT, tables_of
from oetrace.reporting.running import profile_of
from oetrace.results.coverage import Coverage
from oetrace.results.diff import Comparison
from oetrace.results.profile import Profile
from oetrace.results.weights import Stack
from oetrace.session import load, select
from oetrace.store.manifest import parse_build_id
from oetrace.symbolize.frames import Frame, Symbolizer
from oetrace.symbolize.library import Library
from oetrace.symbolize.missing import MissingError
from oetrace.views.heap.result import HeapUse
from oetrace.writers import formats, tables

__all__ = [
    "Coverage",
    "Frame",
    "HeapUse",
    "Location",
    "OetraceError",
    "Report",
    "Sample",
    "Stack",
    "Store",
    "Table",
    "Thread",
    "Trace",
    "compare",
    "load_trace",
    "open_store",
]

_PathLike = str | os.PathLike[str]
_WHOLE = Selection()


class Sample(NamedTuple):
    time: int  # Nanoseconds, on the recorder's clock.
    cpu: int
    thread: Thread
    event: str
    frames: tuple[Frame, ...]  # Root first.


class Store:
    """One or more stores, searched together. Get one from `open_store`."""

    def __init__(self, library: Library) -> None:
        self._library = library

    def find(self, build_id: str) -> Path | None:
        """The file with the best symbols for a Build ID."""
        try:
            return self._library.find(parse_build_id(build_id)).debug_path
        except MissingError:
            return None

    def symbolize(self, build_id: str, address: int) -> list[Location]:
        """The frames at an ELF virtual address, innermost first. Empty if no function covers it."""
        return self._library.find(parse_build_id(build_id)).locations(address)


class Table(NamedTuple):
    """As the text report has it, with every row."""

    title: str
    headings: list[str]
    rows: list[list[str]]


class Report:
    """One view of a trace, or a comparison of two. Get one from `Trace.report` or `compare`."""

    def __init__(self, result: Profile | Comparison) -> None:
        self._result = result

    @property
    def answer(self) -> list[str]:
        """Its first sentences."""
        result = self._result
        return list(map(str, answer(result) if isinstance(result, Profile) else tables.comparison_answer(result)))

    @property
    def warnings(self) -> list[str]:
        result = self._result
        profiles = [result] if isinstance(result, Profile) else [result.before, result.after]
        return [warning for profile in profiles for warning in profile.warnings]

    def tables(self) -> list[Table]:
        result, rows = self._result, sys.maxsize
        own = (
            tables.profile_tables(result, rows)
            if isinstance(result, Profile)
            else [tables.comparison_table(result, rows)]
        )
        return [Table(table.title, table.headings, [list(map(str, row)) for row in table.rows]) for table in own]

    def write(self, destination: _PathLike | BinaryIO, format: str | None = None) -> None:
        """To a path or a binary file. The format is that of --format, or else comes from the name, as after -o."""
        if not isinstance(destination, str | os.PathLike):
            formats.write(format or "text", self._result, destination)
            return
        name = format or formats.format_for(Path(destination))
        refuse_as_output(Path(destination))
        with atomic.replacing(Path(destination), private=name == "perfetto") as file:
            formats.write(name, self._result, file)


class Trace:
    """A recording with its names. Get one from `load_trace`."""

    def __init__(self, names: Symbolizer, selection: Selection = _WHOLE) -> None:
        self._names, self._selection = names, selection
        self._part = select(names, replace(selection, everything=True))

    def part(self, start: float | None = None, end: float | None = None) -> "Trace":
        """What lies between two moments, as with --from and --to. They are seconds from the whole trace's start."""
        return Trace(self._names, replace(self._selection, start=start, end=end))

    def select(self, *processes: str | int) -> "Trace":
        """Only those processes or threads, as with -p. Without any, every process, as with --all."""
        chosen = replace(self._selection, processes=tuple(map(str, processes)), everything=not processes)
        return Trace(self._names, chosen)

    def report(
        self,
        view: str | None = None,
        *,
        event: str | None = None,
        heap: str = "peak",
        between: tuple[float, float] | None = None,
        group_by: str | None = None,
        span: str | None = None,
    ) -> Report:
        """What `oetrace report` gives with the options of those names."""
        _check_choice("heap", heap, HEAP_MEASURES)
        _check_choice("group_by", group_by, GROUPINGS)
        measure = GROWTH if between else heap
        selection = replace(
            self._selection, event=event, measure=measure, between=between, group_by=group_by, span=span
        )
        return Report(profile_of([self._names], view, selection))

    @property
    def start(self) -> int:
        """The whole trace's first moment, in nanoseconds on the recorder's clock. Tables count their times from it."""
        return self._names.trace.extent()[0]

    @property
    def duration(self) -> float:
        """Of the whole trace, in seconds."""
        return (self._names.trace.extent()[1] - self.start) / 1e9

    def table_names(self) -> list[str]:
        return list(tables_of(self._part))

    def table(self, name: str) -> dict[str, NDArray[Any]]:
        """The columns of a table that `oetrace query --all` has. Where SQL has NULL, they have None or -1."""
        tables = tables_of(self._part)
        if name not in tables:
            raise OetraceError(f"{self._names.trace.name} has no table '{name}', but has: {', '.join(tables)}")
        return {key: _plain_copy(values) for key, values in tables[name]().items()}

    def _profile(self, view: str | None, event: str | None = None) -> Profile:
        return profile_of([self._names], view, replace(self._selection, event=event))

    @property
    def warnings(self) -> list[str]:
        """What is missing from the recording or its stacks, and why."""
        return list(self._names.trace.warnings)

    def stacks(self, view: str | None = None, event: str | None = None) -> list[Stack]:
        """Each distinct stack of each thread with its weight, heaviest first, as `report` would count them."""
        stacks = self._profile(view, event).stacks
        return list(stacks[stacks.heaviest_first()])

    def unit(self, view: str | None = None, event: str | None = None) -> str:
        """Of those weights."""
        return self._profile(view, event).unit

    def coverage(self, view: str | None = None, event: str | None = None) -> Coverage:
        return self._profile(view, event).coverage

    def findings(self, view: str | None = None) -> Any:
        """The view's own lists of rows, under the names that its JSON report has."""
        return self._profile(view).result

    def heaps(self) -> list[HeapUse]:
        """Each heap of each process with its peak, which for dumps is the biggest one. The biggest heap is first."""
        return list(self.findings("heap").heaps)

    def samples(self) -> Iterator[Sample]:
        """Of every event, in order of time."""
        trace, frames = self._part.trace, cache(self._names.stack)
        rows = trace.samples[self._part.is_chosen[trace.samples.thread]]
        rows = rows.sorted(rows.time)
        for time, cpu, thread, event, stack, count in each_row(
            rows.time, rows.cpu, rows.thread, rows.event, rows.stack, rows.count
        ):
            sample = Sample(time, cpu, trace.threads[thread], trace.sampled_events[event].name, frames(stack))
            yield from repeat(sample, count)


def _check_choice(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise OetraceError(f"{name} is one of {', '.join(choices)}, and not '{value}'")


def _plain_copy(values: NDArray[Any]) -> NDArray[Any]:
    return np.array(
        values.filled(np.array(ABSENT).astype(values.dtype).item()) if isinstance(values, MaskedArray) else values
    )


def open_store(*paths: _PathLike, image: _PathLike | None = None) -> Store:
    """Without a path, the store is $OETRACE_STORE. `image` is the manifest for recordings that lack Build IDs."""
    return Store(Library(paths, None if image is None else Path(image)))


def load_trace(
    path: _PathLike, store: Store | None = None, *, kallsyms: _PathLike | None = None, arguments: bool = False
) -> Trace:
    """Read any format that `oetrace report` reads. `arguments` is its --arguments."""
    library = (store or open_store())._library
    names = load(Path(path), library, None if kallsyms is None else Path(kallsyms), wants_arguments=arguments)
    return Trace(names)


def compare(before: Report, after: Report, *, span: str | None = None) -> Report:
    """What --diff gives. The two are of one view, which for `span` is "spans"."""
    old, new = before._result, after._result
    if not (isinstance(old, Profile) and isinstance(new, Profile) and old.view is new.view):
        raise OetraceError("compare takes two traces' reports of one view")
    if span and old.view.name != "spans":
        raise OetraceError("span is for two reports of the view 'spans'")
    return Report(Comparison.of(old, new, span))
