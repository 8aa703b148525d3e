"""The options of a recording, whichever preset it is of."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from oetrace.codecs.probes import Candidates, Placement, Probe

MAX_STACK_BYTES, MAX_SECONDS, MAX_SIZE_BYTES = 65528, 10**6, 1 << 40
# Not a counter with modifiers. perf's terms may follow, as in timer:hrtimer_start/call-graph=no/.
_TRACEPOINT = re.compile(r"(?!mem:)([\w-]+):(?![ukhIGHpPSDWeb]{1,4}(?:/|$))(\w+)(/[^/]+/)?", re.ASCII)


def tracepoint_in(event: str) -> str | None:
    """As GROUP/NAME, if that is what perf's name of an event stands for."""
    found = _TRACEPOINT.fullmatch(event)
    return f"{found[1]}/{found[2]}" if found else None


@dataclass(kw_only=True)
class Options:
    engine: str | None = None  # None for the first that the device can run.
    command: list[str] = field(default_factory=list)
    processes: list[str] = field(default_factory=list)
    duration: float | None = None
    ring: bool = False
    max_bytes: int | None = None
    buffer_bytes: int | None = None

    frequency: int | None = None  # None for the engine's own.
    unwind: str = "auto"
    stack_bytes: int = 8192
    pauses: bool = False

    roots: list[str] = field(default_factory=list)
    filters: list[str] = field(default_factory=list)
    depth: int = 0

    sampling_interval: int | None = None  # In bytes of the heap.
    dump_interval: float | None = None

    events: list[str] = field(default_factory=list)  # As perf names them.
    has_markers: bool = True
    stop_marker: str | None = None
    stop_delay: int | None = None  # In nanoseconds.

    functions: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    probed_files: list[str] = field(default_factory=list)  # Where to look for the functions, on the device.
    # These two need a store and a disassembler, which only a host has.
    find_probes: Callable[[Candidates], Placement] | None = None
    find_results: Callable[[bytes, list[Probe]], list[Probe]] | None = None

    config: str | None = None  # The user's own, for Perfetto.

    @property
    def tracepoints(self) -> list[str]:
        """Those among `events`."""
        return list(filter(None, map(tracepoint_in, self.events)))

    @property
    def terms(self) -> dict[str, str]:
        """perf's terms by tracepoint, for those among `events` that were given some."""
        found = filter(None, map(_TRACEPOINT.fullmatch, self.events))
        return {f"{event[1]}/{event[2]}": event[3] for event in found if event[3]}

    @property
    def counters(self) -> list[str]:
        """The rest of `events`."""
        return [event for event in self.events if not tracepoint_in(event)]

    @property
    def kernel_functions(self) -> list[str]:
        """Those that a function graph is limited to. Its roots have to be among them."""
        return self.filters + self.roots if self.filters else []

    @property
    def seconds(self) -> str:
        """The duration as `sleep` takes it, or nothing."""
        return f"{self.duration:f}".rstrip("0").rstrip(".") if self.duration else ""
