"""Calls and the kernel's activities as timelines draw them: each inside its caller, and after the one before it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from oetrace.model import trace as model
from oetrace.symbolize.frames import Symbolizer


class Bar(NamedTuple):
    start: int
    end: int
    depth: int
    name: str
    kind: str  # An activity's, or CALL.


CALL = "call"
# Whether it is a CPU's, and the number of that CPU or the index of the thread.
Track = tuple[bool, int]


def bars_of(names: Symbolizer) -> dict[Track, list[Bar]]:
    """Interrupts are on their CPU's track, and everything else on its thread's. Each track is in order of start."""
    trace = names.trace
    spans, slices = trace.spans, trace.slices
    tracks: dict[Track, list[Bar]] = defaultdict(list)
    for time, duration, cpu, thread, index in zip(
        spans.time, spans.duration, spans.cpu, spans.thread, spans.activity, strict=True
    ):
        kind, name, _ = spans.activities[index]
        track = (True, cpu) if kind in (model.HARD_INTERRUPT, model.SOFT_INTERRUPT) else (False, thread)
        tracks[track].append(Bar(time, time + duration, 0, name, kind))
    label = cache(lambda stack: names.site(trace.stacks[stack][0]).frames[-1].label)
    for time, duration, thread, stack in zip(slices.time, slices.duration, slices.thread, slices.stack, strict=True):
        tracks[False, thread].append(Bar(time, time + duration, len(trace.stacks[stack]), label(stack), CALL))
    return {track: list(_nested(bars)) for track, bars in tracks.items()}


def _nested(bars: list[Bar]) -> Iterator[Bar]:
    """ftrace's text has times in microseconds and durations in nanoseconds, so its calls may seem to overlap."""
    around: list[Bar] = []
    levels: list[int] = []  # How deep each of those was in its call stack; 0 for an activity.
    for bar in _callers_first(bars):
        start = bar.start
        while around and (0 < bar.depth <= levels[-1] or (start >= around[-1].end and not 0 < levels[-1] < bar.depth)):
            start = max(start, around.pop().end)
            levels.pop()
        # Where the caller never ended, an earlier call one level up is no caller.
        while around and bar.start > around[-1].end + 1000:
            del around[-1], levels[-1]
        end = start + bar.end - bar.start
        if around:
            start, end = (max(around[-1].start, min(time, around[-1].end)) for time in (start, end))
        levels.append(bar.depth)
        around.append(bar._replace(start=start, end=end, depth=len(around)))
        yield around[-1]


def _callers_first(bars: list[Bar]) -> list[Bar]:
    """Bars come in order of their ends, so those that one encloses are right before it."""
    pending: list[tuple[Bar, list[Bar]]] = []
    for bar in bars:
        first = len(pending)
        while (
            first and bar.depth and pending[first - 1][0].depth > bar.depth and pending[first - 1][0].start >= bar.start
        ):
            first -= 1
        pending[first:] = [(bar, [inner for child, within in pending[first:] for inner in (child, *within)])]
    pending.sort(key=lambda entry: (entry[0].start, 0 if entry[0].depth else -entry[0].end))
    return [inner for bar, within in pending for inner in (bar, *within)]
