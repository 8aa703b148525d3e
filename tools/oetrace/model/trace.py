"""What every reader produces. Events are columns of numbers; what repeats is stored once and referred to by index."""

import enum
from array import array
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from oetrace.model.code import Kernel, Location, Mapping, MappingKind, Site

_Value = TypeVar("_Value", bound=Hashable)


class Table(list[_Value], Generic[_Value]):
    """A list in which `add` keeps each value once."""

    def __init__(self) -> None:
        super().__init__()
        self._indexes: dict[_Value, int] = {}

    def add(self, value: _Value) -> int:
        index = self._indexes.setdefault(value, len(self))
        if index == len(self):
            self.append(value)
        return index


class Thread(NamedTuple):
    pid: int
    tid: int
    name: str
    process: str


class Event(NamedTuple):
    name: str
    is_tracepoint: bool = False  # Each occurrence was recorded, so it does not tell where time goes.
    is_counted: bool = True  # If not, the profile has only the weights of its samples, and not how many there were.

    @property
    def tracepoint(self) -> str:
        """Without its group, which perf sets off with a colon and Perfetto with a slash. Empty for other events."""
        return self.name.replace(":", "/").rpartition("/")[2] if self.is_tracepoint else ""


CLOCK_EVENTS = ("cpu-clock", "task-clock")  # Their periods are nanoseconds.


def _column(code: str) -> "array[int]":
    return field(default_factory=partial(array, code))


@dataclass
class Samples:
    time: "array[int]" = _column("Q")  # Nanoseconds, as every time here.
    cpu: "array[int]" = _column("I")
    thread: "array[int]" = _column("I")
    event: "array[int]" = _column("I")
    stack: "array[int]" = _column("I")
    count: "array[int]" = _column("Q")  # More than 1 only in a profile that has been summed up already.
    weight: "array[int]" = _column("Q")  # Their periods: the events or nanoseconds that they stand for. 0 if not known.

    def add(self, time: int, cpu: int, thread: int, event: int, stack: int, *, count: int = 1, weight: int = 0) -> None:
        self.time.append(time)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.event.append(event)
        self.stack.append(stack)
        self.count.append(count)
        self.weight.append(weight)


Value = int | str


class LoggedKind(NamedTuple):
    name: str
    fields: tuple[str, ...]


@dataclass
class Log:
    """Every tracepoint that fired, with its fields, in order of time."""

    kinds: Table[LoggedKind] = field(default_factory=Table)
    contents: Table[tuple[Value, ...]] = field(default_factory=Table)

    time: "array[int]" = _column("Q")
    cpu: "array[int]" = _column("I")
    thread: "array[int]" = _column("I")
    kind: "array[int]" = _column("I")
    content: "array[int]" = _column("I")
    stack: "array[int]" = _column("I")

    def add(self, time: int, cpu: int, thread: int, kind: int, content: int, stack: int) -> None:
        self.time.append(time)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.kind.append(kind)
        self.content.append(content)
        self.stack.append(stack)

    def name(self, row: int) -> str:
        return self.kinds[self.kind[row]].name

    def fields(self, row: int) -> dict[str, Value]:
        return dict(zip(self.kinds[self.kind[row]].fields, self.contents[self.content[row]], strict=True))


class State(enum.IntEnum):
    RUNNING = enum.auto()
    RUNNABLE = enum.auto()
    SLEEPING = enum.auto()
    IO_WAIT = enum.auto()  # The kernel's D, which waiting for some of its locks is too.
    IDLE = enum.auto()  # A kernel thread with nothing to do.
    DEAD = enum.auto()
    WOKEN = enum.auto()  # Not a state, but the step from any kind of sleep to RUNNABLE.
    RENAMED = enum.auto()  # Nor is this: the thread goes on as it was, under another name.


INTERRUPT = -1


@dataclass
class Transitions:
    """In order of time. A context switch is two: one thread's from RUNNING, and then another's to it."""

    time: "array[int]" = _column("Q")
    cpu: "array[int]" = _column("I")
    thread: "array[int]" = _column("I")
    state: "array[int]" = _column("B")
    cause: "array[int]" = _column("i")  # The thread that woke it, or INTERRUPT; else the thread itself.
    stack: "array[int]" = _column("I")  # Of the cause.

    def add(self, time: int, cpu: int, thread: int, state: State, cause: int, stack: int) -> None:
        self.time.append(time)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.state.append(state)
        self.cause.append(cause)
        self.stack.append(stack)


class Activity(NamedTuple):
    kind: str  # One of the four below.
    name: str
    has_failed: bool = False


SYSTEM_CALL, HARD_INTERRUPT, SOFT_INTERRUPT, PAGE_FAULT = "system call", "interrupt", "soft interrupt", "page fault"


@dataclass
class Spans:
    """What the kernel did for a thread, or in its time. A page fault has no duration."""

    activities: Table[Activity] = field(default_factory=Table)

    time: "array[int]" = _column("Q")
    duration: "array[int]" = _column("Q")
    cpu: "array[int]" = _column("I")
    thread: "array[int]" = _column("I")
    activity: "array[int]" = _column("I")

    def add(self, time: int, duration: int, cpu: int, thread: int, activity: Activity) -> None:
        self.time.append(time)
        self.duration.append(duration)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.activity.append(self.activities.add(activity))


@dataclass
class Slices:
    """Finished calls. `stack` ends in the function that was called."""

    time: "array[int]" = _column("Q")
    duration: "array[int]" = _column("Q")
    own: "array[int]" = _column("Q")  # Without the calls that it made.
    thread: "array[int]" = _column("I")
    stack: "array[int]" = _column("I")

    def add(self, time: int, duration: int, own: int, thread: int, stack: int) -> None:
        self.time.append(time)
        self.duration.append(duration)
        self.own.append(own)
        self.thread.append(thread)
        self.stack.append(stack)


class Dump(NamedTuple):
    number: int
    time: int
    rows: int  # How many of the heap's changes lead up to it.


@dataclass
class Heap:
    """One heap of one process, as changes to what each stack holds. A free has a negative size and count."""

    thread: int  # The process's main thread.
    name: str
    dumps: list[Dump] = field(default_factory=list)  # Where there are any, only those moments are known.
    has_times: bool = True
    is_dumped_at_peak: bool = False
    start: int = 0
    end: int = 0

    time: "array[int]" = _column("Q")
    stack: "array[int]" = _column("I")
    size: "array[int]" = _column("q")
    count: "array[int]" = _column("q")

    def add(self, time: int, stack: int, size: int, count: int) -> None:
        self.time.append(time)
        self.stack.append(stack)
        self.size.append(size)
        self.count.append(count)


@dataclass
class Trace:
    name: str
    hostname: str = ""
    machine: str = ""
    kernel_release: str = ""
    kernel: Kernel = field(default_factory=Kernel)

    mappings: Table[Mapping] = field(default_factory=Table)
    sites: Table[Site] = field(default_factory=Table)
    stacks: Table[tuple[int, ...]] = field(default_factory=Table)  # Of sites, leaf first.
    threads: Table[Thread] = field(default_factory=Table)  # A thread has an entry for each name that it had.
    first_entries: dict[int, int] = field(default_factory=dict)  # For its later entries, where it has transitions.
    events: Table[Event] = field(default_factory=Table)

    samples: Samples = field(default_factory=Samples)
    log: Log = field(default_factory=Log)
    transitions: Transitions = field(default_factory=Transitions)
    spans: Spans = field(default_factory=Spans)
    slices: Slices = field(default_factory=Slices)
    heaps: list[Heap] = field(default_factory=list)
    focus: set[int] = field(default_factory=set)  # The IDs of what was asked for, where everything was recorded.
    launched: tuple[int, str] | None = None  # The PID and the name of the command that the recorder started.
    recorder_threads: set[int] = field(default_factory=set)  # That process's entries from before it was the command.
    hides_interrupts: bool = False  # A wake-up by an interrupt looks like one by the thread that it interrupted.

    warnings: list[str] = field(default_factory=list)
    perfetto: "PerfettoOrigin | None" = None

    def identity(self, thread: int) -> int:
        """The same for a thread under each of its names."""
        return self.first_entries.get(thread, thread)

    def asked_for(self) -> set[int]:
        """The threads that the recorder was asked for: all, unless it recorded more than those."""
        if not self.focus:
            return set(range(len(self.threads)))
        in_focus = {index for index, thread in enumerate(self.threads) if {thread.pid, thread.tid} & self.focus}
        return in_focus - self.recorder_threads

    def recorder_stack(self) -> int:
        """For memory that the recorder allocated for itself in the program's heap."""
        mapping = self.mappings.add(Mapping(MappingKind.NO_FILE, "[recorder]"))
        return self.stacks.add((self.sites.add(Site(mapping, 0, (Location("[recorder]"),))),))

    def replace_stacks(self, replacements: dict[int, int]) -> None:
        """In every row that has one of them."""
        if replacements:
            for column in (self.samples.stack, self.log.stack, self.transitions.stack, *(h.stack for h in self.heaps)):
                column[:] = array("I", (replacements.get(stack, stack) for stack in column))


@dataclass
class PerfettoOrigin:
    """What a bundle needs of a trace that was Perfetto's to begin with."""

    content: bytes
    frames: dict[tuple[str, bytes, int], int]  # The site of each path, raw Build ID and rel_pc.
    symbolized: set[int]  # The sites that it had symbols for already.
