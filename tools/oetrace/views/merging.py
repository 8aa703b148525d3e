"""Add up the findings of several traces, so that each processor, thread, call and wait has one row."""

from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from typing import TypeVar

from oetrace.views.blocking import wait_key
from oetrace.views.findings import CallTime, CpuTime, Findings, TaskTime, Wait
from oetrace.views.scheduling import busiest_first

_Row = TypeVar("_Row", TaskTime, CallTime, Wait)
_IDS, _MAXIMA = ("pid", "tid", "is_io"), ("worst", "worst_latency")


def added(first: Findings, second: Findings) -> Findings:
    return Findings(
        cpus=_cpus(first.cpus + second.cpus),
        process_times=sorted(_merged(first.process_times + second.process_times, _task_key), key=busiest_first),
        thread_times=sorted(_merged(first.thread_times + second.thread_times, _task_key), key=busiest_first),
        system_calls=sorted(_merged(first.system_calls + second.system_calls, _call_key), key=lambda c: -c.count),
        interrupts=sorted(_merged(first.interrupts + second.interrupts, _call_key), key=lambda call: -call.total),
        waits=sorted(_merged(first.waits + second.waits, wait_key), key=lambda wait: -(wait.total or wait.count)),
        calls=sorted(_merged(first.calls + second.calls, _call_key), key=lambda call: -call.total),
        heaps=sorted(first.heaps + second.heaps, key=lambda use: -use.peak_bytes),
        events=first.events + second.events,
    )


def _task_key(task: TaskTime) -> Hashable:
    return task.pid, task.tid, task.name, task.process


def _call_key(call: CallTime) -> Hashable:
    return call.name, call.process, call.pid


def _cpus(rows: list[CpuTime]) -> list[CpuTime]:
    cpus: dict[int, CpuTime] = {}
    for cpu, busy, idle, switches in sorted(rows):
        before = cpus.get(cpu, CpuTime(cpu, 0, 0, 0))
        cpus[cpu] = CpuTime(cpu, before.busy + busy, before.idle + idle, before.switches + switches)
    return list(cpus.values())


def _merged(rows: list[_Row], key: Callable[[_Row], Hashable]) -> list[_Row]:
    merged: dict[Hashable, _Row] = {}
    for row in rows:
        if key(row) not in merged:
            merged[key(row)] = replace(row)
            continue
        total = merged[key(row)]
        for name in (entry.name for entry in fields(row) if entry.name not in _IDS):
            before, more = getattr(total, name), getattr(row, name)
            if isinstance(more, int):
                setattr(total, name, max(before, more) if name in _MAXIMA else before + more)
    return list(merged.values())
