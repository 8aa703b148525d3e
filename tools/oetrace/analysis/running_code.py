"""Which code the threads ran, by the timer's samples."""

from collections import Counter

import numpy as np

from oetrace.model.grouping import totals
from oetrace.model.rows import Samples
from oetrace.model.table import mask
from oetrace.model.trace import CLOCK_EVENTS, Trace, without_settings


def timer_samples(trace: Trace, running: Counter[tuple[int]]) -> Samples:
    is_timer = mask(trace.sampled_events, lambda event: without_settings(event.name).split(":")[0] in CLOCK_EVENTS)
    samples = trace.samples[is_timer[trace.samples.event]]
    # Samples and states may refer to equal entries for one thread.
    entries = {trace.threads[index]: index for (index,) in running}
    samples.thread = np.array([entries.get(thread, n) for n, thread in enumerate(trace.threads)])[samples.thread]
    return samples


def running_stacks(samples: Samples, running: Counter[tuple[int]]) -> Counter[tuple[int, int]]:
    """Context switches tell how long each thread ran, and samples share that out."""
    of_thread, shares = totals(samples.count, samples.thread), totals(samples.count, samples.thread, samples.stack)
    return +Counter({key: running[key[:1]] * count // of_thread[key[:1]] for key, count in shares.items()})
