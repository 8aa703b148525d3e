"""What the user asked to record."""

import math
import re
from dataclasses import dataclass

from oetrace.base.errors import OetraceError
from oetrace.record.options import MAX_SECONDS, MAX_SIZE_BYTES, MAX_STACK_BYTES, Options
from oetrace.record.presets import PRESETS, Preset
from oetrace.record.sources.base import Source
from oetrace.record.sources.kernel_events import SAMPLES, SCHEDULING

_EVENT = re.compile(r"\w[\w.:,=/@*-]{0,199}", re.ASCII)


@dataclass
class Request(Options):
    preset: Preset

    def __post_init__(self) -> None:
        if self.duration is None and not (self.command or self.ring):
            self.duration = next((source.seconds for source in self.preset.sources if source.seconds), None)

    @property
    def engines(self) -> tuple[str, ...]:
        """Those that could do it, in order of preference."""
        if self.engine:
            return (self.engine,)
        if self.counters or self.terms or (self.events and self.only_samples):
            return ("perf",)
        narrowed = (source.preferred_engines(self) for source in self.preset.sources)
        return next(filter(None, narrowed), self.preset.engines)

    def has(self, source: Source) -> bool:
        return source in self.preset.sources

    def sources(self, engine: str) -> list[Source]:
        """Those that this recording has, if that engine makes it."""
        return [s for s in self.preset.sources if s.is_wanted(self) and (not s.engines or engine in s.engines)]

    def preset_tracepoints(self, engine: str) -> list[str]:
        return list(dict.fromkeys(event for source in self.sources(engine) for event in source.tracepoints))

    @property
    def stacks_at(self) -> list[str]:
        return [event for source in self.preset.sources for event in source.stacks_at]

    def has_stacks(self, engine: str) -> bool:
        """perf takes them at the tracepoints of -e too."""
        return any(source.has_stacks for source in self.sources(engine)) or (
            engine == "perf" and bool(self.tracepoints)
        )

    @property
    def only_samples(self) -> bool:
        return self.has(SAMPLES) and not self.has(SCHEDULING)

    @property
    def ends_at_once(self) -> bool:
        return any(source.ends_at_once for source in self.preset.sources)

    def check(self) -> None:
        if self.engine not in (None, *self.preset.engines):
            raise OetraceError(f"the engines for {self.preset.name} are: {', '.join(self.preset.engines)}")
        self._check_numbers()
        self._check_events()
        for source in (source for preset in PRESETS.values() for source in preset.sources):
            if source.is_asked_for(self) and not self.has(source):
                raise OetraceError(source.flags)
        for source in self.preset.sources:
            source.check(self)
        if self.config is not None and (self.ring or self.buffer_bytes):
            raise OetraceError("with --config, buffers are set in that file")
        if not all(name.strip() for name in self.processes):
            raise OetraceError("-p takes a PID or a name, and was given nothing")

    def _check_events(self) -> None:
        if not self.events:
            return
        for event in self.events:
            if not _EVENT.fullmatch(event):
                raise OetraceError(f"'{event}' is not the name of an event: 'perf list' on the device shows them")
        if not any(source.tracepoints for source in self.preset.sources):
            raise OetraceError(f"-e is not for {self.preset.name}")
        if self.config is not None:
            raise OetraceError("with --config, events are set in that file")
        if self.engine not in (None, "perf") and (self.counters or self.terms or self.only_samples):
            raise OetraceError(f"only --engine perf can sample '{(self.counters or self.events)[0]}'")

    def _check_numbers(self) -> None:
        if self.duration is not None and not (math.isfinite(self.duration) and 0.001 <= self.duration <= MAX_SECONDS):
            raise OetraceError(f"--duration must be at least 0.001 seconds, and at most {MAX_SECONDS}")
        if self.frequency is not None and self.frequency < 1:
            raise OetraceError("--frequency must be at least 1")
        if not 0 < self.stack_bytes <= MAX_STACK_BYTES:
            raise OetraceError(f"--stack-size must be from 1 to {MAX_STACK_BYTES}, which is the kernel's limit")
        if not all(size is None or 0 < size <= MAX_SIZE_BYTES for size in (self.max_bytes, self.buffer_bytes)):
            raise OetraceError(f"--max-size and --buffer must be from 1 to {MAX_SIZE_BYTES >> 20} MiB")
