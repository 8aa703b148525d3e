"""Each thread's time, cut into intervals of one state."""

from collections.abc import Iterator
from typing import NamedTuple

from oetrace.model.trace import State, Trace

ASLEEP = (State.SLEEPING, State.IO_WAIT, State.IDLE)
_STATES = {state.value: state for state in State}


class Interval(NamedTuple):
    thread: int
    state: State  # WOKEN stands for runnable after a wake-up, and RUNNABLE for runnable after being preempted.
    start: int
    end: int
    cpu: int
    opening: int | None  # The row of the transition that began it, unless the trace begins in it.
    closing: int | None  # For a sleep, the row of its wake-up. Else that of the next transition, if there is one.


def intervals(trace: Trace) -> Iterator[Interval]:
    """Up to the last event. Before a thread's first transition its state is not known, unless it was running."""
    rows, log, first_entries = trace.transitions, trace.log, trace.first_entries
    first_events = dict(zip(reversed(log.cpu), reversed(log.time), strict=True))
    current: dict[int, tuple[int, State]] = {}  # The row and state of each thread; each CPU's idle thread is one.
    on_cpu: dict[int, int] = {}
    early: dict[int, int] = {}  # Wake-ups that came while the thread was still on its way to sleep.
    idle = {index for index, thread in enumerate(trace.threads) if thread.tid == 0}

    def close(key: int, time: int, closing: int | None) -> Interval:
        row, state = current.pop(key)
        return Interval(rows.thread[row], state, rows.time[row], time, rows.cpu[row], row, closing)

    for row, (time, cpu, thread, value) in enumerate(zip(rows.time, rows.cpu, rows.thread, rows.state, strict=True)):
        state, key = _STATES[value], -1 - cpu if thread in idle else first_entries.get(thread, thread)
        before = current[key][1] if key in current else None
        if state == State.RENAMED:
            if before == State.RUNNING:
                yield close(key, time, None)
                current[key] = row, State.RUNNING
        elif state == State.WOKEN:
            if before == State.RUNNING:
                early[key] = row
            elif before in ASLEEP or before is None:
                if before:
                    yield close(key, time, row)
                current[key] = row, state
                early.pop(key, None)
        elif state == State.RUNNING:
            # Two threads cannot run on one CPU, so the other's switch was lost.
            other = on_cpu.get(cpu)
            if other in current and current[other][1] == State.RUNNING and rows.cpu[current[other][0]] == cpu:
                yield close(other, time, None)
            if key in current and before in ASLEEP and key in early:
                slept = close(key, rows.time[current[key][0]], early[key])
                yield slept
                yield slept._replace(state=State.WOKEN, end=time, closing=row)
            elif key in current:
                yield close(key, time, None if before in ASLEEP else row)
            early.pop(key, None)
            current[key], on_cpu[cpu] = (row, state), key
        else:
            if before == State.RUNNING:
                yield close(key, time, row)
            elif cpu not in on_cpu:
                yield Interval(thread, State.RUNNING, first_events.get(cpu, time), time, cpu, None, row)
            current.pop(key, None)
            if state != State.DEAD and thread not in idle:
                current[key] = row, state
    for key in list(current):
        yield close(key, log.time[-1], None)
