"""The table of presets. Each is a list of data sources, and engines look at those and never at its name."""

from typing import NamedTuple

from oetrace.base.errors import OetraceError
from oetrace.record.sources.base import Source
from oetrace.record.sources.boot import BOOT
from oetrace.record.sources.calls import CALLS
from oetrace.record.sources.function_graph import FUNCTION_GRAPH
from oetrace.record.sources.heap import ALLOCATOR_PROBES, HEAP
from oetrace.record.sources.kernel_events import (
    BLOCK_REQUESTS,
    FILE_CALLS,
    FILE_NAMES,
    INTERRUPTS,
    LOCK_CALLS,
    OFF_CPU_STACKS,
    PAGE_FAULTS,
    SAMPLES,
    SCHEDULING,
    SYSTEM_CALLS,
    TIMELINE,
)
from oetrace.record.sources.markers import MARKERS
from oetrace.record.sources.symptoms import (
    ALLOCATED_MEMORY,
    DIRTY_PAGES,
    EXITS,
    FAILURES,
    SERVICES,
    STARTS,
    VITALS,
    WAKE_UP_SOURCES,
)
from oetrace.record.sources.threads import ONE_MOMENT, THREADS
from oetrace.record.sources.triggers import TRIGGERS


class Preset(NamedTuple):
    name: str  # Perfetto's config for it is templates/NAME.cfg.
    summary: str
    engines: tuple[str, ...]  # In order of preference.
    sources: tuple[Source, ...]


# Markers come last, since they are taken wherever another source has tracefs mounted.
_USUAL = (TRIGGERS, MARKERS)
# `doctor` fails without one of these, even if it was not named.
ESSENTIAL = (
    Preset("cpu", "where CPU time goes", ("perf", "perfetto"), (SAMPLES, TIMELINE, *_USUAL)),
    Preset("sched", "who ran and who waited", ("perf", "perfetto", "lttng"), (SCHEDULING, INTERRUPTS, *_USUAL)),
    Preset(
        "system",
        "sched, with system calls, page faults and interrupts",
        ("perf", "perfetto", "lttng"),
        (SCHEDULING, SYSTEM_CALLS, INTERRUPTS, PAGE_FAULTS, *_USUAL),
    ),
    Preset(
        "blocked",
        "where threads wait, and who wakes them",
        ("perf", "perfetto"),
        (SCHEDULING, OFF_CPU_STACKS, THREADS, *_USUAL),
    ),
    Preset("funcgraph", "calls in the kernel", ("ftrace", "perfetto"), (FUNCTION_GRAPH, *_USUAL)),
    Preset("heap", "allocations", ("heaptrack", "lttng", "perfetto", "perf"), (HEAP, ALLOCATOR_PROBES, TRIGGERS)),
)
_FURTHER = (
    Preset(
        "why",
        "a check of each resource",
        ("perf",),
        (SCHEDULING, INTERRUPTS, BLOCK_REQUESTS, VITALS, EXITS, SERVICES, *_USUAL),
    ),
    Preset("memory", "what grows, and from which line", ("perf",), (ALLOCATED_MEMORY, *_USUAL)),
    Preset(
        "errors", "which failed call made a program fail", ("perf",), (FILE_NAMES, FAILURES, EXITS, SERVICES, *_USUAL)
    ),
    Preset("writes", "what wears the flash", ("perf",), (FILE_NAMES, DIRTY_PAGES, *_USUAL)),
    Preset("idle", "who wakes the CPUs", ("perf",), (SCHEDULING, INTERRUPTS, WAKE_UP_SOURCES, *_USUAL)),
    Preset(
        "startup",
        "where a program's time goes until it is ready",
        ("perf",),
        (SCHEDULING, OFF_CPU_STACKS, LOCK_CALLS, SAMPLES, STARTS, SERVICES, *_USUAL),
    ),
    Preset(
        "wall",
        "where the time goes, on the CPU and off it",
        ("perf",),
        (SCHEDULING, OFF_CPU_STACKS, LOCK_CALLS, SAMPLES, THREADS, *_USUAL),
    ),
    Preset("calls", "the calls of --function", ("perf",), (CALLS, *_USUAL)),
    Preset("io", "which file or disk is slow", ("perf",), (SCHEDULING, FILE_CALLS, BLOCK_REQUESTS, *_USUAL)),
    Preset("boot", "what this boot waited for", ("tracefs",), (BOOT,)),
    Preset("stacks", "where each thread of -p is right now", ("perf",), (ONE_MOMENT, THREADS)),
)
PRESETS = {preset.name: preset for preset in (*ESSENTIAL, *_FURTHER)}


def preset_called(name: str | None) -> Preset:
    if name not in PRESETS:
        wrong = f"there is no preset '{name}'" if name else "name a preset"
        raise OetraceError(f"{wrong}: choose from {', '.join(PRESETS)}")
    return PRESETS[name]
