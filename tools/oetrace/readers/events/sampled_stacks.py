"""Perfetto takes the stack of a switch or a wake-up as a sample, apart from the event."""

import numpy as np

from oetrace.model.rows import INTERRUPT, MAX_TIME
from oetrace.model.sorting import NO_ROW, latest_until
from oetrace.model.table import Column, mask
from oetrace.model.trace import Trace
from oetrace.readers.events.log import Occurrences
from oetrace.readers.events.scheduler import Switches, Wakeups

# The two are written one after the other, by the same tracepoint.
_MAX_NANOSECONDS_TO_SAMPLE = 2_000_000


def lend(trace: Trace, events: Occurrences, thread: Column, switches: Switches, wakeups: Wakeups) -> None:
    """Give each the stack of the nearest sample of its tracepoint on its processor."""
    switches.stack = _nearest_stacks(trace, "sched_switch", events[switches.row], thread[switches.row])
    wakeups.stack = _nearest_stacks(trace, "sched_waking", events[wakeups.row], wakeups.waker)


def _nearest_stacks(trace: Trace, tracepoint: str, events: Occurrences, thread: Column) -> Column:
    samples = trace.samples[
        mask(trace.sampled_events, lambda event: event.tracepoint == tracepoint)[trace.samples.event]
    ]
    if not len(samples):
        return events.stack
    samples = samples[np.lexsort((samples.time, samples.cpu))]
    before = latest_until(samples.cpu, samples.time, events.cpu, events.time - 1)
    after = np.where(before == NO_ROW, np.searchsorted(samples.cpu, events.cpu), before + 1)

    stack, distance = events.stack.copy(), np.full(len(events), _MAX_NANOSECONDS_TO_SAMPLE + 1)
    for rows in (before, np.minimum(after, len(samples) - 1)):
        near = samples[rows]
        fits = (near.cpu == events.cpu) & ((near.thread == thread) | (thread == INTERRUPT))
        apart = np.where(fits, np.abs(near.time - events.time), MAX_TIME)
        stack, distance = np.where(apart < distance, near.stack, stack), np.minimum(apart, distance)
    return stack
