"""For scripts: open a store, load a trace, walk its stacks. docs/python.md has examples.

What `__all__` names is kept from release to release. The package's other modules are not for outside use.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from oetrace.base.errors import OetraceError
from oetrace.model.code import Location
from oetrace.model.selection import Selection
from oetrace.model.trace import Thread
from oetrace.session import load
from oetrace.store.manifest import parse_build_id
from oetrace.symbolize.frames import Frame, Symbolizer
from oetrace.symbolize.library import Library
from oetrace.symbolize.missing import MissingError
from oetrace.views.coverage import Coverage
from oetrace.views.findings import Findings, HeapUse, Stack
from oetrace.views.profile import profile_of

__all__ = [
    "Coverage",
    "Findings",
    "Frame",
    "HeapUse",
    "Location",
    "OetraceError",
    "Sample",
    "Stack",
    "Store",
    "Thread",
    "Trace",
    "load_trace",
    "open_store",
]

_PathLike = str | os.PathLike[str]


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


class Trace:
    """A recording with its names. Get one from `load_trace`."""

    def __init__(self, names: Symbolizer) -> None:
        self._names = names

    @property
    def warnings(self) -> list[str]:
        """What is missing from the recording or its stacks, and why."""
        return list(self._names.trace.warnings)

    def stacks(self, view: str | None = None, event: str | None = None) -> list[Stack]:
        """Each distinct stack of each thread with its weight, heaviest first, as `report` would count them."""
        return sorted(profile_of([self._names], view, Selection(event)).stacks, key=lambda stack: -stack.weight)

    def unit(self, view: str | None = None, event: str | None = None) -> str:
        """Of those weights."""
        return profile_of([self._names], view, Selection(event)).unit

    def coverage(self, view: str | None = None, event: str | None = None) -> Coverage:
        return profile_of([self._names], view, Selection(event)).coverage

    def findings(self, view: str | None = None) -> Findings:
        """The view's tables: times of threads, system calls, waits, kernel calls, heaps or events."""
        return profile_of([self._names], view).findings

    def heaps(self) -> list[HeapUse]:
        """Each heap of each process with its peak, which for dumps is the biggest one. The biggest heap is first."""
        return self.findings("heap").heaps

    def samples(self) -> Iterator[Sample]:
        """Of every event, in order of time."""
        trace, frames = self._names.trace, cache(self._names.stack)
        columns = trace.samples
        for row in sorted(range(len(columns.time)), key=columns.time.__getitem__):
            thread, event = trace.threads[columns.thread[row]], trace.events[columns.event[row]]
            sample = Sample(columns.time[row], columns.cpu[row], thread, event.name, frames(columns.stack[row]))
            yield from repeat(sample, min(columns.count[row], sys.maxsize))


def open_store(*paths: _PathLike, image: _PathLike | None = None) -> Store:
    """Without a path, the store is $OETRACE_STORE. `image` is the manifest for recordings that lack Build IDs."""
    return Store(Library(paths, None if image is None else Path(image)))


def load_trace(path: _PathLike, store: Store | None = None, *, kallsyms: _PathLike | None = None) -> Trace:
    """Read any format that `oetrace report` reads."""
    library = (store or open_store())._library
    return Trace(load(Path(path), library, None if kallsyms is None else Path(kallsyms)))
