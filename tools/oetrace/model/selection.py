"""Which part of a trace a report is about."""

from dataclasses import dataclass

import numpy as np

from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.model.table import Column, mask
from oetrace.model.trace import Thread, Trace

HEAP_MEASURES = ("peak", "leaks", "allocated")
GROWTH = "growth"
GROUPINGS = ("service", "tree", "command", "process", "thread")
_LATEST_SECOND = 4 * 10**9


@dataclass(frozen=True)
class Selection:
    event: str | None = None
    processes: tuple[str, ...] = ()  # Names or IDs, of processes or of threads.
    everything: bool = False  # Not only what the recorder was asked for.
    measure: str = "peak"  # One of HEAP_MEASURES, or GROWTH.
    between: tuple[float, float] | None = None  # For growth: seconds, or the numbers of dumps that have no times.
    start: float | None = None  # These two are seconds from the start of the trace.
    end: float | None = None
    group_by: str | None = None  # One of GROUPINGS.
    span: str | None = None  # Whose critical path is wanted.

    def __post_init__(self) -> None:
        moments = [moment for moment in (self.start, self.end) if moment is not None]
        if not all(0 <= moment < _LATEST_SECOND for moment in moments):
            raise OetraceError("--from and --to take seconds from the start of the trace, from 0 on")
        if self.end is not None and self.end <= (self.start or 0):
            raise OetraceError("--to must be later than --from, which is 0 if it is left out")
        if self.between and not 0 <= self.between[0] < self.between[1] < _LATEST_SECOND:
            raise OetraceError("--between takes two moments from 0 on, the earlier one first")
        if self.between and self.has_range:
            raise OetraceError("--between names its own two moments: leave out --from and --to")

    @property
    def has_range(self) -> bool:
        return self.start is not None or self.end is not None

    def threads(self, trace: Trace) -> Column:
        """Returns for each of the trace's threads whether it is chosen."""
        if self.processes:
            return np.asarray(np.logical_or.reduce([_threads_called(wanted, trace) for wanted in self.processes]))
        if self.is_focused(trace):
            return trace.asked_for()
        return np.ones(len(trace.threads), bool)

    def is_focused(self, trace: Trace) -> bool:
        return bool(trace.provenance.focus) and not (self.everything or self.processes)


def _threads_called(wanted: str, trace: Trace) -> Column:
    def is_called_so(thread: Thread) -> bool:
        return wanted in (thread.name, thread.process, str(thread.pid), str(thread.tid), f"{thread.pid}/{thread.tid}")

    found = mask(trace.threads, is_called_so)
    if not found.any():
        raise CheckFailedError(f"{trace.name} has no process or thread '{wanted}'")
    # The recorder's shell has the command's ID until it has started that.
    if (own := found & ~mask(trace.threads, lambda thread: thread.is_recorders)).any():
        found = own
    # As for `record -p`, a process brings its children along, but not those of the program that it was before.
    pids = {thread.pid for thread in trace.threads if wanted in (thread.process, str(thread.pid))} - {0}
    children = {
        pid
        for pid, parent in trace.device.parents.items()
        if parent in pids and wanted in (str(parent), trace.device.forked_by.get(pid, wanted))
    }
    descendants = trace.device.with_descendants(children)
    return found | mask(trace.threads, lambda thread: thread.pid in descendants and not thread.is_recorders)
