"""Perfetto takes the stack of a switch or a wake-up as a sample, apart from the event."""

import numpy as np

from oetrace.model.rows import INTERRUPT, MAX_TIME, Samples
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
    # The two have different clocks, so another thread's sample may seem to lie between them.
    of_thread = _nearest_by(samples, samples.thread, events, thread)
    return np.where(thread == INTERRUPT, _nearest_by(samples, samples.cpu, events, events.cpu), of_thread)


def _nearest_by(samples: Samples, sample_keys: Column, events: Occurrences, event_keys: Column) -> Column:
    order = np.lexsort((samples.time, sample_keys))
    samples, sample_keys = samples[order], sample_keys[order]
    before = latest_until(sample_keys, samples.time, event_keys, events.time - 1)
    after = np.where(before == NO_ROW, np.searchsorted(sample_keys, event_keys), before + 1)

    stack, distance = events.stack.copy(), np.full(len(events), _MAX_NANOSECONDS_TO_SAMPLE + 1)
    for rows in (before, np.minimum(after, len(samples) - 1)):
        near = samples[rows]
        fits = (near.cpu == events.cpu) & (sample_keys[rows] == event_keys)
        apart = np.where(fits, np.abs(near.time - events.time), MAX_TIME)
        stack, distance = np.where(apart < distance, near.stack, stack), np.minimum(apart, distance)
    return stack
