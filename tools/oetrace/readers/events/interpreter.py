"""Follow tracepoints in order of time: who ran, who woke whom, and what the kernel was busy with."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from oetrace.model import kernel_numbers
from oetrace.model import trace as model
from oetrace.model.trace import INTERRUPT, Activity, LoggedKind, State, Trace, Value
from oetrace.readers.events.threads import Threads

_CLONE_THREAD = 0x10000
_LAST_ERRNO, _RESTARTS = 4095, range(-516, -511)
_NAMED_CALL = re.compile(r"(?:sys|(?:compat_)?syscall)_(?:enter|entry|exit)_(\w+)")
_Fields = dict[str, Value]
NOT_KNOWN = -1


class Occurrence(NamedTuple):
    time: int
    cpu: int
    tid: int  # Negative if the event does not say.
    kind: int
    content: int
    stack: int  # Negative for none.
    in_interrupt: int  # Or NOT_KNOWN.
    is_compat: int


class Rename(NamedTuple):
    time: int
    tid: int
    old: str  # Empty if it is not known.
    new: str


def _text(fields: _Fields, name: str) -> str:
    return str(fields.get(name, ""))


def _number(fields: _Fields, *names: str) -> int:
    return next((value for name in names if isinstance(value := fields.get(name), int)), -1)


class Interpreter:
    def __init__(self, trace: Trace, threads: Threads) -> None:
        self._trace, self._threads = trace, threads
        self._no_stack = trace.stacks.add(())
        self._handler = cache(self._find_handler)
        self._running: dict[int, int] = {}  # The ID of each CPU's thread.
        self._unclaimed: dict[int, list[int]] = defaultdict(list)  # Rows of the log, from before that was known.
        self._calls: dict[int, tuple[Occurrence, str]] = {}  # By thread.
        self._interrupts: dict[tuple[int, str], tuple[Occurrence, int, str]] = {}  # By CPU and kind.
        self._in_timer: set[int] = set()  # The CPUs that are running a timer's function.
        self._has_interrupt_events = self._has_wakeups_without_context = False

    def take(self, event: Occurrence) -> None:
        log = self._trace.log
        kind, handler = log.kinds[event.kind], self._handler(event.kind)
        fields = dict(zip(kind.fields, log.contents[event.content], strict=True)) if handler else {}
        tid = _number(fields, "prev_pid") if kind.name == "sched_switch" else -1
        tid = tid if tid >= 0 else event.tid if event.tid >= 0 else self._running.get(event.cpu, -1)
        if tid < 0:
            self._unclaimed[event.cpu].append(len(log.time))
        event = event._replace(tid=tid, stack=event.stack if event.stack >= 0 else self._no_stack)
        thread = self._threads.index(max(0, tid))
        if handler:
            handler(event, thread, kind.name, fields)
        if len(fields) > len(kind.fields):
            described = log.kinds.add(LoggedKind(kind.name, tuple(fields))), log.contents.add(tuple(fields.values()))
            log.add(event.time, event.cpu, thread, *described, event.stack)
        else:
            log.add(event.time, event.cpu, thread, event.kind, event.content, event.stack)

    def rename(self, rename: Rename) -> None:
        time, tid, old, new = rename
        if tid <= 0:
            return
        self._threads.lives[tid].rename(time, old, new)
        for cpu, running in self._running.items():
            if running == tid:
                thread = self._threads.index(tid)
                self._trace.transitions.add(time, cpu, thread, State.RENAMED, thread, self._no_stack)

    def finish(self) -> None:
        self._trace.hides_interrupts = self._has_wakeups_without_context and not self._has_interrupt_events
        for thread in list(self._calls):
            self._end_call(self._trace.log.time[-1], thread, has_failed=False)
        self._threads.finish()

    def _find_handler(self, kind: int) -> Callable[[Occurrence, int, str, _Fields], None] | None:
        name = self._trace.log.kinds[kind].name
        handlers = {
            r"sched_switch": self._switch,
            r"sched_(waking|wakeup|wakeup_new)": self._wake,
            r"sched_process_fork|task_newtask": self._fork,
            r"task_rename": self._rename,
            r"sys_enter(_\w+)?|(compat_)?syscall_entry_\w+": self._enter_call,
            r"sys_exit(_\w+)?|(compat_)?syscall_exit_\w+": self._leave_call,
            r"(irq_handler|(irq_)?softirq)_(entry|exit)": self._interrupt,
            r"(timer_)?hrtimer_expire_(entry|exit)": self._timer,
            r"(x86_exceptions_)?page_fault(_user|_kernel)?|handle_mm_fault": self._fault,
        }
        return next((handler for pattern, handler in handlers.items() if re.fullmatch(pattern, name)), None)

    def _switch(self, event: Occurrence, thread: int, _: str, fields: _Fields) -> None:
        transitions, lives, following = self._trace.transitions, self._threads.lives, _number(fields, "next_pid")
        if following < 0:
            return
        if event.tid >= 0:
            for row in self._unclaimed.pop(event.cpu, ()):
                self._trace.log.thread[row] = thread
            state = kernel_numbers.state_after_switch(fields.get("prev_state", 0), self._trace.kernel_release)
            transitions.add(event.time, event.cpu, thread, state, thread, event.stack)
            if event.tid > 0:
                is_asleep = state != State.RUNNABLE
                lives[event.tid].switch_out(event.time, _text(fields, "prev_comm"), is_asleep=is_asleep)
            if state == State.DEAD:
                lives[event.tid].end = event.time
                self._end_call(event.time, thread, has_failed=False)
        self._unclaimed.pop(event.cpu, None)
        if following > 0:
            lives[following].switch_in(event.time, _text(fields, "next_comm"))
        self._running[event.cpu], thread = following, self._threads.index(following)
        transitions.add(event.time, event.cpu, thread, State.RUNNING, thread, self._no_stack)
        # No interrupt lasts through a switch, so its end was lost.
        for kind in (model.HARD_INTERRUPT, model.SOFT_INTERRUPT):
            self._interrupts.pop((event.cpu, kind), None)
        self._in_timer.discard(event.cpu)

    def _wake(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        woken = _number(fields, "pid")
        if woken <= 0:
            return
        self._threads.lives[woken].mention(_text(fields, "comm"))
        if name != "sched_wakeup_new":  # Perfetto gives it no context, and it needs none: no interrupt forks.
            self._has_wakeups_without_context |= event.in_interrupt == NOT_KNOWN
        is_interrupted = event.cpu in self._in_timer or any(
            (event.cpu, kind) in self._interrupts for kind in (model.HARD_INTERRUPT, model.SOFT_INTERRUPT)
        )
        cause = INTERRUPT if event.in_interrupt > 0 or is_interrupted or event.tid == 0 else thread
        woken = self._threads.index(woken)
        self._trace.transitions.add(
            event.time, event.cpu, woken, State.WOKEN, cause if event.tid >= 0 else woken, event.stack
        )

    def _fork(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        threads, focus = self._threads, self._trace.focus
        child = _number(fields, "pid" if name == "task_newtask" else "child_pid")
        if child <= 0:
            return
        if threads.lives[child].end <= event.time:
            threads.retire(child, event.time)
        parent = threads.pids.get(event.tid, event.tid)
        if (flags := _number(fields, "clone_flags")) >= 0:
            threads.pids[child] = parent if flags & _CLONE_THREAD else child
        elif (pid := _number(fields, "child_tgid")) > 0:
            threads.pids[child] = pid
        life = threads.lives[child]
        life.mention(_text(fields, "comm" if name == "task_newtask" else "child_comm"))
        life.has_borrowed_name = threads.pids.get(child, child) != child
        if parent in focus or event.tid in focus:
            focus.add(child)

    def _rename(self, event: Occurrence, thread: int, _: str, fields: _Fields) -> None:
        # Since Linux 6.14 the event may lack the ID, and is then of the thread that it fired in.
        tid = max(_number(fields, "pid"), 0) or event.tid
        self.rename(Rename(event.time, tid, _text(fields, "oldcomm"), _text(fields, "newcomm")))

    def _call_name(self, event: Occurrence, name: str, fields: _Fields) -> str:
        if named := _NAMED_CALL.fullmatch(name):
            return named[1]
        fields["name"] = kernel_numbers.system_call(self._trace.machine, bool(event.is_compat), fields.get("id", "?"))
        return str(fields["name"])

    def _enter_call(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        call, under_way = self._call_name(event, name, fields), self._calls.get(thread)
        if under_way and under_way[0].kind != event.kind and "name" not in fields and self._is_raw(under_way[0]):
            self._calls[thread] = under_way[0], call  # The same call, through both kinds of tracepoint.
        elif event.tid >= 0:
            if under_way:
                self._end_call(under_way[0].time, thread, has_failed=False)  # Its end was lost, but it was made.
            self._calls[thread] = event, call

    def _is_raw(self, event: Occurrence) -> bool:
        return self._trace.log.kinds[event.kind].name == "sys_enter"

    def _leave_call(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        self._call_name(event, name, fields)
        result = fields.get("ret")
        has_failed = isinstance(result, int) and -_LAST_ERRNO <= result < 0 and result not in _RESTARTS
        self._end_call(event.time, thread, has_failed=has_failed)

    def _end_call(self, time: int, thread: int, *, has_failed: bool) -> None:
        if thread in self._calls:
            start, name = self._calls.pop(thread)
            activity = Activity(model.SYSTEM_CALL, name, has_failed)
            self._trace.spans.add(start.time, time - start.time, start.cpu, thread, activity)

    def _interrupt(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        self._has_interrupt_events = True
        kind = model.HARD_INTERRUPT if name.startswith("irq_handler") else model.SOFT_INTERRUPT
        if name.endswith("entry"):
            hard = f"{fields.get('name', 'irq')} ({fields.get('irq', '?')})"
            label = hard if kind == model.HARD_INTERRUPT else kernel_numbers.soft_interrupt(fields.get("vec", "?"))
            self._interrupts[event.cpu, kind] = event, thread, label
        elif (event.cpu, kind) in self._interrupts:
            start, thread, label = self._interrupts.pop((event.cpu, kind))
            self._trace.spans.add(start.time, event.time - start.time, event.cpu, thread, Activity(kind, label))

    def _timer(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        if name.endswith("entry"):
            self._in_timer.add(event.cpu)
        else:
            self._in_timer.discard(event.cpu)

    def _fault(self, event: Occurrence, thread: int, name: str, fields: _Fields) -> None:
        self._trace.spans.add(event.time, 0, event.cpu, thread, Activity(model.PAGE_FAULT, model.PAGE_FAULT))
