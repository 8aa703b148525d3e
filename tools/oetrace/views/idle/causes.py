"""Find the cause of each time that a CPU left idle."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from oetrace.model.fields import Value, contents_of
from oetrace.model.rows import INTERRUPT, NO_STACK, State
from oetrace.model.table import each_row
from oetrace.session import Part

# Of what happens before a CPU is idle again, the first of these kinds is the cause.
THREAD, WORK, TIMER, DEVICE, OTHER_CPU, TICK = KINDS = (
    "thread",
    "work item",
    "kernel timer",
    "interrupt",
    "other CPU",
    "tick",
)
_EVENTS = "cpu_idle|sched_switch|irq_handler_entry|ipi_entry|(hr)?timer_expire_entry|workqueue_execute_start"
_TICK = re.compile(r"tick_(sched_timer|nohz_\w*handler)")
_TIMERS_INTERRUPT = re.compile(r"timer|tick|twd|^IPI$")
_SAMPLER = "perf_swevent_hrtimer"
_SAME_WAKE_UP_NANOSECONDS = 2_000_000
_DEFERRABLE, _NOT_IDLE = 0x80000, (-1, 0xFFFFFFFF)


class Cause(NamedTuple):
    kind: str
    name: str = ""
    thread: int = -1
    stack: int = NO_STACK  # At which the thread slept.


class WakeUp(NamedTuple):
    cause: Cause
    time: int
    is_from_idle: bool


_NONE = Cause("")  # Stands for a deferrable timer, which waits until a CPU is awake anyway.


class Causes:
    def __init__(self, part: Part) -> None:
        self._trace = trace = part.trace
        self._function = cache(
            lambda value: value if isinstance(value, str) else part.symbolizer.kernel_function(value) or f"{value:#x}"
        )
        self._has_idle_events = any(kind.name == "cpu_idle" for kind in trace.kinds)
        self._tids = trace.thread_ids().tolist()
        self._deferrable: set[Value] = set()
        # By CPU: the handler that began last, and what has happened since it was idle.
        self._handler, self._since_idle = dict[int, Cause](), dict[int, list[tuple[Cause, int]]]()
        self._of_thread: dict[int, Cause] = {}  # Why each is awake.
        self._found: list[WakeUp] = []

    def wake_ups(self) -> list[WakeUp]:
        trace = self._trace
        starts = trace.matching("timer_start")
        self._deferrable = set(
            starts.numbers("timer")[starts.numbers("flags", 0) & _DEFERRABLE != 0].view(np.uint64).tolist()
        )
        events, woken = trace.events[trace.matching(_EVENTS).rows], trace.states[trace.states.state == State.WOKEN]
        # While one CPU goes unseen, it is not known why a thread runs on any other.
        gaps, stretch = trace.gaps.hiding_threads(), 0
        events = events[gaps.known_until(events.time) >= events.time]
        woken = woken.sorted(woken.time)
        pending = list(each_row(woken.time, woken.cpu, woken.thread, woken.stack, woken.waker, woken.waker_stack))[::-1]
        for (time, cpu, index, kind, known_since), fields in zip(
            each_row(events.time, events.cpu, events.thread, events.kind, gaps.known_since(events.time)),
            contents_of(trace.kinds, events.kind, events.content),
            strict=True,
        ):
            if known_since != stretch:
                stretch, self._handler, self._since_idle, self._of_thread = known_since, {}, {}, {}
            while pending and pending[-1][0] <= time:
                self._wake(*pending.pop())
            self._take(trace.kinds[kind].name, fields, time, cpu, self._tids[index])
        for cpu in list(self._since_idle):
            self._begin(cpu)
        return self._found

    def _wake(self, time: int, cpu: int, thread: int, stack: int, waker: int, waker_stack: int) -> None:
        """A thread that another wakes is awake for that one's reason."""
        handler = self._handler.get(cpu, Cause(TICK))
        if waker >= 0:
            cause = self._of_thread.get(self._tids[waker], Cause(THREAD, "", waker, waker_stack))
        elif waker == INTERRUPT and handler.kind == DEVICE:
            cause = handler
        elif waker == INTERRUPT and self._trace.threads[thread].name.startswith(("kworker/", "ksoftirqd/")):
            cause = handler._replace(kind=WORK) if handler.kind == TIMER else handler
        else:
            cause = Cause(THREAD, "", thread, stack)
            self._found.append(WakeUp(cause, time, False))
            self._forget(cpu, handler)
        self._of_thread[self._tids[thread]] = cause

    def _forget(self, cpu: int, timer: Cause) -> None:
        """A thread's own timer is no kernel timer, even if that thread then runs on another CPU."""
        if timer.kind == TIMER and (seen := self._since_idle.get(cpu)) and seen[-1][0] == timer:
            seen[-1] = Cause(OTHER_CPU, "a timer of a thread that ran elsewhere"), seen[-1][1]

    def _take(self, event: str, fields: dict[str, Value], time: int, cpu: int, tid: int) -> None:
        if event == "cpu_idle":
            if fields.get("state") not in _NOT_IDLE:
                self._begin(cpu)
        elif event == "sched_switch":
            next_tid = fields.get("next_pid")
            if next_tid == 0 and not self._has_idle_events:
                self._begin(cpu)
            elif tid == 0 and isinstance(next_tid, int):
                self._note(cpu, self._of_thread.get(next_tid, Cause(OTHER_CPU, "load balancing")), time)
        elif event == "workqueue_execute_start":
            self._name_work(cpu, tid, self._function(fields.get("function", 0)))
        else:
            is_interrupt = event in ("irq_handler_entry", "ipi_entry")
            if is_interrupt and tid == 0 and not self._has_idle_events:
                self._begin(cpu)
            self._handler[cpu] = self._interrupt(fields) if is_interrupt else self._timer(event, fields)
            self._note(cpu, self._handler[cpu], time)

    def _interrupt(self, fields: dict[str, Value]) -> Cause:
        name = str(fields.get("name", "IPI"))
        if name == "IPI":
            return Cause(OTHER_CPU, "an interrupt from another CPU")
        return Cause(TICK) if _TIMERS_INTERRUPT.search(name) else Cause(DEVICE, f"{name} ({fields.get('irq', '?')})")

    def _timer(self, event: str, fields: dict[str, Value]) -> Cause:
        name = self._function(fields.get("function", 0))
        if event == "timer_expire_entry" and fields.get("timer") in self._deferrable:
            return _NONE
        return Cause(TICK) if _TICK.fullmatch(name) or name == _SAMPLER else Cause(TIMER, name)

    def _name_work(self, cpu: int, tid: int, function: str) -> None:
        cause = self._of_thread.get(tid, _NONE)
        if cause.kind == WORK and cause.name == "delayed_work_timer_fn":
            self._of_thread[tid] = Cause(WORK, function)
            seen = self._since_idle.get(cpu, [])
            seen[:] = [(self._of_thread[tid] if each == cause else each, time) for each, time in seen]

    def _note(self, cpu: int, cause: Cause, time: int) -> None:
        if cause != _NONE and cpu in self._since_idle:
            self._since_idle[cpu].append((cause, time))

    def _begin(self, cpu: int) -> None:
        if seen := self._since_idle.get(cpu):
            # What came later found the CPU awake.
            early = [cause for cause, time in seen if time - seen[0][1] < _SAME_WAKE_UP_NANOSECONDS]
            self._found.append(WakeUp(min(early, key=lambda cause: KINDS.index(cause.kind)), seen[0][1], True))
        self._since_idle[cpu] = []
