"""What a view finds beside its weighted stacks. Times are nanoseconds. docs/formats.md describes each field."""

from dataclasses import dataclass, field
from typing import NamedTuple

from oetrace.model.trace import Thread
from oetrace.symbolize.frames import Frame

THREAD_OR_INTERRUPT = "thread or interrupt"  # The waker is the thread that was running, and may have had no part in it.


class Stack(NamedTuple):
    thread: Thread
    frames: tuple[Frame, ...]  # Root first.
    weight: int


class CpuTime(NamedTuple):
    cpu: int
    busy: int
    idle: int
    switches: int


@dataclass
class TaskTime:
    """Of a thread, or of all threads of a process."""

    pid: int
    tid: int | None
    name: str
    process: str
    running: int = 0
    runnable: int = 0
    sleeping: int = 0
    io_wait: int = 0
    switches: int = 0
    preemptions: int = 0
    wakeups: int = 0
    latency: int = 0  # From each wake-up until it ran, added up.
    worst_latency: int = 0
    system_calls: int = 0
    page_faults: int = 0


@dataclass
class CallTime:
    """Of a system call in one process, of an interrupt, or of a function."""

    name: str
    process: str | None = None
    pid: int | None = None
    count: int = 0
    failed: int = 0
    total: int = 0
    own: int = 0
    worst: int = 0


@dataclass
class Wait:
    """Every time that a thread waited in one place and was woken from one other."""

    thread: Thread
    frames: tuple[Frame, ...]
    woken_by: str  # thread, interrupt, THREAD_OR_INTERRUPT, or unknown: the wake-up is not in the trace.
    waker: Thread | None
    waker_frames: tuple[Frame, ...]
    is_io: bool
    count: int = 0
    total: int | None = 0  # These two are None where the trace has no times of switches.
    worst: int | None = 0


@dataclass
class HeapUse:
    thread: Thread
    name: str
    has_times: bool  # Else each time is the number of a dump.
    allocations: int
    allocated_bytes: int
    peak_bytes: int
    peak_time: int
    peak_dump: int | None
    dumps: int
    end_bytes: int
    curve: list[tuple[int, int]]  # Time and live bytes, keeping each peak.
    peak: list[Stack]  # Each of these three is heaviest first.
    leaks: list[Stack]
    allocated: list[Stack]


class LoggedEvent(NamedTuple):
    time: int
    cpu: int
    thread: Thread
    name: str
    fields: dict[str, int | str]
    frames: tuple[Frame, ...]


@dataclass
class Findings:
    cpus: list[CpuTime] = field(default_factory=list)
    process_times: list[TaskTime] = field(default_factory=list)
    thread_times: list[TaskTime] = field(default_factory=list)
    system_calls: list[CallTime] = field(default_factory=list)
    interrupts: list[CallTime] = field(default_factory=list)
    waits: list[Wait] = field(default_factory=list)
    calls: list[CallTime] = field(default_factory=list)
    heaps: list[HeapUse] = field(default_factory=list)
    events: list[LoggedEvent] = field(default_factory=list)
