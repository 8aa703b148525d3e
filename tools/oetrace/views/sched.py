"""The sched view: how each thread and processor spent its time, and what the kernel did meanwhile."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from oetrace.model.grouping import counts, group, totals
from oetrace.model.rows import NO_STACK, Slices, State, States
from oetrace.model.table import Column, mask
from oetrace.model.trace import INTERRUPTS, PAGE_FAULT, SOFT_INTERRUPT, SYSTEM_CALL, Trace
from oetrace.session import Part
from oetrace.views.cells import TextTable, microseconds, milliseconds, share, table_of
from oetrace.views.findings import CallTime, CpuTime, Findings, TaskTime, busiest_first
from oetrace.views.result import Profile
from oetrace.views.view import View
from oetrace.views.weights import NANOSECONDS, Weights


def _weigh(part: Part) -> Weights:
    trace, is_idle = part.trace, part.trace.thread_ids() == 0
    tasks = {index: TaskTime(*trace.threads[index]) for index in np.flatnonzero(part.is_chosen & ~is_idle).tolist()}
    _add_states(tasks, trace.states)
    system_calls, faults = trace.slices_of(SYSTEM_CALL), trace.slices_of(PAGE_FAULT)
    for (thread,), count in counts(system_calls.thread[~system_calls.goes_on]).items():
        if thread in tasks:
            tasks[thread].system_calls = count
    for (thread,), count in counts(faults.thread).items():
        if thread in tasks:
            tasks[thread].page_faults = count

    seen = [task for task in tasks.values() if task != TaskTime(task.pid, task.tid, task.name, task.process)]
    findings = Findings(
        cpus=_processors(trace, is_idle),
        process_times=sorted(_by_process(seen), key=busiest_first),
        thread_times=sorted(seen, key=busiest_first),
        system_calls=sorted(_calls(trace, system_calls[part.is_chosen[system_calls.thread]]), key=lambda c: -c.count),
        # These are the whole device's, whichever threads were chosen.
        interrupts=sorted(_calls(trace, trace.slices_of(*INTERRUPTS)), key=lambda call: -call.total),
    )
    weights = Counter({(index, NO_STACK): task.running for index, task in tasks.items() if task.running})
    return Weights("running time", NANOSECONDS, weights, findings)


def _add_states(tasks: dict[int, TaskTime], states: States) -> None:
    groups = group(states.thread, states.state, states.following, states.goes_on)
    keys = groups.keys(states.thread, states.state, states.following, states.goes_on)
    figures = zip(keys, groups.sizes(), groups.sums(states.duration), groups.maxima(states.duration), strict=True)
    for (thread, state, following, goes_on), size, total, longest in figures:
        task = tasks.get(thread)
        if task is None:
            continue
        has_an_end = following != State.UNKNOWN
        ended = size if has_an_end and not goes_on else 0
        if state == State.RUNNING:
            task.running += total
            task.switches += ended
            task.preemptions += ended if following == State.RUNNABLE else 0
        elif state == State.IO_WAIT:
            task.io_wait += total
        elif state in (State.SLEEPING, State.IDLE):
            task.sleeping += total
        else:
            task.runnable += total
        if state == State.WOKEN and has_an_end:
            task.wakeups += ended
            task.latency += total
            task.worst_latency = max(task.worst_latency, longest)


def _processors(trace: Trace, is_idle: Column) -> list[CpuTime]:
    states, is_running = trace.states, trace.states.state == State.RUNNING
    times = totals(states.duration[is_running], states.cpu[is_running], is_idle[states.thread[is_running]])
    is_switch = mask(trace.kinds, lambda kind: kind.name == "sched_switch" and "next_pid" in kind.fields)
    switches = counts(trace.events.cpu[is_switch[trace.events.kind]])
    return [CpuTime(cpu, times[cpu, False], times[cpu, True], switches[cpu,]) for cpu in sorted({c for c, _ in times})]


def _by_process(threads: list[TaskTime]) -> list[TaskTime]:
    processes: dict[tuple[int, str], TaskTime] = {}
    for thread in threads:
        key = thread.pid, thread.process
        processes.setdefault(key, TaskTime(thread.pid, None, thread.process, thread.process)).add(thread)
    return list(processes.values())


def _calls(trace: Trace, slices: Slices) -> list[CallTime]:
    """System calls by process, and interrupts."""
    groups, calls = group(slices.activity, slices.thread, slices.goes_on), dict[object, CallTime]()
    keys = groups.keys(slices.activity, slices.thread, slices.goes_on)
    figures = zip(keys, groups.sizes(), groups.sums(slices.duration), groups.maxima(slices.duration), strict=True)
    for (activity, index, goes_on), size, total, worst in figures:
        (kind, name, has_failed), thread = trace.activities[activity], trace.threads[index]
        if kind == SYSTEM_CALL:
            call = CallTime(name, thread.process, thread.pid)
        else:
            call = CallTime(f"soft {name}" if kind == SOFT_INTERRUPT else name)
        count = 0 if goes_on else size
        more = CallTime(name, count=count, failed=count if has_failed else 0, total=total, own=total, worst=worst)
        calls.setdefault(call.key, call).add(more)
    return list(calls.values())


def _tables(profile: Profile, limit: int) -> list[TextTable]:
    found = profile.findings
    times: dict[str, Callable[[TaskTime], object]] = {
        "running ms": lambda task: milliseconds(task.running),
        "runnable ms": lambda task: milliseconds(task.runnable),
        "sleeping ms": lambda task: milliseconds(task.sleeping),
        "I/O wait ms": lambda task: milliseconds(task.io_wait),
        "switches": lambda task: task.switches,
        "preempted": lambda task: task.preemptions,
        "mean latency µs": lambda task: microseconds(task.latency / task.wakeups) if task.wakeups else "",
        "worst µs": lambda task: microseconds(task.worst_latency) if task.wakeups else "",
    }
    if found.system_calls or any(task.page_faults for task in found.thread_times):
        times |= {"system calls": lambda task: task.system_calls, "page faults": lambda task: task.page_faults}
    call_times: dict[str, Callable[[CallTime], object]] = {
        "total ms": lambda call: milliseconds(call.total),
        "worst µs": lambda call: microseconds(call.worst),
    }
    return [
        table_of(
            "Processors",
            found.cpus,
            len(found.cpus),
            numbers={
                "cpu": lambda cpu: cpu.cpu,
                "busy": lambda cpu: share(cpu.busy, cpu.busy + cpu.idle),
                "busy ms": lambda cpu: milliseconds(cpu.busy),
                "idle ms": lambda cpu: milliseconds(cpu.idle),
                "switches": lambda cpu: cpu.switches,
            },
            texts={},
        ),
        table_of(
            "Processes",
            found.process_times,
            limit,
            numbers={**times, "pid": lambda task: task.pid},
            texts={"process": lambda task: task.name},
        ),
        table_of(
            "Threads",
            found.thread_times,
            limit,
            numbers={**times, "tid": lambda task: task.tid},
            texts={"thread": lambda task: task.name, "process": lambda task: task.process},
        ),
        table_of(
            "System calls",
            found.system_calls,
            limit,
            numbers={"calls": lambda c: c.count, "failed": lambda c: c.failed, **call_times, "pid": lambda c: c.pid},
            texts={"system call": lambda call: call.name, "process": lambda call: call.process},
        ),
        table_of(
            "Interrupts",
            found.interrupts,
            limit,
            numbers={"count": lambda call: call.count, **call_times},
            texts={"interrupt": lambda call: call.name},
        ),
    ]


def _highlights(profile: Profile) -> Iterator[str]:
    found = profile.findings
    if found.cpus:
        busy, idle = sum(cpu.busy for cpu in found.cpus), sum(cpu.idle for cpu in found.cpus)
        yield f"The processors were {share(busy, busy + idle)} busy."
    if found.thread_times:
        busiest, latest = found.process_times[0], max(found.thread_times, key=lambda task: task.worst_latency)
        yield f"{busiest.name} ran longest, {milliseconds(busiest.running)} ms."
        if latest.wakeups:
            yield f"The worst wake-up latency was {milliseconds(latest.worst_latency)} ms, in {latest.name}."


VIEW = View("sched", lambda trace: len(trace.states) > 0, _weigh, _tables, _highlights)
