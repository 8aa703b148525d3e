"""Rows of the delays view."""

from typing import NamedTuple

from oetrace.model.trace import Thread
from oetrace.views.found.timing import Spread

WAKE_UP, PREEMPTION, INVERSION = "wake-up", "preemption", "priority inversion"


class Rival(NamedTuple):
    """What had the processor instead."""

    name: str
    tid: int | None  # None for an interrupt, and 0 where the processor was idle.
    priority: str
    duration: int  # A thread's is without the interrupts during it.


class Delay(NamedTuple):
    thread: Thread
    priority: str
    cause: str  # One of those above.
    at: int
    duration: int
    cpu: int
    rivals: list[Rival]  # Longest first.
    goes_on: bool = False  # Past the end of the trace.
    holder: Thread | None = None  # Of an inversion: the thread that was waited for, and that the rivals held up.
    holder_priority: str = ""


class ThreadDelays(NamedTuple):
    thread: Thread
    priority: str
    spread: Spread
    worst_wake_up: int
    worst_preemption: int
