"""What every reader produces. Events are columns of numbers; what repeats is stored once and referred to by index."""

import enum
from array import array
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, NamedTuple, TypeVar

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


class MappingKind(enum.IntEnum):
    FILE = enum.auto()
    VDSO = enum.auto()
    KERNEL = enum.auto()
    KERNEL_MODULE = enum.auto()
    NO_FILE = enum.auto()  # Generated code, or a page of the kernel's such as [vectors].
    UNMAPPED = enum.auto()


class Mapping(NamedTuple):
    """A piece of code in memory. Processes that map the same part of a file share one."""

    kind: MappingKind
    path: str
    build_id: str | None = None
    offset: int = 0  # In the file.
    size: int = 0
    start: int = 0  # In memory; kept for the kernel and its modules only.
    bits: int = 0  # Of the process, for a vDSO: a 64-bit kernel may have two.

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2] or self.path


UNMAPPED = Mapping(MappingKind.UNMAPPED, "[unknown]")


class Location(NamedTuple):
    function: str
    file: str | None = None
    line: int | None = None


class Site(NamedTuple):
    """An instruction. For a caller it lies inside the call, not at the return address."""

    mapping: int
    address: int  # An offset in the file, but the run-time address in the kernel and in unmapped memory.
    given: tuple[Location, ...] = ()  # Names that came with the trace, innermost first.


class Thread(NamedTuple):
    pid: int
    tid: int
    name: str
    process: str


class Event(NamedTuple):
    name: str
    is_tracepoint: bool = False


@dataclass
class Samples:
    time: "array[int]" = field(default_factory=partial(array, "Q"))  # Nanoseconds, as every time here.
    cpu: "array[int]" = field(default_factory=partial(array, "I"))
    thread: "array[int]" = field(default_factory=partial(array, "I"))
    event: "array[int]" = field(default_factory=partial(array, "I"))
    stack: "array[int]" = field(default_factory=partial(array, "I"))

    def add(self, time: int, cpu: int, thread: int, event: int, stack: int) -> None:
        self.time.append(time)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.event.append(event)
        self.stack.append(stack)


@dataclass
class Switches:
    """From `time` on, `cpu` runs `thread`. The thread before it was left in `previous_state`, the kernel's mask."""

    time: "array[int]" = field(default_factory=partial(array, "Q"))
    cpu: "array[int]" = field(default_factory=partial(array, "I"))
    thread: "array[int]" = field(default_factory=partial(array, "I"))
    previous_state: "array[int]" = field(default_factory=partial(array, "q"))

    def add(self, time: int, cpu: int, thread: int, previous_state: int) -> None:
        self.time.append(time)
        self.cpu.append(cpu)
        self.thread.append(thread)
        self.previous_state.append(previous_state)


@dataclass
class Slices:
    """Finished calls. `stack` ends in the function that was called."""

    time: "array[int]" = field(default_factory=partial(array, "Q"))
    duration: "array[int]" = field(default_factory=partial(array, "Q"))
    thread: "array[int]" = field(default_factory=partial(array, "I"))
    stack: "array[int]" = field(default_factory=partial(array, "I"))

    def add(self, time: int, duration: int, thread: int, stack: int) -> None:
        self.time.append(time)
        self.duration.append(duration)
        self.thread.append(thread)
        self.stack.append(stack)


@dataclass
class HeapDump:
    time: int
    thread: int  # The process's main thread.
    heap: str
    live_bytes: dict[int, int]  # By stack.


@dataclass
class Kernel:
    """Where the kernel lay in memory, which KASLR changes with each boot."""

    build_id: str | None = None
    anchor: str = "_text"
    anchor_address: int = 0  # 0 if the recording does not say.
    end_address: int = 0  # Of a symbol, where perf recorded one.
    kallsyms: bytes = b""
    module_build_ids: dict[str, str] = field(default_factory=dict)
    module_sections: dict[str, dict[str, int]] = field(default_factory=dict)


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
    threads: Table[Thread] = field(default_factory=Table)
    events: Table[Event] = field(default_factory=Table)

    samples: Samples = field(default_factory=Samples)
    switches: Switches = field(default_factory=Switches)
    slices: Slices = field(default_factory=Slices)
    heap_dumps: list[HeapDump] = field(default_factory=list)

    warnings: list[str] = field(default_factory=list)
    perfetto: "PerfettoOrigin | None" = None


@dataclass
class PerfettoOrigin:
    """What a bundle needs of a trace that was Perfetto's to begin with."""

    content: bytes
    frames: dict[tuple[str, bytes, int], int]  # The site of each path, raw Build ID and rel_pc.
    symbolized: set[int]  # The sites that it had symbols for already.


def mapping_kind(path: str) -> MappingKind:
    """Of a mapping in a process."""
    if path.startswith("[vdso"):
        return MappingKind.VDSO
    is_generated = not path or path.startswith(("[", "//anon", "/dev/zero", "/anon_", "/SYSV", "/tmp/perf-"))
    return MappingKind.NO_FILE if is_generated else MappingKind.FILE


def module_name(path: str) -> str:
    """A kernel module's name as the kernel has it, from its path or from [name]."""
    return path.strip("[]").rpartition("/")[2].partition(".ko")[0].replace("-", "_")
