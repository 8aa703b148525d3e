"""Walk back from the end of a boot, from each thread to the one that woke or started it."""

from collections.abc import Iterator

import numpy as np

from oetrace.model.rows import State
from oetrace.model.table import each_row
from oetrace.model.trace import BOOT_STEPS, SERVICE, Trace
from oetrace.views.found.boot import Link
from oetrace.views.state_clock import StateClock, within

_SHORTEST_SHARE = 0.01  # Of the boot. Shorter links are put together.
_PARENT_OF_KERNEL_THREADS = 2
OTHERS = "shorter steps"


def chain_to(trace: Trace, thread: int, end: int) -> list[Link]:
    clock, stretches, tids = StateClock(trace), [], trace.thread_ids()
    forks = trace.matching("sched_process_fork")
    by_kernel = tids[trace.events.thread[forks.rows]] == _PARENT_OF_KERNEL_THREADS
    kernel_threads = set(forks.ids("child_pid")[by_kernel].tolist())
    while True:
        asleep, start, waker = _last_wake_up(clock, thread, end)
        stretches.append((thread, start, end))
        if waker is None or start >= end:
            break
        if asleep is not None and tids[waker] in kernel_threads:
            # Such a thread serves everyone, so what it did before this one fell asleep held nobody up.
            stretches.append((waker, asleep, start))
            end = asleep
        else:
            thread, end = waker, start
    links = [link for stretch in reversed(stretches) for link in _named(trace, clock, *stretch)]
    shortest = _SHORTEST_SHARE * sum(link.duration for link in links)
    return _joined([link if link.duration >= shortest else link._replace(name=OTHERS) for link in _joined(links)])


def _last_wake_up(clock: StateClock, thread: int, end: int) -> tuple[int | None, int, int | None]:
    """When it fell asleep, when it was woken, and by which thread. A wait for a timer or a device is its own."""
    states = clock.states_of(thread)
    states = states[: int(np.searchsorted(states.time, end))]
    woken = np.flatnonzero((states.state == State.WOKEN) & (states.waker >= 0))
    if not len(woken):
        return None, int(states.time[0]) if len(states) else end, None
    last = int(woken[-1])
    return int(states.time[last - 1]) if last else None, int(states.time[last]), int(states.waker[last])


def _named(trace: Trace, clock: StateClock, thread: int, start: int, end: int) -> Iterator[Link]:
    """Cut where the thread took another name, and where it was in an initcall or the like."""
    states, tids = within(clock.states_of(thread), start, end), trace.thread_ids()
    steps = trace.slices_of(*(kind for kind in BOOT_STEPS if kind != SERVICE))
    steps = steps[(tids[steps.thread] == tids[thread]) & (steps.time < end) & (steps.time + steps.duration > start)]
    steps = steps.sorted(steps.time)
    renames = states.time[1:][np.diff(states.thread) != 0]
    edges = np.unique(
        np.clip(np.concatenate([[start, end], renames, steps.time, steps.time + steps.duration]), start, end)
    )
    for first, last in each_row(edges[:-1], edges[1:]):
        own = within(states, first, last)
        around = steps.activity[(steps.time <= first) & (steps.time + steps.duration >= last)]
        if len(around):
            name = f"{trace.activities[around[0]].kind} {trace.activities[around[0]].name}"
        else:
            pid, _, name, _ = trace.threads[own.thread[0] if len(own) else thread]
            # systemd starts a service through /proc/self/fd/9, and the process is then called 9 for a while.
            if name.isdigit():
                name = trace.threads[clock.states_of(thread).thread[-1]].name
            name = f"{name} ({pid})"
        yield Link(name, first, last - first, int(own.duration[own.state == State.RUNNING].sum()))


def _joined(links: list[Link]) -> list[Link]:
    joined: list[Link] = []
    for link in links:
        if joined and joined[-1].name == link.name:
            last = joined.pop()
            joined.append(last._replace(duration=last.duration + link.duration, running=last.running + link.running))
        else:
            joined.append(link)
    return joined
