"""Group sleeps by the user's call site, and by the lock that they were for."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from oetrace.model.rows import State, States
from oetrace.model.sorting import NO_ROW, latest_until, value_at
from oetrace.model.table import Column, each_row
from oetrace.model.trace import Trace
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.symbolize.variables import Variables
from oetrace.views import futexes
from oetrace.views.cells import own_frames, place_of, thread_label
from oetrace.views.found.waiting import DISK, IDLE, LOCK, REASONS, Holder, Lock, WaitSite
from oetrace.views.weights import Mark

_MAX_MARKS = 1000


class Sleep(NamedTuple):
    thread: int
    time: int
    duration: int
    goes_on: bool
    stack: int
    reason: str
    address: int  # Of the lock, or 0.
    waker: int
    waker_stack: int


def sleeps_in(part: Part) -> Iterator[Sleep]:
    trace, states = part.trace, part.trace.states
    is_asleep = (states.state == State.SLEEPING) | (states.state == State.IO_WAIT)
    states = states[is_asleep & part.is_chosen[states.thread]]
    is_locking = cache(lambda stack: futexes.is_locking(part.names.stack(stack)))
    is_in_futex = cache(lambda stack: futexes.is_in_futex(part.names.stack(stack)))
    for thread, time, length, goes_on, state, stack, waker, waker_stack, address, operation, value in each_row(
        states.thread,
        states.time,
        states.duration,
        states.goes_on,
        states.state,
        states.stack,
        states.waker,
        states.waker_stack,
        *_latest_futex_calls(part.whole, trace.thread_ids()[states.thread], states),
    ):
        has_call = address != 0 and is_in_futex(stack)
        is_lock = is_locking(stack) or (has_call and futexes.is_lock_call(operation, value))
        reason = LOCK if is_lock else DISK if state == State.IO_WAIT else IDLE
        yield Sleep(thread, time, length, goes_on, stack, reason, address if has_call else 0, waker, waker_stack)


def _latest_futex_calls(trace: Trace, tids: Column, sleeps: States) -> list[Column]:
    """The address, operation and value of each thread's last call before its sleep. The address is 0 for none."""
    found = trace.matching("sys_enter_futex(_time32)?")
    events = trace.events[found.rows]
    callers = trace.thread_ids()[events.thread]
    order = np.argsort(callers, kind="stable")
    rows = value_at(order, latest_until(callers[order], events.time[order], tids, sleeps.time), NO_ROW)
    return [value_at(found.numbers(name, absent=0), rows, 0) for name in ("uaddr", "op", "val")]


def _callee(frames: tuple[Frame, ...]) -> str:
    """What the user's own code called."""
    own = own_frames(frames)
    below = frames[max(n for n, frame in enumerate(frames) if frame is own[-1]) + 1 :] if own else ()
    return below[0].label if below else ""


def _count(row: WaitSite | Lock, part: Part, sleep: Sleep) -> None:
    thread = part.trace.threads[sleep.thread]
    if thread not in row.threads:
        row.threads.append(thread)
    row.waits += not sleep.goes_on
    row.total += sleep.duration
    if sleep.duration > row.worst:
        row.worst, row.worst_at = sleep.duration, sleep.time - part.origin


def sites(part: Part, sleeps: list[Sleep]) -> list[WaitSite]:
    frames_of = cache(part.names.stack)
    described = cache(lambda stack: (place_of(frames_of(stack)), _callee(frames_of(stack))))
    found: dict[Hashable, WaitSite] = {}
    for sleep in sleeps:
        process, (place, call) = part.trace.threads[sleep.thread].process, described(sleep.stack)
        key = sleep.reason, place, process
        if key not in found:
            found[key] = WaitSite(sleep.reason, place, call, process, ())
        if sleep.duration >= found[key].worst:
            found[key].frames = frames_of(sleep.stack)
        _count(found[key], part, sleep)
    return sorted(found.values(), key=hurts_most_first)


def hurts_most_first(site: WaitSite) -> tuple[int, int]:
    return REASONS.index(site.reason), -site.total


def locks(part: Part, sleeps: list[Sleep]) -> list[Lock]:
    trace, variables = part.trace, Variables(part.names)
    place = cache(lambda stack: place_of(part.names.stack(stack)))
    of_lock: dict[Hashable, list[Sleep]] = defaultdict(list)
    for sleep in sleeps:
        if sleep.reason == LOCK:
            of_lock[trace.threads[sleep.thread].pid, sleep.address or place(sleep.stack)].append(sleep)
    found = []
    for own in of_lock.values():
        thread, address = trace.threads[own[0].thread], own[0].address
        lock = Lock(
            variables.at(thread.pid, address, own[0].time) if address else None, address or None, thread.process
        )
        places: Counter[str] = Counter()
        for sleep in own:
            _count(lock, part, sleep)
            places[place(sleep.stack)] += sleep.duration
        holders: Counter[tuple[int, str]] = Counter()
        for release, waited in _waits_before_releases(own):
            if release.waker >= 0:
                holders[release.waker, place(release.waker_stack)] += waited
        lock.places = [text for text, _ in places.most_common()]
        lock.holders = [Holder(trace.threads[index], text, total) for (index, text), total in holders.most_common()]
        found.append(lock)
    return sorted(found, key=lambda lock: -lock.total)


def _waits_before_releases(sleeps: list[Sleep]) -> Iterator[tuple[Sleep, int]]:
    """Each sleep on one lock, with what all threads waited between the release before it and the one that ends it.

    Waiters wake each other in turn, so a sleep's own waker may have held the lock for only its last moment.
    """
    starts = [(sleep.time, None) for sleep in sleeps]
    ends = [(sleep.time + sleep.duration, sleep) for sleep in sleeps]
    waiters = waited = previous = 0
    for time, ended in sorted([*starts, *ends], key=itemgetter(0)):
        waited += waiters * (time - previous)
        previous = time
        if ended is None:
            waiters += 1
        else:
            yield ended, waited
            waiters, waited = waiters - 1, 0


def marks(part: Part, sleeps: list[Sleep]) -> list[Mark]:
    """The longest waits that are not idle."""
    place = cache(lambda stack: place_of(part.names.stack(stack)))
    longest = sorted((sleep for sleep in sleeps if sleep.reason != IDLE), key=lambda sleep: -sleep.duration)
    return [
        Mark(
            f"Waits of {thread_label(part.trace.threads[sleep.thread])}",
            f"{sleep.reason} in {place(sleep.stack)}",
            sleep.time,
            sleep.time + sleep.duration,
        )
        for sleep in longest[:_MAX_MARKS]
    ]
