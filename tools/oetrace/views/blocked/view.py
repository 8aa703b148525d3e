"""The blocked view."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import cache

import numpy as np

from oetrace.analysis.locks import IDLE, LOCK, is_in_futex, reason_of
from oetrace.analysis.owners import is_kernel_thread
from oetrace.analysis.places import place_of
from oetrace.analysis.snapshots import asleep_throughout
from oetrace.base.wording import counted
from oetrace.model.grouping import distinct, group
from oetrace.model.rows import INTERRUPT, NOBODY, State, States
from oetrace.model.sorting import stable_order
from oetrace.model.table import Column
from oetrace.model.trace import Trace
from oetrace.results import breakdowns, ranking
from oetrace.results.cells import Listing, Moment, TextTable, about, duration, milliseconds, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.selectable import Breakdown, Grouped, Rule, Selectable, Timed, Weighed
from oetrace.results.snapshots import snapshot_sentence, snapshots_table
from oetrace.results.timings import WAITING_FOR
from oetrace.results.view import Page, View
from oetrace.results.weights import NANOSECONDS, Weights
from oetrace.session import Part
from oetrace.views.blocked.counted import has_switch_stacks, weigh_switch_samples
from oetrace.views.blocked.result import THREAD_OR_INTERRUPT, Blocking, Wait

_WAITS_TOLD = 2
_MUCH_ON_THE_RUNQUEUE = 0.25  # Of a wait. That part is then not put down to what the thread slept for.
_WORTH_TELLING = 0.05  # Of the longest idle wait, for one on a lock or on I/O to come before it.


def _weigh(part: Part) -> Weights:
    if not len(part.whole.states):
        return weigh_switch_samples(part)
    trace, frames_of, (waited, runnable) = part.trace, cache(part.symbolizer.stack), _waits(part)
    columns = waited.thread, waited.stack, waited.sleep, waited.waker, waited.waker_stack
    groups = group(*columns)
    figures = groups.sums(~waited.goes_on), groups.sums(waited.duration), groups.maxima(waited.duration)
    times = groups.at_maxima(waited.duration, waited.time)
    weights: Counter[tuple[int, int]] = Counter()
    waits: dict[Hashable, Wait] = {}
    wait_of: dict[tuple[int, ...], Wait] = {}  # Of each group.
    # Wake-ups by interrupts are one wait whatever their stacks. It shows that of its first row, so the usual one leads.
    rows = sorted(
        zip(groups.keys(*columns), *figures, times, groups.sums(runnable), strict=True), key=lambda row: -row[1]
    )
    for (thread, stack, sleep, cause, waker_stack), count, total, worst, worst_at, queued in rows:
        weights[thread, stack] += total
        waker = trace.threads[cause] if cause >= 0 else None
        by_thread = THREAD_OR_INTERRUPT if trace.provenance.hides_interrupts else "thread"
        woken_by = {NOBODY: "unknown", INTERRUPT: "interrupt"}.get(cause, by_thread)
        # Below an interrupt lies whatever happened to be running.
        waker_frames = tuple(frame for frame in frames_of(waker_stack) if waker or frame.is_kernel)
        reason = reason_of(frames_of(stack), is_uninterruptible=sleep == State.IO_WAIT)
        is_io = sleep == State.IO_WAIT and reason != LOCK
        wait = Wait(trace.threads[thread], frames_of(stack), woken_by, waker, waker_frames, is_io, count, total, worst)
        wait.worst_at, wait.reason, wait.runnable = worst_at - part.origin, reason, queued
        first = wait_of[thread, stack, sleep, cause, waker_stack] = waits.setdefault(wait.key, wait)
        if first is not wait:
            first.add(wait)

    def selectable(profile: Profile) -> Selectable:
        numbers = {id(wait): number for number, wait in enumerate(waits.values())}
        row = groups.spread([numbers[id(wait_of[key])] for key in groups.keys(*columns)])
        weighed = Weighed(Timed.intervals(waited), Rule.CLIPPED)
        return Selectable(
            [weighed], [_breakdown(list(waits.values()), weighed.by(row)), breakdowns.threads(profile, weighed)]
        )

    found = Blocking(waits=list(waits.values()), asleep_throughout=asleep_throughout(part))
    notes, absence = list(_shortcomings(trace, found.waits)), _never_switched(part)
    if absence and not found.asleep_throughout:
        notes.append(f"{absence}. To see where a thread falls asleep, start recording before it does.")
    return Weights(
        "time blocked",
        NANOSECONDS,
        +weights,
        found,
        notes,
        distinct(waited.waker_stack),
        absence=absence,
        selectable=selectable,
    )


def _waits(part: Part) -> tuple[States, Column]:
    """Returns the waits, and how much of each came after the wake-up.

    A wait lasts until the thread runs again. Being preempted is not being blocked, nor is a worker's idling.
    """
    states = part.trace.states
    rows = np.flatnonzero((states.sleep == State.SLEEPING) | (states.sleep == State.IO_WAIT))
    states, tid = states[rows], part.trace.thread_ids()[states.thread[rows]]
    continues = np.zeros(len(states), bool)
    continues[1:] = (states.state[1:] == State.WOKEN) & (states.following[:-1] == State.WOKEN)
    continues[1:] &= (np.diff(rows) == 1) & (tid[1:] == tid[:-1])
    woken = np.flatnonzero(continues)
    wakeup_times, runnable = states.time + states.duration, states.duration * (states.state == State.WOKEN)
    runnable[woken - 1] = runnable[woken]
    states.duration, states.goes_on = states.duration.copy(), states.goes_on.copy()
    states.duration[woken - 1] += states.duration[woken]
    states.goes_on[woken - 1] = states.goes_on[woken]
    is_wanted = ~continues & part.is_chosen[states.thread]
    wanted = np.flatnonzero(is_wanted)[stable_order(wakeup_times[is_wanted])]
    return states[wanted], runnable[wanted]


def _shortcomings(trace: Trace, waits: list[Wait]) -> Iterator[str]:
    if waits and not any(wait.frames for wait in waits):
        yield f"{trace.name} has no stacks to say where threads waited: use 'oetrace record blocked'"
    if any(wait.woken_by == THREAD_OR_INTERRUPT for wait in waits):
        yield (
            f"{trace.name} does not say which events fired in an interrupt, so a waker may only have been "
            "interrupted: record the irq events too, or give 'trace-cmd report' -l"
        )


def _never_switched(part: Part) -> str:
    """Says which of the processes that were asked for had no context switch, if any."""
    trace = part.whole
    if not part.selection.is_focused(trace):
        return ""
    threads = [trace.threads[index] for index in distinct(trace.states.thread)]
    unseen = sorted(
        set(trace.provenance.facts.focus) - {thread.pid for thread in threads} - {thread.tid for thread in threads}
    )
    if not unseen:
        return ""
    processes = f"{'processes' if len(unseen) > 1 else 'process'} {', '.join(map(str, unseen))}"
    return f"{processes} slept through the whole recording, or ran without a single context switch"


def _waker_of(wait: Wait) -> str:
    if wait.waker is None:
        return "an interrupt" if wait.woken_by == "interrupt" else ""
    thread = f"{wait.waker.name} ({wait.waker.tid})"
    return f"{thread} or an interrupt" if wait.woken_by == THREAD_OR_INTERRUPT else thread


def _extent_of(wait: Wait) -> str:
    if wait.total is None:
        return counted(wait.count, "time")
    if not wait.count:
        return f"{milliseconds(wait.total)} ms, with no known end"
    return f"{counted(wait.count, 'time')}, {milliseconds(wait.total)} ms in all"


def _worst(wait: Wait) -> Moment | None:
    return None if wait.worst_at is None else Moment(wait.worst_at, wait.worst or 0, wait.thread.tid)


_NAMES: dict[str, Callable[[Wait], object]] = {
    "thread": lambda wait: wait.thread.name,
    "waited in": lambda wait: place_of(wait.frames) + ("" if wait.reason == IDLE else f" ({wait.reason})"),
    "woken by": _waker_of,
    "from": lambda wait: place_of(wait.waker_frames) if wait.waker else "",
}


def _breakdown(waits: list[Wait], rows: Grouped) -> Breakdown:
    cells = _NAMES | {"tid": lambda wait: wait.thread.tid}
    return Breakdown(
        "Waits",
        {heading: lambda row, cell=cell: cell(waits[row]) for heading, cell in cells.items()},
        {"total ms": rows.time(), "times": rows.count(), "worst ms": rows.worst()},
        "{thread} ({tid}) waited longest in the selection, {total ms} with the time on the runqueue"
        "[, after falling asleep in {waited in}][, woken by {woken by}].",
        lambda row: waits[row].thread.is_recorders,
    )


def _tables(found: Blocking, profile: Profile, limit: int) -> list[TextTable]:
    waits = found.waits
    numbers: dict[str, Callable[[Wait], object]] = {
        "total ms": lambda wait: milliseconds(wait.total or 0),
        "times": lambda wait: wait.count,
        "worst ms": lambda wait: milliseconds(wait.worst or 0),
        "tid": lambda wait: wait.thread.tid,
    }
    texts = dict(_NAMES)
    if waits and waits[0].total is None:
        del numbers["total ms"], numbers["worst ms"], texts["woken by"], texts["from"]
    return [
        snapshots_table("Asleep throughout", found.asleep_throughout, limit),
        table_of("Waits", waits, limit, numbers=numbers, texts=texts, worst=_worst),
        ranking.threads_table(profile, limit),
    ]


def _answer(found: Blocking, profile: Profile) -> Iterator[str]:
    part = profile.parts[0]
    is_of_all = bool(part.is_chosen.all())
    waits = [
        wait
        for wait in found.waits
        if not (
            wait.thread.is_recorders
            or (is_of_all and wait.reason == IDLE and is_kernel_thread(part.whole, wait.thread))
        )
    ]
    longest = waits[0].total or waits[0].count if waits else 0
    hurting = [wait for wait in waits if wait.reason != IDLE and (wait.total or wait.count) >= _WORTH_TELLING * longest]
    if (
        is_of_all
        and not hurting
        and len({wait.thread.pid for wait in waits if wait.frames}) > 1
        and all(map(_is_told, waits))
    ):
        yield "No long wait is seen to be for a lock or for I/O."
    yield from map(_sentence, [*hurting, *(wait for wait in waits[:_WAITS_TOLD] if wait not in hurting)][:_WAITS_TOLD])
    yield from (f"{snapshot_sentence(row)}, and did not run at all." for row in found.asleep_throughout[:1])


def _is_told(wait: Wait) -> bool:
    """Whether its stack has the names that would show a lock."""
    in_kernel = [frame.function for frame in wait.frames if frame.is_kernel]
    in_user_space = [frame.function for frame in wait.frames if not frame.is_kernel]
    return all(in_kernel) and (not is_in_futex(wait.frames) or all(in_user_space[-1:]))


def _sentence(wait: Wait) -> str:
    runnable = wait.runnable if wait.runnable > _MUCH_ON_THE_RUNQUEUE * (wait.total or 0) else 0
    extent = _extent_of(wait) if wait.total is None else duration(wait.total - runnable)
    sentence = f"{thread_label(wait.thread)} waited {extent}{WAITING_FOR[wait.reason]}"
    if where := place_of(wait.frames):
        sentence += f" in {where}"
    if waker := _waker_of(wait):
        sentence += f", and was woken by {waker}"
    if runnable:
        sentence += f"; it then waited {duration(runnable)} for a CPU, and --view delays shows why"
    moment = _worst(wait)
    return about(moment, f"{sentence}.") if moment else f"{sentence}."


def _listings(found: Blocking, _profile: Profile, limit: int) -> list[Listing]:
    asleep = found.asleep_throughout[:limit]
    listings = [Listing(f"{row.thread.name} slept throughout", row.frames) for row in asleep if row.frames]
    for wait in found.waits[:limit]:
        if wait.frames:
            listings.append(Listing(f"{wait.thread.name} waited {_extent_of(wait)}", wait.frames))
            if wait.waker_frames:
                listings.append(Listing(f"and was woken by {_waker_of(wait)}", wait.waker_frames))
    return listings


def _has_data(trace: Trace) -> bool:
    return len(trace.states) > 0 or has_switch_stacks(trace)


def _suits(trace: Trace) -> bool:
    """Without stacks, the sched view says more."""
    return not len(trace.states) or trace.states.have_stacks()


VIEW = View(
    "blocked", Blocking, _has_data, _weigh, _answer, _tables, _listings, _suits, page=Page(activity="time blocked")
)
