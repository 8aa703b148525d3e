"""The blocked view: where each thread slept and for how long, and who woke it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from oetrace.model.selection import Selection
from oetrace.model.trace import INTERRUPT, State, Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.findings import THREAD_OR_INTERRUPT, Findings, Wait
from oetrace.views.states import intervals
from oetrace.views.weights import NANOSECONDS, Weights


class _Sleep(NamedTuple):
    thread: int
    stack: int
    is_io: bool
    cause: int | None  # None if the trace does not have the wake-up.
    waker_stack: int


def blocked_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, chosen, frames_of = names.trace, selection.threads(names.trace), cache(names.stack)
    sleeps = _sleeps(trace, chosen)
    weights: Counter[tuple[int, int]] = Counter()
    waits: dict[Hashable, Wait] = {}
    for (thread, stack, is_io, cause, waker_stack), lengths in sleeps.items():
        weights[thread, stack] += sum(lengths)
        if cause is None or cause == INTERRUPT:
            kind, waker = "unknown" if cause is None else "interrupt", None
        else:
            kind, waker = THREAD_OR_INTERRUPT if trace.hides_interrupts else "thread", trace.threads[cause]
        # Below an interrupt lies whatever happened to be running.
        waker_frames = tuple(frame for frame in frames_of(waker_stack) if waker or frame.is_kernel)
        new = Wait(trace.threads[thread], frames_of(stack), kind, waker, waker_frames, is_io)
        wait = waits.setdefault(wait_key(new), new)
        wait.count += len(lengths)
        wait.total, wait.worst = (wait.total or 0) + sum(lengths), max(wait.worst or 0, *lengths)

    findings = Findings(waits=sorted(waits.values(), key=lambda wait: -(wait.total or 0)))
    notes, absence = list(_shortcomings(trace, findings.waits)), _never_switched(trace, selection)
    if absence:
        notes.append(f"{absence}. To see where a thread falls asleep, start recording before it does.")
    others = [sleep.waker_stack for sleep in sleeps]
    return Weights("time blocked", NANOSECONDS, +weights, findings, notes, others, absence=absence)


def wait_key(wait: Wait) -> Hashable:
    """The same for waits that count as one."""
    waker_labels = tuple(frame.label for frame in wait.waker_frames) if wait.waker else ()
    return wait.thread, wait.is_io, wait.woken_by, wait.waker, tuple(f.label for f in wait.frames), waker_labels


def _sleeps(trace: Trace, chosen: set[int]) -> dict[_Sleep, list[int]]:
    """A wait lasts until the thread runs again. Being preempted is not being blocked, nor is a worker's idling."""
    rows, no_stack = trace.transitions, trace.stacks.add(())
    lengths: dict[_Sleep, list[int]] = defaultdict(list)
    latest: dict[int, _Sleep] = {}  # Of each thread that has not run since.
    for thread, state, start, end, _, opening, closing in intervals(trace):
        if thread in chosen and state in (State.SLEEPING, State.IO_WAIT) and opening is not None:
            cause, waker_stack = None, no_stack
            if closing is not None and rows.cause[closing] != rows.thread[closing]:
                cause, waker_stack = rows.cause[closing], rows.stack[closing]
            sleep = _Sleep(thread, rows.stack[opening], state == State.IO_WAIT, cause, waker_stack)
            lengths[sleep].append(end - start)
            latest[trace.identity(thread)] = sleep
        elif (before := latest.pop(trace.identity(thread), None)) and state == State.WOKEN:
            lengths[before][-1] += end - start
    return lengths


def _shortcomings(trace: Trace, waits: list[Wait]) -> Iterator[str]:
    if waits and not any(wait.frames for wait in waits):
        yield f"{trace.name} has no stacks to say where threads waited: use 'oetrace record blocked'"
    if any(wait.woken_by == THREAD_OR_INTERRUPT for wait in waits):
        yield (
            f"{trace.name} does not say which events fired in an interrupt, so a waker may only have been "
            "interrupted: record the irq events too, or give 'trace-cmd report' -l"
        )


def _never_switched(trace: Trace, selection: Selection) -> str:
    """Says which of the processes that were asked for had no context switch, if any."""
    seen = {number for index in set(trace.transitions.thread) for number in trace.threads[index][:2]}
    unseen = sorted(trace.focus - seen) if selection.is_focused(trace) else []
    if not unseen:
        return ""
    processes = f"process{'es' * (len(unseen) > 1)} {', '.join(map(str, unseen))}"
    return f"{processes} slept through the whole recording, or ran without a single context switch"
