"""The way from a file to what a view is given: read, unwind, name, select."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from oetrace.base import console
from oetrace.model.cutting import bounds, cut
from oetrace.model.rows import Slices, States
from oetrace.model.selection import Selection
from oetrace.model.table import Column
from oetrace.model.trace import Trace
from oetrace.readers.opening import read_heap_dumps, read_trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.heap_stacks import trim_heap_stacks
from oetrace.symbolize.kallsyms import read_kallsyms
from oetrace.symbolize.library import Library
from oetrace.symbolize.logged_stacks import settle_logged_stacks
from oetrace.symbolize.wakers import settle_softirq_wakers
from oetrace.unwind.unwinder import StoreUnwinder


@dataclass(frozen=True, eq=False)
class Part:
    """What is selected of a trace. Views and writers read it, and change nothing."""

    trace: Trace  # Cut to the selected time. It has all threads, since CPUs and wakers are the whole device's.
    is_chosen: Column  # For each thread.
    selection: Selection
    symbolizer: Symbolizer
    fault_time: int | None = None  # Where a fault's story is told, moments count back from it.

    @property
    def whole(self) -> Trace:
        return self.symbolizer.trace

    @cached_property
    def origin(self) -> int:
        """The whole trace's first moment, from which reports count."""
        return self.whole.extent()[0]

    @property
    def bounds(self) -> tuple[int, int]:
        """The selected time, on the trace's clock."""
        return bounds(self.origin, self.selection.start, self.selection.end)

    def has_end_of(self, table: States | Slices) -> Column:
        """For each row of the whole trace's table, whether it is of a chosen thread, and ends in the selected time."""
        (start, end), ends = self.bounds, table.time + table.duration
        return np.asarray(self.is_chosen[table.thread] & (ends >= start) & (ends < end))

    def has_some_of(self, table: States | Slices) -> Column:
        """The same, but the row may also go on past the selected time."""
        start, end = self.bounds
        return np.asarray(self.is_chosen[table.thread] & (table.time + table.duration >= start) & (table.time < end))


def load(
    path: Path | list[Path],
    library: Library,
    kallsyms: Path | None = None,
    *,
    wants_crashes: bool = False,
    wants_arguments: bool = False,
) -> Symbolizer:
    """A list has the dumps of heaps. `kallsyms` takes the place of any that the recording has.

    Frames are named later, when they are asked for.
    """
    symbols = read_kallsyms(kallsyms) if kallsyms else b""
    # Stack dumps are unwound as they are read, since they would not all fit into memory.
    unwinders = partial(StoreUnwinder, library=library)
    with console.Progress(f"Reading {path[0] if isinstance(path, list) else path}"):
        trace = (
            read_heap_dumps(path, unwinders) if isinstance(path, list) else read_trace(path, unwinders, wants_crashes)
        )
    trace.device.kernel.kallsyms = symbols or trace.device.kernel.kallsyms
    symbolizer = Symbolizer(trace, library)
    with console.Progress(f"Checking the stacks of {trace.name}"):
        trim_heap_stacks(symbolizer)
        settle_logged_stacks(symbolizer)
        settle_softirq_wakers(symbolizer)
        if trace.core:
            from oetrace.postmortem.examination import examine_core  # Other inputs need not wait for it.

            examine_core(symbolizer, wants_arguments)
    console.detail(f"{trace.name} has {_contents(trace)}")
    return symbolizer


def select(symbolizer: Symbolizer, selection: Selection) -> Part:
    whole = symbolizer.trace
    trace = cut(whole, selection.start, selection.end) if selection.has_range else whole
    return Part(trace, selection.threads(whole), selection, symbolizer)


def _contents(trace: Trace) -> str:
    sizes = {
        "samples": len(trace.samples),
        "events": len(trace.events),
        "states": len(trace.states),
        "slices": len(trace.slices),
        "values of counters": len(trace.counters),
        "changes to heaps": sum(len(heap.changes) for heap in trace.heaps),
        "crashes": len(trace.crashes),
        "distinct stacks": len(trace.stacks) - 1,
    }
    return ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size) or "nothing"
