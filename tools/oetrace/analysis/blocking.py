"""The blocked view: where each thread slept and for how long, and who woke it."""

from collections import Counter
from functools import cache

from oetrace.analysis.findings import Findings, Wait
from oetrace.analysis.selection import Selection
from oetrace.analysis.states import intervals
from oetrace.analysis.weights import NANOSECONDS, Weights
from oetrace.model import INTERRUPT, State
from oetrace.symbolize.frames import Symbolizer


def blocked_view(names: Symbolizer, selection: Selection) -> Weights:
    """A wait lasts until the thread runs again. Being preempted is not being blocked, nor is a worker's idling."""
    trace, chosen = names.trace, selection.threads(names.trace)
    rows, no_stack, frames_of = trace.transitions, trace.stacks.add(()), cache(names.stack)
    weights: Counter[tuple[int, int]] = Counter()
    lengths: dict[tuple[int, int, bool, int | None, int], list[int]] = {}
    asleep: dict[int, tuple[int, list[int]]] = {}  # Each thread's latest wait: its stack, and its entry in `lengths`.
    for thread, state, start, end, _, opening, closing in intervals(trace):
        if thread in chosen and state in (State.SLEEPING, State.IO_WAIT) and opening is not None:
            weights[thread, rows.stack[opening]] += end - start
            cause, waker_stack = (None, no_stack) if closing is None else (rows.cause[closing], rows.stack[closing])
            where = thread, rows.stack[opening], state == State.IO_WAIT, cause, waker_stack
            lengths.setdefault(where, []).append(end - start)
            asleep[thread] = rows.stack[opening], lengths[where]
        elif (wait_before := asleep.pop(thread, None)) and state == State.WOKEN:
            weights[thread, wait_before[0]] += end - start
            wait_before[1][-1] += end - start

    waits: dict[tuple[object, ...], Wait] = {}
    for (thread, stack, is_io, cause, waker_stack), found in lengths.items():
        kind = "unknown" if cause in (None, thread) else "interrupt" if cause == INTERRUPT else "thread"
        waker = trace.threads[cause] if cause is not None and kind == "thread" else None
        # Below an interrupt lies whatever happened to be running.
        waker_frames = tuple(frame for frame in frames_of(waker_stack) if waker or frame.is_kernel)
        frames = frames_of(stack)
        waker_key = [frame.label for frame in waker_frames] if waker else []
        key = thread, is_io, kind, waker, *[frame.label for frame in frames], None, *waker_key
        wait = waits.setdefault(key, Wait(trace.threads[thread], frames, kind, waker, waker_frames, is_io))
        wait.count, wait.total, wait.worst = wait.count + len(found), wait.total + sum(found), max(wait.worst, *found)

    findings = Findings(waits=sorted(waits.values(), key=lambda wait: -wait.total))
    has_stacks = any(wait.frames for wait in waits.values())
    notes = (
        [] if has_stacks else [f"{trace.name} has no stacks to say where threads waited: use 'oetrace record blocked'"]
    )
    return Weights("time blocked", NANOSECONDS, +weights, findings, notes, [key[-1] for key in lengths])
