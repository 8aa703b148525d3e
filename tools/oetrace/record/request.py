"""What the user asked to record."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from oetrace.base.errors import OetraceError
from oetrace.codecs.probes import Candidates, Placement
from oetrace.record.presets import Preset

MAX_STACK_BYTES = 65528
_MAX_SECONDS, _MAX_SIZE_BYTES, _MAX_DEPTH = 10**6, 1 << 40, 1000
# tracefs would take other characters for commands, such as "vfs_read:traceoff".
_FUNCTION_PATTERN = re.compile(r"[\w.*?\[\]]+(:mod:[\w*]+)?", re.ASCII)
_TRACEPOINT = re.compile(r"(?!mem:)([\w-]+):(?![ukhIGHpPSDWeb]{1,4}$)(\w+)", re.ASCII)  # Not a counter with modifiers.
_EVENT = re.compile(r"\w[\w.:,=/@*-]{0,199}", re.ASCII)
_MAX_MARKER_BYTES = 100
_ENGINES_FOR_A_RUNNING_HEAP = ("perfetto", "perf")


def tracepoint_in(event: str) -> str | None:
    """As GROUP/NAME, if that is what perf's name of an event stands for."""
    found = _TRACEPOINT.fullmatch(event)
    return f"{found[1]}/{found[2]}" if found else None


@dataclass
class Request:
    preset: Preset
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
    find_probes: Callable[[Candidates], Placement] | None = None  # It needs a store, and the recorder knows of none.

    config: str | None = None  # The user's own, for Perfetto.

    @property
    def engines(self) -> tuple[str, ...]:
        """Those that could do it, in order of preference."""
        if self.engine:
            return (self.engine,)
        if self.preset.watches_heap and self._has_heap_intervals:
            return ("perfetto",)
        if self.preset.watches_heap and self.processes:
            return _ENGINES_FOR_A_RUNNING_HEAP
        needs_perf = self.counters or (self.events and self.preset.samples_stacks)
        return ("perf",) if needs_perf else self.preset.engines

    @property
    def tracepoints(self) -> list[str]:
        """Those among `events`."""
        return list(filter(None, map(tracepoint_in, self.events)))

    @property
    def counters(self) -> list[str]:
        """The rest of `events`."""
        return [event for event in self.events if not tracepoint_in(event)]

    @property
    def stop_marker_parts(self) -> list[str]:
        """What stands between the characters that tracefs would take for its own syntax."""
        return re.findall(r'[^*?[\\"]+', self.stop_marker or "")

    @property
    def _has_heap_intervals(self) -> bool:
        return self.sampling_interval is not None or self.dump_interval is not None

    @property
    def seconds(self) -> str:
        """The duration as `sleep` takes it, or nothing."""
        return f"{self.duration:f}".rstrip("0").rstrip(".") if self.duration else ""

    def check(self) -> None:
        if self.engine not in (None, *self.preset.engines):
            raise OetraceError(f"the engines for {self.preset.name} are: {', '.join(self.preset.engines)}")
        self._check_numbers()
        self._check_events()
        self._check_stopping()
        self._check_subject()
        if (self.roots or self.filters or self.depth) and not self.preset.follows_kernel_calls:
            raise OetraceError("--root, --filter and --depth are for funcgraph")
        for pattern in [*self.roots, *self.filters]:
            if not _FUNCTION_PATTERN.fullmatch(pattern):
                raise OetraceError(f"'{pattern}' is not a kernel function's name, or a pattern with * for one")
        if self.preset.watches_heap:
            self._check_heap()
        elif self._has_heap_intervals:
            raise OetraceError("--sampling-interval and --dump-interval are for heap")
        if self.config is not None and (self.ring or self.buffer_bytes or self.roots or self.filters or self.depth):
            raise OetraceError("with --config, buffers and functions are set in that file")
        if self.config is not None and self._has_heap_intervals:
            raise OetraceError("with --config, intervals are set in that file")

    def _check_events(self) -> None:
        if not self.events:
            return
        for event in self.events:
            if not _EVENT.fullmatch(event):
                raise OetraceError(f"'{event}' is not the name of an event: 'perf list' on the device shows them")
        if not self.preset.tracepoints:
            raise OetraceError(f"-e is not for {self.preset.name}")
        if self.config is not None:
            raise OetraceError("with --config, events are set in that file")
        if self.engine not in (None, "perf") and (self.counters or self.preset.samples_stacks):
            raise OetraceError(f"only --engine perf can sample '{(self.counters or self.events)[0]}'")

    def _check_stopping(self) -> None:
        marker = self.stop_marker
        if (marker is not None or self.stop_delay is not None) and self.preset.ends_at_once:
            raise OetraceError(
                f"{self.preset.name} ends at once, so it has no use for --stop-on-marker or --stop-on-delay"
            )
        if marker is None:
            return
        if not (marker.isprintable() and 0 < len(marker.encode()) <= _MAX_MARKER_BYTES):
            raise OetraceError(f"--stop-on-marker takes one line of 1 to {_MAX_MARKER_BYTES} bytes")
        if not "".join(self.stop_marker_parts).strip():
            raise OetraceError(
                '--stop-on-marker needs some text beside * ? [ \\ and ", which the kernel cannot look for'
            )

    def _check_subject(self) -> None:
        preset = self.preset
        if (self.functions or self.arguments or self.probed_files) and not preset.probes_functions:
            raise OetraceError("--function, --args and --in are for calls")
        if preset.probes_functions and not self.functions:
            raise OetraceError("calls needs --function NAME")
        if preset.probes_functions and self.processes and self.command:
            raise OetraceError("calls takes a command or -p, and not both")
        if preset.stops_threads and (self.command or self.duration or self.ring or not self.processes):
            raise OetraceError("stacks takes running processes with -p, and no command, --duration or --ring")
        if preset.reads_boot and (self.command or self.processes or self.duration or self.ring):
            raise OetraceError("boot fetches what the kernel has recorded, so it takes no command, -p, -d or --ring")

    def _check_heap(self) -> None:
        if self.processes and self.command:
            raise OetraceError("heap takes a command or -p, and not both")
        if not (self.processes or self.command or self.config):
            raise OetraceError("heap needs a program: give a command after --, or a running process with -p")
        if self.engine not in (None, *_ENGINES_FOR_A_RUNNING_HEAP) and (self.processes or self._has_heap_intervals):
            raise OetraceError(
                f"{self.engine} has to start the program, and sees all that it allocates: "
                "-p, --sampling-interval and --dump-interval are for --engine perfetto"
            )
        if self.engine == "perf" and self._has_heap_intervals:
            raise OetraceError("perf sees every allocation: --sampling-interval and --dump-interval are for Perfetto")
        if self.ring:
            raise OetraceError("heap needs every allocation from the start, so it cannot use --ring")

    def _check_numbers(self) -> None:
        if self.duration is not None and not (math.isfinite(self.duration) and 0.001 <= self.duration <= _MAX_SECONDS):
            raise OetraceError(f"--duration must be at least 0.001 seconds, and at most {_MAX_SECONDS}")
        if self.dump_interval is not None and not 0.01 <= self.dump_interval <= _MAX_SECONDS:
            raise OetraceError(f"--dump-interval must be at least 0.01 seconds, and at most {_MAX_SECONDS}")
        if self.sampling_interval is not None and not 1 <= self.sampling_interval <= _MAX_SIZE_BYTES:
            raise OetraceError(f"--sampling-interval must be from 1 to {_MAX_SIZE_BYTES} bytes")
        if self.frequency is not None and self.frequency < 1:
            raise OetraceError("--frequency must be at least 1")
        if not 0 < self.stack_bytes <= MAX_STACK_BYTES:
            raise OetraceError(f"--stack-size must be from 1 to {MAX_STACK_BYTES}, which is the kernel's limit")
        if not all(size is None or 0 < size <= _MAX_SIZE_BYTES for size in (self.max_bytes, self.buffer_bytes)):
            raise OetraceError(f"--max-size and --buffer must be from 1 to {_MAX_SIZE_BYTES >> 20} MiB")
        if not 0 <= self.depth <= _MAX_DEPTH:
            raise OetraceError(f"--depth must be from 1 to {_MAX_DEPTH}")
