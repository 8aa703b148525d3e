"""Follow which file each descriptor stands for, through a trace's system calls."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from oetrace.model.fields import Value, contents_of
from oetrace.model.rows import MAX_TIME
from oetrace.model.table import each_row
from oetrace.model.trace import Trace

_CALL = re.compile(r"sys_enter_(\w+)")
_EVENTS = r"sys_enter_\w+|sys_exit(_\w+)?|opening|sched_process_(fork|exec)"
_OPENING = ("open", "openat", "openat2")
_KEEPING_BOOKS = ("close", "close_range", "dup", "dup2", "dup3", "fcntl", "fcntl64")
_DUPLICATING_COMMANDS = (0, 1030)  # F_DUPFD and F_DUPFD_CLOEXEC.
_LAST_STANDARD_STREAM = 2


class FileCall(NamedTuple):
    name: str
    file: str
    thread: int
    time: int
    duration: int
    stack: int
    result: int


class _Entry(NamedTuple):
    name: str
    time: int
    stack: int
    fields: dict[str, Value]


def _number(fields: dict[str, Value], *names: str) -> int:
    return next((value for name in names if isinstance(value := fields.get(name), int)), -1)


def _descriptor(fields: dict[str, Value]) -> int:
    return _number(fields, "fd", "oldfd", "fildes", "out_fd", "fd_out")


def file_calls(trace: Trace) -> Iterator[FileCall]:
    """Each that ended, in the order of their ends."""
    events = trace.events[trace.matching(_EVENTS).rows]
    tables, entries = _initial_tables(trace), dict[int, _Entry]()
    rows = each_row(events.time, events.thread, events.kind, events.stack)
    for (time, index, kind, stack), fields in zip(
        rows, contents_of(trace.kinds, events.kind, events.content), strict=True
    ):
        event, (pid, tid, _, _) = trace.kinds[kind].name, trace.threads[index]
        table = tables[pid]
        if call := _CALL.fullmatch(event):
            entries[tid] = _Entry(call[1], time, stack, {**fields, "file": table.get(_descriptor(fields), "")})
            _close(table, call[1], fields)
        elif event == "opening":
            if tid in entries and entries[tid].name in _OPENING:
                entries[tid].fields["file"] = fields.get("path", "")
        elif event == "sched_process_fork":
            tables[_number(fields, "child_pid")] = dict(table)  # A thread's copy is never asked for.
        elif event == "sched_process_exec":
            # The trace does not tell which of the others were marked to be closed.
            tables[pid] = {number: name for number, name in table.items() if number <= _LAST_STANDARD_STREAM}
        elif entry := entries.pop(tid, None):
            result, file = _number(fields, "ret"), str(entry.fields["file"])
            if result >= 0 and _gives_a_descriptor(entry):
                table[result] = file
            if entry.name not in _KEEPING_BOOKS:
                number = _descriptor(entry.fields)
                file = file or (f"descriptor {number}" if number >= 0 else "")
                yield FileCall(entry.name, file, index, entry.time, time - entry.time, entry.stack, result)


def _gives_a_descriptor(entry: _Entry) -> bool:
    if entry.name.startswith("fcntl"):
        return entry.fields.get("cmd") in _DUPLICATING_COMMANDS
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
