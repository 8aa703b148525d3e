"""Rows of the views wall and stacks."""

from dataclasses import dataclass, field
from typing import NamedTuple

from oetrace.model.trace import Thread
from oetrace.symbolize.frames import Frame
from oetrace.views.found.timing import Split

LOCK, DISK, IDLE = "lock", "I/O", "idle"
REASONS = (LOCK, DISK, IDLE)  # What hurts comes first.


@dataclass
class WaitSite:
    """Every wait of one kind at one line of the user's code, in any thread of a process."""

    reason: str  # One of those above.
    place: str
    call: str  # What that line called, outside the user's code.
    process: str
    frames: tuple[Frame, ...]  # Of its longest wait, root first.
    threads: list[Thread] = field(default_factory=list)
    waits: int = 0
    total: int = 0
    worst: int = 0
    worst_at: int = 0


class Holder(NamedTuple):
    """A thread that released a lock while others waited."""

    thread: Thread
    place: str  # Where it did.
    total: int  # That others waited meanwhile.


@dataclass
class Lock:
    name: str | None  # Of the global variable.
    address: int | None  # None where the trace does not have it, so that the lock is known by its callers alone.
    process: str
    places: list[str] = field(default_factory=list)  # Where it was waited for, the longest first.
    holders: list[Holder] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)  # That waited.
    waits: int = 0
    total: int = 0
    worst: int = 0
    worst_at: int = 0


class ThreadSplit(NamedTuple):
    thread: Thread
    split: Split


class Whereabouts(NamedTuple):
    """Where a thread was at one moment."""

    thread: Thread
    state: str
    waits_for: str
    owner: Thread | None  # Of the mutex that it waits for.
    frames: tuple[Frame, ...]  # Root first.
