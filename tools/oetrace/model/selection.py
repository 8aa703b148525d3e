"""Which part of a trace a report is about."""

from dataclasses import dataclass

from oetrace.base.errors import CheckFailedError
from oetrace.model.trace import Trace

HEAP_MEASURES = ("peak", "leaks", "allocated", "growth")


@dataclass(frozen=True)
class Selection:
    event: str | None = None
    processes: tuple[str, ...] = ()  # Names or IDs, of processes or of threads.
    everything: bool = False  # Not only what the recorder was asked for.
    measure: str = "peak"
    between: tuple[float, float] | None = None  # For growth: seconds, or the numbers of dumps that have no times.

    def threads(self, trace: Trace) -> set[int]:
        everyone = list(enumerate(trace.threads))
        if self.processes:
            chosen = set()
            for wanted in self.processes:
                found = {index for index, t in everyone if wanted in (t.name, t.process, str(t.pid), str(t.tid))}
                if not found:
                    raise CheckFailedError(f"{trace.name} has no process or thread '{wanted}'")
                chosen |= found
            return chosen
        if self.is_focused(trace):
            return trace.asked_for()
        return set(range(len(everyone)))

    def is_focused(self, trace: Trace) -> bool:
        return bool(trace.focus) and not (self.everything or self.processes)
