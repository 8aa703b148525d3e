"""The model's tables. docs/query.md describes them as users see them.

Times are nanoseconds on one clock. A column with the name of one of a trace's lists holds indexes into that list.
"""

import enum
from dataclasses import dataclass

import numpy as np

from oetrace.model.sorting import NO_ROW
from oetrace.model.table import Column, Table, column

MAX_TIME = (1 << 62) - 1  # So that two can be added.
MAX_ID = (1 << 31) - 1  # Of a thread or a CPU.
NO_STACK = 0  # Each trace has the empty stack first.
NO_TRACK = -1
INTERRUPT, NOBODY = -1, -2  # In place of the thread that woke another.


@dataclass(eq=False)
class Samples(Table):
    time: Column = column(np.int64)
    cpu: Column = column(np.int32)
    thread: Column = column(np.int32)
    event: Column = column(np.int32)  # In the trace's `sampled_events`.
    stack: Column = column(np.int32)
    weight: Column = column(np.int64)  # Their periods: the events or nanoseconds that they stand for. 0 if not known.
    count: Column = column(np.int64, default=1)  # More only in a profile that has been summed up already.


SAMPLE_COLUMNS = ("time", "cpu", "thread", "event", "stack", "weight")


@dataclass(eq=False)
class Events(Table):
    """Every tracepoint that fired, in order of time."""

    time: Column = column(np.int64)
    cpu: Column = column(np.int32)
    thread: Column = column(np.int32)
    kind: Column = column(np.int32)
    content: Column = column(np.int32)  # A row of that kind's fields.
    stack: Column = column(np.int32)
    is_in_interrupt: Column = column(bool)  # As far as its own flags tell.


class State(enum.IntEnum):
    UNKNOWN = 0
    RUNNING = enum.auto()
    RUNNABLE = enum.auto()  # After being preempted.
    WOKEN = enum.auto()  # Runnable after a wake-up.
    SLEEPING = enum.auto()
    IO_WAIT = enum.auto()  # The kernel's D, which waiting for some of its locks is too.
    IDLE = enum.auto()  # A kernel thread with nothing to do.
    DEAD = enum.auto()


@dataclass(eq=False)
class States(Table):
    """Each thread's intervals stand together, in order of time. None reaches into a gap."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    cpu: Column = column(np.int32)
    thread: Column = column(np.int32)
    state: Column = column(np.int8)
    following: Column = column(np.int8)  # What the event at its end led to, if there is one.
    # These four tell of a sleep, and the WOKEN interval after it has them too.
    sleep: Column = column(np.int8)  # Its state.
    stack: Column = column(np.int32)
    waker: Column = column(np.int32, default=NOBODY)
    waker_stack: Column = column(np.int32)
    interrupted: Column = column(np.int32, default=NOBODY)  # By the waker, where that is an interrupt with a stack.
    # Past the end of the selected time, or into a gap. An interval is counted in the part in which it ends.
    goes_on: Column = column(bool)

    def have_stacks(self) -> bool:
        return bool((self.stack != NO_STACK).any())

    def are_runnable(self) -> Column:
        return np.asarray((self.state == State.RUNNABLE) | (self.state == State.WOKEN))


@dataclass(eq=False)
class Slices(Table):
    """Named intervals. An interrupt is on its CPU's track, and the rest on its thread's unless it has its own."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    own: Column = column(np.int64)  # Without the slices whose parent it is.
    cpu: Column = column(np.int32)
    thread: Column = column(np.int32)
    activity: Column = column(np.int32)
    stack: Column = column(np.int32)  # Of a call, and ends in the function that was called.
    parent: Column = column(np.int32, default=NO_ROW)  # Of a call or a span: the one around it.
    track: Column = column(np.int32, default=NO_TRACK)
    goes_on: Column = column(bool)  # As for a state, or past the end of the trace.


@dataclass(eq=False)
class Counters(Table):
    """In order of time. A value holds until the next on its track."""

    time: Column = column(np.int64)
    track: Column = column(np.int32)
    value: Column = column(np.float64)


@dataclass(eq=False)
class Allocations(Table):
    """Changes to what each stack holds. A free has a negative size and count."""

    time: Column = column(np.int64)
    stack: Column = column(np.int32)
    size: Column = column(np.int64)
    count: Column = column(np.int64)
