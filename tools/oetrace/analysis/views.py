"""Each view weighs a trace's stacks in its own way."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from oetrace.errors import CheckFailedError
from oetrace.model import Trace

SAMPLES, NANOSECONDS, BYTES = "samples", "nanoseconds", "bytes"


class Weights(NamedTuple):
    subject: str  # What was measured.
    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    notes: tuple[str, ...] = ()


def _cpu(trace: Trace, event: str | None) -> Weights:
    samples, counts = trace.samples, Counter(trace.samples.event)
    # Counts of different events cannot be added up. Unless told, take the one that tells where time goes.
    sampled = sorted(counts, key=lambda index: (trace.events[index].is_tracepoint, index))
    names = [trace.events[index].name for index in sampled]
    fitting = [index for index, name in zip(sampled, names, strict=True) if event in (None, name)]
    fitting = fitting or [index for index, name in zip(sampled, names, strict=True) if name.split(":")[0] == event]
    if not fitting:
        raise CheckFailedError(f"{trace.name} has no samples of '{event}', but has: {', '.join(names)}")
    chosen = fitting[0]
    rows = zip(samples.thread, samples.stack, samples.event, strict=True)
    weights = Counter((thread, stack) for thread, stack, index in rows if index == chosen)
    others = [f"{trace.events[index].name} ({counts[index]})" for index in sampled if index != chosen]
    notes = (f"{trace.name} also has samples of {', '.join(others)}: choose with --event",) if others else ()
    return Weights(trace.events[chosen].name, SAMPLES, weights, () if event else notes)


def _heap(trace: Trace, _: str | None) -> Weights:
    peaks = {}
    # The earliest of the largest dumps comes last.
    for dump in sorted(trace.heap_dumps, key=lambda dump: (sum(dump.live_bytes.values()), -dump.time)):
        peaks[dump.thread, dump.heap] = dump
    weights: Counter[tuple[int, int]] = Counter()
    for dump in peaks.values():
        weights.update({(dump.thread, stack): size for stack, size in dump.live_bytes.items()})
    return Weights("heap live at its peak", BYTES, weights)


def _funcgraph(trace: Trace, _: str | None) -> Weights:
    slices = trace.slices
    weights: Counter[tuple[int, int]] = Counter()
    for thread, stack, duration in zip(slices.thread, slices.stack, slices.duration, strict=True):
        weights[thread, stack] += duration
        weights[thread, trace.stacks.add(trace.stacks[stack][1:])] -= duration
    return Weights("time in kernel functions", NANOSECONDS, +weights)


def _sched(trace: Trace, _: str | None) -> Weights:
    switches, no_stack = trace.switches, trace.stacks.add(())
    weights: Counter[tuple[int, int]] = Counter()
    running: dict[int, tuple[int, int]] = {}
    for row in sorted(range(len(switches.time)), key=switches.time.__getitem__):
        if switches.cpu[row] in running:
            thread, since = running[switches.cpu[row]]
            weights[thread, no_stack] += switches.time[row] - since
        running[switches.cpu[row]] = switches.thread[row], switches.time[row]
    return Weights(f"running time over {len(switches.time)} context switches", NANOSECONDS, +weights)


# In order of preference, each with whether a trace has data for it.
VIEWS: dict[str, tuple[Callable[[Trace], object], Callable[[Trace, str | None], Weights]]] = {
    "heap": (lambda trace: trace.heap_dumps, _heap),
    "cpu": (lambda trace: trace.samples.time, _cpu),
    "funcgraph": (lambda trace: trace.slices.time, _funcgraph),
    "sched": (lambda trace: trace.switches.time, _sched),
}


def choose_view(trace: Trace, wanted: str | None) -> str:
    available = [name for name, (data, _) in VIEWS.items() if data(trace)]
    if not available:
        raise CheckFailedError("; ".join([f"{trace.name} holds no samples", *trace.warnings]))
    if wanted not in (None, *available):
        raise CheckFailedError(f"{trace.name} has no data for the view '{wanted}', but has for: {', '.join(available)}")
    return wanted or available[0]
