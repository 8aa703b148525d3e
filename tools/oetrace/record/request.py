"""What the user asked to record."""

import math
import re
from dataclasses import dataclass, field

from oetrace.base.errors import OetraceError
from oetrace.record.presets import Preset

MAX_STACK_BYTES = 65528
_MAX_SECONDS, _MAX_SIZE_BYTES, _MAX_DEPTH = 10**6, 1 << 40, 1000
# tracefs would take other characters for commands, such as "vfs_read:traceoff".
_FUNCTION_PATTERN = re.compile(r"[\w.*?\[\]]+(:mod:[\w*]+)?", re.ASCII)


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

    config: str | None = None  # The user's own, for Perfetto.

    @property
    def engines(self) -> tuple[str, ...]:
        """Those that could do it, in order of preference."""
        if self.engine:
            return (self.engine,)
        return ("perfetto",) if self._needs_heapprofd else self.preset.engines

    @property
    def _has_heap_intervals(self) -> bool:
        return self.sampling_interval is not None or self.dump_interval is not None

    @property
    def _needs_heapprofd(self) -> bool:
        return self.preset.watches_heap and (bool(self.processes) or self._has_heap_intervals)

    @property
    def seconds(self) -> str:
        """The duration as `sleep` takes it, or nothing."""
        return f"{self.duration:f}".rstrip("0").rstrip(".") if self.duration else ""

    def check(self) -> None:
        if self.engine not in (None, *self.preset.engines):
            raise OetraceError(f"the engines for {self.preset.name} are: {', '.join(self.preset.engines)}")
        self._check_numbers()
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

    def _check_heap(self) -> None:
        if self.processes and self.command:
            raise OetraceError("heap takes a command or -p, and not both")
        if not (self.processes or self.command or self.config):
            raise OetraceError("heap needs a program: give a command after --, or a running process with -p")
        if self._needs_heapprofd and self.engine not in (None, "perfetto"):
            raise OetraceError(
                f"{self.engine} has to start the program, and sees all that it allocates: "
                "-p, --sampling-interval and --dump-interval are for --engine perfetto"
            )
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
