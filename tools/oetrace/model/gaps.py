"""The stretches of time in which nothing is known of a CPU."""

import enum
from dataclasses import dataclass

import numpy as np

from oetrace.model.rows import MAX_TIME
from oetrace.model.table import Column, Table, column

ALL_CPUS = -1


class Silence(enum.IntEnum):
    """Why a CPU has no events."""

    LOST = enum.auto()
    OVERWRITTEN = enum.auto()  # The start of a ring.
    UNRECORDED = enum.auto()  # Other CPUs' events show that it went on working.
    UNPLUGGED = enum.auto()  # It went offline, and the recorder did not take it up again.
    OFFLINE = enum.auto()
    SUSPENDED = enum.auto()


@dataclass(eq=False)
class Gaps(Table):
    """In order of their starts. The moments at both ends of each are still known."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    cpu: Column = column(np.int32)  # Or ALL_CPUS.
    reason: Column = column(np.int8)  # A `Silence`.

    def on(self, cpu: int) -> "Gaps":
        return self[(self.cpu == cpu) | (self.cpu == ALL_CPUS)]

    def hiding_threads(self) -> "Gaps":
        """Those in which a thread that is off its CPU may have been woken, moved or run: any CPU can do that."""
        return self[self.reason != Silence.OFFLINE]

    def covered(self, start: int = 0, end: int = MAX_TIME) -> int:
        """How much of that stretch lies in any of them."""
        ends = np.clip(np.maximum.accumulate(self.time + self.duration), start, end)
        return int((ends - np.clip(self.time, np.insert(ends, 0, start)[:-1], end)).sum())

    def known_until(self, times: Column) -> Column:
        """Returns for each time the start of the first gap that is not over by then, or MAX_TIME."""
        first = np.searchsorted(np.maximum.accumulate(self.time + self.duration), times, side="right")
        return np.asarray(np.append(self.time, MAX_TIME)[first])

    def known_since(self, times: Column) -> Column:
        """Returns for each time the end of the gaps that began before it, or 0."""
        ends = np.insert(np.maximum.accumulate(self.time + self.duration), 0, 0)
        return np.asarray(ends[np.searchsorted(self.time, times)])

    def cpus_known_until(self, cpus: Column, times: Column) -> Column:
        """As `known_until`, by the gaps of each row's own CPU."""
        until = self.on(ALL_CPUS).known_until(times)
        for cpu in np.unique(self.cpu[self.cpu != ALL_CPUS]).tolist():
            until[cpus == cpu] = self.on(cpu).known_until(times[cpus == cpu])
        return until
