"""Follow which file each descriptor stands for, through a trace's system calls."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oetrace.analysis.timeline import Timeline
from oetrace.model.fields import Value, contents_of
from oetrace.model.rows import MAX_TIME, State
from oetrace.model.table import each_row
from oetrace.model.trace import Trace

_CALL = re.compile(r"sys_enter_(\w+)")
_EVENTS = r"sys_enter_\w+|sys_exit(_\w+)?|opening|sched_process_(fork|exec)"
_OPENING = ("open", "openat", "openat2")
_KEEPING_BOOKS = ("close", "close_range", "dup", "dup2", "dup3", "fcntl", "fcntl64")
_F_DUPFD, _EAGAIN = 0, 11
_LAST_STANDARD_STREAM = 2
_SEVERAL = -1
_O_CLOEXEC, _F_SETFD, _F_DUPFD_CLOEXEC, _FD_CLOEXEC = 0o2000000, 2, 1030, 1
_ONLY_ON_FILES = re.compile(r"f(data)?sync|syncfs|fallocate|ftruncate.*|getdents.*|p(read|write)(64|v)")
# A descriptor without a name was not opened by one, so it is a socket or a pipe too.
_CHANNEL = re.compile(r"socket:|pipe:|anon_inode:|descriptor |/dev/(pts/|ptmx|tty|console|kmsg|input/)|/proc/kmsg")


class FileCall(NamedTuple):
    name: str
    file: str
    thread: int
    time: int
    duration: int
    stack: int
    result: int
    goes_on: bool = False  # Past the end of what is known.
    cpu: int = _SEVERAL  # On which it both began and ended.


def is_channel(call: str, file: str) -> bool:
    return _CHANNEL.match(file) is not None and not _ONLY_ON_FILES.fullmatch(call)


class _Entry(NamedTuple):
    name: str
    thread: int
    time: int
    stack: int
    cpu: int
    fields: dict[str, Value]


def _number(fields: dict[str, Value], *names: str) -> int:
    return next((value for name in names if isinstance(value := fields.get(name), int)), -1)


def _descriptor(fields: dict[str, Value]) -> int:
    return _number(fields, "fd", "oldfd", "fildes", "out_fd", "fd_out")


def file_calls(trace: Trace) -> Iterator[FileCall]:
    """In the order of their ends. Then come those in which a thread sleeps when the trace ends."""
    events = trace.events[trace.matching(_EVENTS).rows]
    tables, entries = _initial_tables(trace), dict[int, _Entry]()
    inherited: dict[int, set[int]] = defaultdict(set)  # By process: the descriptors that are known to outlive an exec.
    rows = each_row(events.time, events.thread, events.kind, events.stack, events.cpu)
    for (time, index, kind, stack, cpu), fields in zip(
        rows, contents_of(trace.kinds, events.kind, events.content), strict=True
    ):
        event, (pid, tid, _, _) = trace.kinds[kind].name, trace.threads[index]
        table = tables[pid]
        if call := _CALL.fullmatch(event):
            file = table.get(_descriptor(fields), "")
            entries[tid] = _Entry(call[1], index, time, stack, cpu, {**fields, "file": file})
            _close(table, call[1], fields)
            if call[1].startswith("fcntl") and fields.get("cmd") == _F_SETFD:
                _mark(inherited[pid], _descriptor(fields), closes_on_exec=bool(_number(fields, "arg") & _FD_CLOEXEC))
        elif event == "opening":
            if tid in entries and entries[tid].name in _OPENING:
                entries[tid].fields["file"] = fields.get("path", "")
        elif event == "sched_process_fork":
            tables[_number(fields, "child_pid")] = dict(table)  # A thread's copy is never asked for.
            inherited[_number(fields, "child_pid")] = set(inherited[pid])
        elif event == "sched_process_exec":
            tables[pid] = {n: name for n, name in table.items() if n <= _LAST_STANDARD_STREAM or n in inherited[pid]}
        elif entry := entries.pop(tid, None):
            result = _number(fields, "ret")
            if result >= 0 and _gives_a_descriptor(entry):
                table[result] = str(entry.fields["file"])
                _mark(inherited[pid], result, closes_on_exec=_closes_on_exec(entry))
            if entry.name not in _KEEPING_BOOKS or result == -_EAGAIN:  # fcntl has found a file locked.
                yield _call(entry, time, result, cpu)
    timeline = Timeline(trace)
    for entry in entries.values():
        last = timeline.states_of(entry.thread)[-1:]
        is_asleep = len(last) and last.state[0] in (State.SLEEPING, State.IO_WAIT) and last.time[0] >= entry.time
        if is_asleep and entry.name not in _KEEPING_BOOKS:
            yield _call(entry, int(last.time[0] + last.duration[0]), 0, _SEVERAL)._replace(goes_on=True)


def _call(entry: _Entry, end: int, result: int, last_cpu: int) -> FileCall:
    number = _descriptor(entry.fields)
    file = str(entry.fields["file"]) or (f"descriptor {number}" if number >= 0 else "")
    cpu = last_cpu if last_cpu == entry.cpu else _SEVERAL
    return FileCall(entry.name, file, entry.thread, entry.time, end - entry.time, entry.stack, result, cpu=cpu)


def _mark(inherited: set[int], number: int, *, closes_on_exec: bool) -> None:
    if closes_on_exec:
        inherited.discard(number)
    else:
        inherited.add(number)


def _closes_on_exec(entry: _Entry) -> bool:
    """Where the event lacks the flags, as for openat2, it is taken to."""
    if entry.name.startswith("fcntl"):
        return entry.fields.get("cmd") == _F_DUPFD_CLOEXEC
    return entry.name not in ("dup", "dup2") and bool(_number(entry.fields, "flags") & _O_CLOEXEC)


def _gives_a_descriptor(entry: _Entry) -> bool:
    if entry.name.startswith("fcntl"):
        return entry.fields.get("cmd") in (_F_DUPFD, _F_DUPFD_CLOEXEC)
    return entry.name in _OPENING or entry.name.startswith("dup")


def _closed(call: str, fields: dict[str, Value]) -> range:
    first = _number(fields, "newfd") if call in ("dup2", "dup3") else _number(fields, "fd")
    if call == "close_range":
        return range(first, _number(fields, "max_fd") + 1)
    return range(first, first + 1) if call in ("close", "dup2", "dup3") else range(0)


def _close(table: dict[int, str], call: str, fields: dict[str, Value]) -> None:
    if closed := _closed(call, fields):
        for number in [number for number in table if number in closed]:
            del table[number]


def _initial_tables(trace: Trace) -> dict[int, dict[int, str]]:
    """A list from /proc holds for the start of the trace too, unless the descriptor was closed in between."""
    tables: dict[int, dict[int, str]] = defaultdict(dict)
    closings = trace.events[trace.matching("sys_enter_(close|close_range|dup2|dup3)|sched_process_exec").rows]
    contents = contents_of(trace.kinds, closings.kind, closings.content)
    for lister, names in trace.open_files:
        its_events = trace.events.time[trace.thread_ids()[trace.events.thread] == lister]
        if lister is not None and not len(its_events):
            continue  # It is from before what a ring has kept.
        until, closed = MAX_TIME if lister is None else int(its_events[-1]), defaultdict(set)
        for (time, index, kind), fields in zip(
            each_row(closings.time, closings.thread, closings.kind), contents, strict=True
        ):
            if time <= until:
                call = _CALL.fullmatch(trace.kinds[kind].name)
                numbers = _closed(call[1], fields) if call else range(_LAST_STANDARD_STREAM + 1, MAX_TIME)
                closed[trace.threads[index].pid].add(numbers)
        for (pid, number), name in names.items():
            if not any(number in numbers for numbers in closed[pid]):
                tables[pid].setdefault(number, name)
    return tables


def known_calls(trace: Trace, *, needs_durations: bool = True) -> Iterator[FileCall]:
    """One that touches a gap may have been paired with another's end. A wait for a peer that goes on is only idle.

    Who only counts bytes can do without other CPUs' events, where a call began and ended on one CPU.
    """
    calls = list(file_calls(trace))
    threads, starts = np.array([(call.thread, call.time) for call in calls], np.int64).reshape(-1, 2).T
    known = trace.threads_known_until(threads, starts)
    if not needs_durations:
        cpus = np.array([call.cpu for call in calls], np.int64)
        known = np.where(cpus == _SEVERAL, known, np.maximum(known, trace.gaps.cpus_known_until(cpus, starts)))
    for call, until in zip(calls, known.tolist(), strict=True):
        if call.time + call.duration <= until and not (call.goes_on and is_channel(call.name, call.file)):
            yield call
