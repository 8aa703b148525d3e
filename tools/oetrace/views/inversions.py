"""Priority inversions: a real-time thread sleeps until another wakes it, and less urgent threads hold that one up."""

import re
from collections.abc import Iterator

from oetrace.model.rows import State
from oetrace.model.table import each_row, mask
from oetrace.session import Part
from oetrace.views.found.delays import INVERSION, Delay
from oetrace.views.priorities import FIRST_ORDINARY, Priorities, in_words
from oetrace.views.rivals import Rivals
from oetrace.views.spreads import longest
from oetrace.views.state_clock import StateClock

_SLEEPS_LOOKED_AT = 2000
# These sleep until there is work for them, and so wait for nobody.
_KERNEL_HELPER = re.compile(r"(migration|rcu\w*|ktimer\w*|irq|irq_work|ksoftirqd|watchdog|idle_inject)/")


def inversions(part: Part, clock: StateClock, priorities: Priorities, rivals: Rivals) -> Iterator[Delay]:
    trace, states = part.whole, part.whole.states
    is_asleep = (states.state == State.SLEEPING) | (states.state == State.IO_WAIT)
    is_helper = mask(trace.threads, lambda thread: _KERNEL_HELPER.match(thread.name) is not None)
    sleeps = states[is_asleep & (states.waker >= 0) & ~is_helper[states.thread] & part.has_end_of(states)]
    own, of_waker = priorities.at(sleeps.thread, sleeps.time), priorities.at(sleeps.waker, sleeps.time)
    sleeps = sleeps[(own < FIRST_ORDINARY) & (of_waker > own)]
    sleeps = sleeps[longest(sleeps.duration, _SLEEPS_LOOKED_AT)]
    for thread, holder, start, length in each_row(sleeps.thread, sleeps.waker, sleeps.time, sleeps.duration):
        split = clock.split(holder, start, start + length)
        # A waker that slept meanwhile is rather a producer that had nothing yet.
        if split is None or split.blocked or 2 * split.runnable < length:
            continue
        priority, waits = priorities.of(thread, start), rivals.waits_of(holder, start, start + length)
        lesser = [rival for rival, its_priority in rivals.during(waits) if rival.tid and its_priority > priority]
        if 2 * sum(rival.duration for rival in lesser) >= length:
            cpu, _, _ = max(waits, key=lambda wait: wait[2] - wait[1])
            yield Delay(
                trace.threads[thread],
                in_words(priority),
                INVERSION,
                start - part.origin,
                length,
                cpu,
                lesser,
                holder=trace.threads[holder],
                holder_priority=in_words(priorities.of(holder, start)),
            )
