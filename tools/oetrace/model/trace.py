"""What every reader produces: tables of numbers, and lists that hold once what those refer to."""

import re
from collections import abc
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oetrace.model.code import Loaded, Location, Mapping, MappingKind, Site
from oetrace.model.crashes import Crash, OpenCore
from oetrace.model.device import Device
from oetrace.model.fields import EventKind
from oetrace.model.gaps import Gaps
from oetrace.model.incidents import Incident
from oetrace.model.matching import Matching
from oetrace.model.provenance import Provenance
from oetrace.model.rows import Allocations, Counters, Events, Samples, Slices, State, States
from oetrace.model.snapshots import OpenFiles, ThreadView
from oetrace.model.sorting import NO_ROW, latest_until, value_at
from oetrace.model.stacks import Stacks
from oetrace.model.table import Column, Interned, mask

RECORDER = "[recorder]"


class Thread(NamedTuple):
    pid: int
    tid: int
    name: str
    process: str

    @property
    def is_recorders(self) -> bool:
        return self.process == RECORDER


class SampledEvent(NamedTuple):
    name: str
    is_tracepoint: bool = False  # Each occurrence was recorded, so it does not tell where time goes.
    is_counted: bool = True  # If not, the profile has only the weights of its samples, and not how many there were.

    @property
    def tracepoint(self) -> str:
        """Without its group, which perf sets off with a colon and Perfetto with a slash. Empty for other events."""
        name = without_settings(self.name)
        return name.replace(":", "/").rpartition("/")[2] if self.is_tracepoint else ""


def without_settings(event: str) -> str:
    """perf keeps them in an event's name, as in cpu-clock/freq=999/."""
    return re.sub(r"/(period|freq|call-graph|(no-)?overwrite)\b.*", "", event)


CLOCK_EVENTS = ("cpu-clock", "task-clock")  # Their periods are nanoseconds.


class Activity(NamedTuple):
    """What a slice is."""

    kind: str  # One of those below.
    name: str  # Empty for a call, which its stack names.
    has_failed: bool = False


SYSTEM_CALL, HARD_INTERRUPT, SOFT_INTERRUPT, PAGE_FAULT = "system call", "interrupt", "soft interrupt", "page fault"
CALL, SPAN, INSTANT = "call", "span", "instant"
PROBED_CALL, BLOCK_REQUEST = "probed call", "block request"
# These two are moments: the start of a call that did not return, and the end of one whose callee could not be followed.
UNRETURNED_CALL, TAIL_CALL = "unreturned call", "tail call"
INITCALL, DRIVER_PROBE, MODULE_LOAD, SERVICE = "initcall", "driver probe", "module", "service"
INITRAMFS = "initramfs"
BOOT_STEPS = (INITCALL, DRIVER_PROBE, MODULE_LOAD, SERVICE, INITRAMFS)
INTERRUPTS = (HARD_INTERRUPT, SOFT_INTERRUPT)
KERNEL_ACTIVITIES = (SYSTEM_CALL, *INTERRUPTS, PAGE_FAULT)
PROGRAMS_OWN = (SPAN, INSTANT)


class Track(NamedTuple):
    """Of a counter, or of spans that belong to no single thread. With neither ID it is the whole device's."""

    name: str
    pid: int | None = None
    cpu: int | None = None
    unit: str = ""
    number: int = 0  # Tells apart tracks that are alike in all else.


CPU_FREQUENCY, CPU_IDLE_STATE = "cpu frequency", "cpu idle state"


class Dump(NamedTuple):
    number: int
    time: int
    rows: int  # How many of the heap's changes lead up to it.


KMEMLEAK = "kmemleak"  # The name of the heap that has the kernel's leaked objects.


@dataclass
class Heap:
    """One heap of one process."""

    thread: int  # The process's main thread.
    name: str
    changes: Allocations = field(default_factory=Allocations)
    dumps: list[Dump] = field(default_factory=list)  # Where there are any, only those moments are known.
    has_times: bool = True
    is_dumped_at_peak: bool = False
    start: int = 0
    end: int = 0
    unfollowed_bytes: int = 0  # Allocated without the recorder learning where, and so in no figure.
    is_heaptracks: bool = False
    has_lost_events: bool = False  # Some calls of the allocator may be missing, at any time.
    is_cut_off: bool = False  # The recorder did not get to write its last records.
    lives_until: int | None = (
        None  # When its process ended, or MAX_TIME if it did not. None if the trace does not tell.
    )
    earlier_rows: int = 0  # So many changes are from before the selected time. They tell what was live by then.


_RECORDER = Mapping(MappingKind.NO_FILE, RECORDER)
_SIGNAL, SIGNAL_FRAME = Mapping(MappingKind.NO_FILE, "[signal]"), "<signal handler called>"


@dataclass
class Trace:
    name: str
    device: Device = field(default_factory=Device)
    provenance: Provenance = field(default_factory=Provenance)

    mappings: Interned[Mapping] = field(default_factory=Interned)
    sites: Interned[Site] = field(default_factory=Interned)
    stacks: Stacks = field(default_factory=Stacks)
    threads: Interned[Thread] = field(default_factory=Interned)  # A thread has an entry for each name that it had.
    sampled_events: Interned[SampledEvent] = field(default_factory=Interned)
    kinds: list[EventKind] = field(default_factory=list)
    activities: Interned[Activity] = field(default_factory=Interned)
    tracks: Interned[Track] = field(default_factory=Interned)

    samples: Samples = field(default_factory=Samples)
    events: Events = field(default_factory=Events)
    states: States = field(default_factory=States)
    slices: Slices = field(default_factory=Slices)
    counters: Counters = field(default_factory=Counters)
    heaps: list[Heap] = field(default_factory=list)
    gaps: Gaps = field(default_factory=Gaps)

    # For each process: the files of code of its last program, by which the addresses of its data are placed too.
    loaded: abc.Mapping[int, list[Loaded]] = field(default_factory=dict)
    compat_threads: set[int] = field(default_factory=set)  # They made system calls as 32-bit code on a 64-bit kernel.
    entry_sites: set[int] = field(default_factory=set)  # Those known to be a function's first instruction.
    thread_views: list[ThreadView] = field(default_factory=list)
    crashes: list[Crash] = field(default_factory=list)
    core: OpenCore | None = None  # From when it is read until its crash has a cause.
    incident: Incident | None = None
    open_files: list[OpenFiles] = field(default_factory=list)
    file_lock_holders: dict[int, int] = field(default_factory=dict)  # By the process that waits for each.
    boot_end: int | None = None  # As the init system tells it.

    warnings: list[str] = field(default_factory=list)

    @property
    def has_events(self) -> bool:
        """Whether it is a trace, and not only a crash or a heap."""
        return bool(len(self.events) or len(self.samples) or len(self.slices))

    def extent(self) -> tuple[int, int]:
        """The first and the last moment that the trace tells of."""
        columns = [self.samples.time, self.events.time, self.counters.time]
        columns += [self.slices.time, self.slices.time + self.slices.duration]
        moments = [int(moment) for times in columns if len(times) for moment in (times.min(), times.max())]
        moments += [moment for heap in self.heaps for moment in (heap.start, heap.end)]
        return 0 if self.provenance.is_of_boot else min(moments, default=0), max(moments, default=0)

    def thread_ids(self) -> Column:
        """Returns the TID of each entry of `threads`."""
        return np.array([thread.tid for thread in self.threads], np.int64)

    def asked_for(self) -> Column:
        """For each thread, whether the recorder was asked for it: all, unless it recorded more than those."""
        focus = self.provenance.focus
        if not focus:
            return np.ones(len(self.threads), bool)
        is_asked_for = mask(self.threads, lambda thread: thread.pid in focus or thread.tid in focus)
        is_asked_for[list(self.provenance.recorder_threads)] = False
        return is_asked_for

    def threads_known_until(self, threads: Column, times: Column) -> Column:
        """As `Gaps.known_until`. A thread may move to any CPU that has a gap, but not while it is seen to run."""
        until, tids = self.gaps.hiding_threads().known_until(times), self.thread_ids()
        runs = self.states[self.states.state == State.RUNNING]
        runs = runs[np.lexsort((runs.time, tids[runs.thread]))]
        run = latest_until(tids[runs.thread], runs.time, tids[threads], times)
        return np.maximum(until, value_at(runs.time + runs.duration, run, 0))

    def matching(self, pattern: str) -> Matching:
        return Matching(self.kinds, self.events.kind, self.events.content, pattern)

    def has_recorded(self, pattern: str) -> bool:
        """Whether it has such tracepoints. Only perf also tells of those that never fired."""
        names = {kind.name for kind in self.kinds} | {event.tracepoint for event in self.sampled_events}
        return any(re.fullmatch(pattern, name) for name in names)

    def has_lost_numbers(self, pattern: str, name: str) -> bool:
        """Whether such events lack that field as a number, as they may after the kernel has printed them."""
        fields = (kind.fields.get(name) for kind in self.kinds if re.fullmatch(pattern, kind.name))
        return not all(field and field.has_numbers for field in fields)

    def slices_of(self, *kinds: str) -> Slices:
        """Their `parent` goes on referring to the rows of all slices."""
        is_wanted = mask(self.activities, lambda activity: activity.kind in kinds)
        return self.slices[slice(None) if is_wanted.all() else is_wanted.take(self.slices.activity)]

    def add_slices(self, slices: Slices) -> None:
        if (slices.parent != NO_ROW).any():
            slices.parent = np.where(slices.parent == NO_ROW, NO_ROW, slices.parent + len(self.slices))
        self.slices = Slices.joined([self.slices, slices])

    def add_counters(self, counters: Counters) -> None:
        self.counters = Counters.joined([self.counters, counters])
        self.counters.sort(self.counters.time)

    def recorder_stack(self) -> int:
        """For memory that the recorder allocated for itself in the program's heap."""
        site = Site(self.mappings.add(_RECORDER), 0, (Location(_RECORDER.path),))
        return self.stacks.add((self.sites.add(site),))

    def signal_site(self) -> int:
        """Stands in a crashed thread's stack between a signal's handler and what that interrupted."""
        return self.sites.add(Site(self.mappings.add(_SIGNAL), 0, (Location(SIGNAL_FRAME),)))

    def is_recorders(self, stack: int) -> bool:
        sites = self.stacks[stack]
        return len(sites) == 1 and self.mappings[self.sites[sites[0]].mapping] == _RECORDER

    def replace_stacks(self, replacements: dict[int, int]) -> None:
        """In every row that has one of them."""
        if not replacements:
            return
        new = np.arange(len(self.stacks), dtype=np.int32)
        new[list(replacements)] = list(replacements.values())
        self.samples.stack, self.events.stack = new[self.samples.stack], new[self.events.stack]
        self.states.stack, self.states.waker_stack = new[self.states.stack], new[self.states.waker_stack]
        for heap in self.heaps:
            heap.changes.stack = new[heap.changes.stack]
