"""What a thread had to wait for: walk back in time, from each thread to the one that woke or started it."""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np

from oetrace.analysis.timeline import Timeline
from oetrace.model.rows import NO_STACK, State, States
from oetrace.model.table import Column, each_row
from oetrace.model.trace import Trace

_BRIEF_RUN_NANOSECONDS = 2_000_000


class Waiter(NamedTuple):
    thread: int
    stack: int  # At which it slept.
    waker_stack: int


class Stretch(NamedTuple):
    """The thread ran, or waited for a CPU, a timer or a device."""

    thread: int
    start: int
    end: int
    waiters: tuple[Waiter, ...] = ()  # From the thread whose path it is, to the one that waited for this thread.


class _WakeUp(NamedTuple):
    time: int
    asleep_since: int  # 0 for the thread's start.
    waker: int
    stack: int
    waker_stack: int


class CriticalPaths:
    def __init__(self, trace: Trace, timeline: Timeline, is_followed: Column | None = None) -> None:
        """A wake-up by a thread that is not followed counts like one by an interrupt."""
        self._trace, self._timeline = trace, timeline
        self._is_followed = np.ones(len(trace.threads), bool) if is_followed is None else is_followed
        self._wake_ups = cache(lambda thread: self._wake_ups_in(timeline.states_of(thread)))

    def of(self, thread: int, start: int, end: int) -> list[Stretch]:
        """Returns it in order of time. It does not reach back across a gap."""
        beginning = max(start, int(self._trace.gaps.hiding_threads().known_since(np.array([end]))[0]))
        path, pending = [], [Stretch(thread, beginning, end)]
        while pending:
            thread, start, end, waiters = pending.pop()
            wake_ups = self._wake_ups(thread)
            place = bisect_left(wake_ups, (end,)) - 1
            if place < 0 or wake_ups[place].time <= start:
                path.append(Stretch(thread, max(start, self._first_moment(thread, end)), end, waiters))
                continue
            time, asleep_since, waker, stack, waker_stack = wake_ups[place]
            path.append(Stretch(thread, time, end, waiters))
            # All of a new child's life is work for its ancestor. Any other waker held it up only since it fell asleep.
            is_new_child = self._is_child_of(waker, thread) and self._first_moment(waker, end) >= beginning
            if asleep_since > start and not is_new_child:
                pending.append(Stretch(thread, start, asleep_since, waiters))
                start = asleep_since
            pending.append(
                Stretch(waker, start, time, self._before(waker, (*waiters, Waiter(thread, stack, waker_stack))))
            )
        return [stretch for stretch in reversed(path) if stretch.start < stretch.end]

    def _first_moment(self, thread: int, default: int) -> int:
        states = self._timeline.states_of(thread)
        return int(states.time[0]) if len(states) else default

    def _is_child_of(self, child: int, thread: int) -> bool:
        return self._trace.threads[thread].pid in self._trace.device.ancestors(self._trace.threads[child].pid)

    def _before(self, thread: int, waiters: tuple[Waiter, ...]) -> tuple[Waiter, ...]:
        """Where the path comes back to a thread, those in between no longer wait for it."""
        tids = [self._trace.threads[waiter.thread].tid for waiter in waiters]
        tid = self._trace.threads[thread].tid
        return waiters[: tids.index(tid)] if tid in tids else waiters

    def _wake_ups_in(self, states: States) -> list[_WakeUp]:
        """A wake-up brought nothing if the thread went straight back to sleep at the same place: its wait went on."""
        rows = np.flatnonzero(states.state == State.WOKEN)
        woken, running = states[rows], np.cumsum(states.duration * (states.state == State.RUNNING))[rows]
        goes_on = np.zeros(len(rows), bool)
        goes_on[1:] = (np.diff(woken.stack) == 0) & (np.diff(running) < _BRIEF_RUN_NANOSECONDS)
        goes_on &= woken.stack != NO_STACK
        firsts = rows[np.maximum.accumulate(np.where(goes_on, 0, np.arange(len(rows))))]
        since = np.where(firsts > 0, states.time[firsts - 1], 0)
        is_kept = (woken.waker >= 0) & self._is_followed[np.maximum(woken.waker, 0)]
        columns = woken.time, since, woken.waker, woken.stack, woken.waker_stack
        return [_WakeUp(*row) for row in each_row(*(values[is_kept] for values in columns))]
