"""Who had a processor while a thread waited for it."""

from collections import Counter
from functools import cache

import numpy as np

from oetrace.model.grouping import totals
from oetrace.model.rows import Slices, State
from oetrace.model.table import Column, each_row
from oetrace.model.trace import HARD_INTERRUPT, SOFT_INTERRUPT, Trace
from oetrace.views.found.delays import Rival
from oetrace.views.priorities import Priorities, in_words
from oetrace.views.state_clock import StateClock, is_runnable, overlaps, within


class Rivals:
    def __init__(self, trace: Trace, clock: StateClock, priorities: Priorities) -> None:
        self._trace, self._clock, self._priorities = trace, clock, priorities
        self._interrupts = cache(self._interrupts_on)

    def waits_of(self, thread: int, start: int, end: int) -> list[tuple[int, int, int]]:
        """The processor, start and end of each time that it could have run."""
        states = self._clock.states_of(thread)
        first, last = np.searchsorted(states.time, [start, end]).tolist()
        states = states[max(0, first - 1) : last + 1]
        # A wake-up has the waker's processor. The thread waits for the one on which it runs next.
        states.cpu = np.where(states.state == State.WOKEN, np.append(states.cpu[1:], states.cpu[-1:]), states.cpu)
        states = within(states[is_runnable(states)], start, end)
        return list(each_row(states.cpu, states.time, states.time + states.duration))

    def during(self, waits: list[tuple[int, int, int]]) -> list[tuple[Rival, int]]:
        """Longest first, each with its priority as a number."""
        of_threads: Counter[tuple[int, int]] = Counter()
        of_interrupts: Counter[str] = Counter()
        for cpu, start, end in waits:
            runs = within(self._clock.runs_on(cpu), start, end)
            hard = within(self._interrupts(HARD_INTERRUPT, cpu), start, end)
            soft = within(self._interrupts(SOFT_INTERRUPT, cpu), start, end)
            of_interrupts += self._by_name("interrupt", hard, hard.duration)
            of_interrupts += self._by_name("soft interrupt", soft, soft.duration - overlaps(soft, hard))
            outside_soft = hard[overlaps(hard, soft) == 0]
            own_times = runs.duration - overlaps(runs, soft) - overlaps(runs, outside_soft)
            of_threads.update(totals(own_times, runs.thread, self._priorities.at(runs.thread, runs.time)))
        found = [(Rival(name, None, "", time), -1) for name, time in of_interrupts.items()]
        for (index, priority), time in of_threads.items():
            thread = self._trace.threads[index]
            found.append((Rival(thread.name if thread.tid else "idle", thread.tid, in_words(priority), time), priority))
        return sorted(found, key=lambda entry: -entry[0].duration)

    def _interrupts_on(self, kind: str, cpu: int) -> Slices:
        slices = self._trace.slices_of(kind)
        slices = slices[slices.cpu == cpu]
        return slices.sorted(slices.time)

    def _by_name(self, kind: str, interrupts: Slices, lengths: Column) -> Counter[str]:
        times: Counter[str] = Counter()
        for activity, length in each_row(interrupts.activity, lengths):
            times[f"{kind} {self._trace.activities[activity].name}"] += length
        return times
