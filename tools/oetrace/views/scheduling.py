"""The sched view: how each thread and processor spent its time, and what the kernel did meanwhile."""

from collections import Counter
from dataclasses import fields

from oetrace.model import trace as model
from oetrace.model.selection import Selection
from oetrace.model.trace import State, Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.findings import CallTime, CpuTime, Findings, TaskTime
from oetrace.views.states import Interval, intervals
from oetrace.views.weights import NANOSECONDS, Weights

_SUMMED = [entry.name for entry in fields(TaskTime)[4:] if entry.name != "worst_latency"]


def sched_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, chosen = names.trace, selection.threads(names.trace)
    rows, no_stack = trace.transitions, trace.stacks.add(())
    tasks = {index: TaskTime(*trace.threads[index]) for index in sorted(chosen)}
    cpu_times: Counter[tuple[int, bool]] = Counter()
    for interval in intervals(trace):
        if interval.state == State.RUNNING:
            cpu_times[interval.cpu, trace.threads[interval.thread].tid == 0] += interval.end - interval.start
        if interval.thread in tasks:
            _count(tasks[interval.thread], interval, trace)

    switches = Counter(cpu for cpu, state in zip(rows.cpu, rows.state, strict=True) if state == State.RUNNING)
    findings = Findings([CpuTime(n, cpu_times[n, False], cpu_times[n, True], switches[n]) for n in sorted(switches)])
    _add_spans(trace, tasks, findings)
    seen = [task for task in tasks.values() if task.tid and any(getattr(task, name) for name in _SUMMED)]
    findings.thread_times = sorted(seen, key=busiest_first)
    findings.process_times = sorted(_by_process(seen), key=busiest_first)
    weights = Counter({(index, no_stack): task.running for index, task in tasks.items() if task.tid and task.running})
    return Weights("running time", NANOSECONDS, weights, findings)


def busiest_first(task: TaskTime) -> tuple[int, ...]:
    return -task.running, -task.switches, task.pid


def _count(task: TaskTime, interval: Interval, trace: Trace) -> None:
    length = interval.end - interval.start
    if interval.state == State.RUNNING:
        task.running += length
        if interval.closing is not None:
            task.switches += 1
            task.preemptions += trace.transitions.state[interval.closing] == State.RUNNABLE
    elif interval.state == State.IO_WAIT:
        task.io_wait += length
    elif interval.state in (State.SLEEPING, State.IDLE):
        task.sleeping += length
    else:
        task.runnable += length
        if interval.state == State.WOKEN and interval.closing is not None:
            task.wakeups += 1
            task.latency += length
            task.worst_latency = max(task.worst_latency, length)


def _by_process(threads: list[TaskTime]) -> list[TaskTime]:
    processes: dict[tuple[int, str], TaskTime] = {}
    for thread in threads:
        process = processes.setdefault(
            (thread.pid, thread.process), TaskTime(thread.pid, None, thread.process, thread.process)
        )
        for name in _SUMMED:
            setattr(process, name, getattr(process, name) + getattr(thread, name))
        process.worst_latency = max(process.worst_latency, thread.worst_latency)
    return list(processes.values())


def _add_spans(trace: Trace, tasks: dict[int, TaskTime], findings: Findings) -> None:
    """Interrupts are the whole device's, whichever threads were chosen."""
    spans = trace.spans
    calls: dict[tuple[str, str | None, int | None], CallTime] = {}
    for index, thread, duration in zip(spans.activity, spans.thread, spans.duration, strict=True):
        activity, task = spans.activities[index], tasks.get(thread)
        key: tuple[str, str | None, int | None]
        if activity.kind in (model.HARD_INTERRUPT, model.SOFT_INTERRUPT):
            key = ("soft " * (activity.kind == model.SOFT_INTERRUPT) + activity.name, None, None)
        elif task and activity.kind == model.SYSTEM_CALL:
            key = activity.name, task.process, task.pid
            task.system_calls += 1
        else:
            if task:
                task.page_faults += 1
            continue
        call = calls.get(key) or calls.setdefault(key, CallTime(*key))
        call.count += 1
        call.failed += activity.has_failed
        call.own = call.total = call.total + duration
        call.worst = max(call.worst, duration)
    findings.system_calls = sorted((c for c in calls.values() if c.process is not None), key=lambda call: -call.count)
    findings.interrupts = sorted((c for c in calls.values() if c.process is None), key=lambda call: -call.total)
