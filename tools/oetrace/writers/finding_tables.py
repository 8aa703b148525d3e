"""The tables and stacks that only some views have."""

import re
from collections import Counter
from collections.abc import Iterator

from oetrace.symbolize.frames import Frame
from oetrace.views.findings import THREAD_OR_INTERRUPT, CallTime, Findings, HeapUse, Stack, TaskTime, Wait
from oetrace.writers.cells import Listing, Table, microseconds, milliseconds, share, source, table_of

_TASK_HEADINGS = "running ms,runnable ms,sleeping ms,I/O wait ms,switches,preempted,mean latency µs,worst µs"
# Frames that every wait or allocation has, and that so say nothing about one.
_SYSTEM_LIBRARY = re.compile(r"(libc|libpthread|libstdc\+\+|libc\+\+|libgcc_s|ld-[\w-]+)[.-].*")
_SCHEDULER = re.compile(r"_*(perf_|trace|schedule|io_schedule|preempt_|try_to_wake|ttwu|default_wake|wake_up).*")


def tables_of(findings: Findings, limit: int) -> list[Table]:
    has_system = bool(findings.system_calls) or any(task.page_faults for task in findings.thread_times)
    headings = _TASK_HEADINGS + ",system calls,page faults" * has_system
    counts = Counter(event.name for event in findings.events).most_common()
    tables = [
        table_of(
            *("Processors", "cpu,busy,busy ms,idle ms,switches", findings.cpus),
            lambda cpu: [cpu.cpu, share(cpu.busy, cpu.busy + cpu.idle), *map(milliseconds, cpu[1:3]), cpu.switches],
            len(findings.cpus),
        ),
        table_of(
            *("Processes", f"{headings},pid|process", findings.process_times),
            lambda task: [*_task_cells(task, has_system), task.pid, task.name],
            limit,
        ),
        table_of(
            *("Threads", f"{headings},tid|thread,process", findings.thread_times),
            lambda task: [*_task_cells(task, has_system), task.tid, task.name, task.process],
            limit,
        ),
        table_of(
            *("System calls", "calls,failed,total ms,worst µs,pid|system call,process", findings.system_calls),
            lambda c: [c.count, c.failed, milliseconds(c.total), microseconds(c.worst), c.pid, c.name, c.process],
            limit,
        ),
        table_of(
            *("Interrupts", "count,total ms,worst µs|interrupt", findings.interrupts),
            lambda call: [call.count, milliseconds(call.total), microseconds(call.worst), call.name],
            limit,
        ),
        _waits_table(findings.waits, limit),
        table_of("Calls", "calls,total µs,self µs,worst µs|function", findings.calls, _call_cells, limit),
        table_of(
            "Heaps",
            "peak B,at,at the end B,allocations,allocated B,pid|process,heap",
            findings.heaps,
            _heap_cells,
            limit,
        ),
        *(_heap_stacks(title, findings.heaps, measure, limit) for measure, title in _HEAP_TITLES.items()),
        table_of("Events", "count|event", counts, lambda entry: entry[::-1], len(counts)),
    ]
    return [table for table in tables if table.rows]


_HEAP_TITLES = {"peak": "Live at the peak", "leaks": "Leaks: live at the end", "allocated": "Allocated in all"}


def _task_cells(task: TaskTime, has_system: bool) -> list[object]:
    times = map(milliseconds, (task.running, task.runnable, task.sleeping, task.io_wait))
    latencies = (
        [microseconds(task.latency / task.wakeups), microseconds(task.worst_latency)] if task.wakeups else ["", ""]
    )
    return [*times, task.switches, task.preemptions, *latencies, *[task.system_calls, task.page_faults] * has_system]


def _call_cells(call: CallTime) -> list[object]:
    return [call.count, *map(microseconds, (call.total, call.own, call.worst)), call.name]


def waker_of(wait: Wait) -> str:
    if wait.waker is None:
        return "an interrupt" if wait.woken_by == "interrupt" else ""
    thread = f"{wait.waker.name} ({wait.waker.tid})"
    return f"{thread} or an interrupt" if wait.woken_by == THREAD_OR_INTERRUPT else thread


def extent_of(wait: Wait) -> str:
    times = f"{wait.count} time{'s' * (wait.count != 1)}"
    return times if wait.total is None else f"{times}, {milliseconds(wait.total)} ms in all"


def _waits_table(waits: list[Wait], limit: int) -> Table:
    if waits and waits[0].total is None:
        return table_of("Waits", "times,tid|thread,waited in", waits, _wait_cells, limit)
    return table_of("Waits", "total ms,times,worst ms,tid|thread,waited in,woken by,from", waits, _wait_cells, limit)


def _wait_cells(wait: Wait) -> list[object]:
    place = place_of(wait.frames) + " (I/O wait)" * wait.is_io
    if wait.total is None or wait.worst is None:
        return [wait.count, wait.thread.tid, wait.thread.name, place]
    numbers = milliseconds(wait.total), wait.count, milliseconds(wait.worst), wait.thread.tid
    return [*numbers, wait.thread.name, place, waker_of(wait), place_of(wait.waker_frames) if wait.waker else ""]


def _heap_cells(use: HeapUse) -> list[object]:
    moment = [f"dump {use.peak_dump} ({use.dumps} in all)"] * (use.peak_dump is not None)
    moment += [f"{use.peak_time / 1e9:.3f} s"] * use.has_times
    sizes = (f"{number:,}" for number in (use.end_bytes, use.allocations, use.allocated_bytes))
    return [f"{use.peak_bytes:,}", ", ".join(moment), *sizes, use.thread.pid or "", use.thread.process, use.name]


def heap_parts(heaps: list[HeapUse], measure: str) -> Counter[tuple[str, str]]:
    """Bytes, by process and by the place that allocated them."""
    sizes: Counter[tuple[str, str]] = Counter()
    stacks: list[Stack] = [stack for use in heaps for stack in getattr(use, measure)]
    for thread, frames, size in stacks:
        sizes[thread.process, place_of(frames, callers=1) or "[no stack]"] += size
    return sizes


def _heap_stacks(title: str, heaps: list[HeapUse], measure: str, limit: int) -> Table:
    sizes = heap_parts(heaps, measure)
    total = sizes.total()
    return table_of(
        *(title, "bytes,share|process,allocated in", sizes.most_common()),
        lambda entry: [f"{entry[1]:,}", share(entry[1], total), *entry[0]],
        limit // 2,
    )


def place_of(frames: tuple[Frame, ...], callers: int = 0) -> str:
    """The innermost frame that says what a stack is about, with its line."""
    in_user_space = [frame for frame in frames if not frame.is_kernel]
    own = [frame for frame in in_user_space if not _SYSTEM_LIBRARY.fullmatch(frame.module)]
    in_kernel = [frame for frame in frames if not (frame.is_inlined or _SCHEDULER.fullmatch(frame.label))]
    telling = (own or in_user_space or in_kernel or list(frames))[-1 - callers :]
    return " < ".join(f"{frame.label} {source(frame)}".strip() for frame in reversed(telling))


def wait_listings(waits: list[Wait]) -> Iterator[Listing]:
    for wait in waits:
        if wait.frames:
            yield Listing(f"{wait.thread.name} waited {extent_of(wait)}", wait.frames)
            if wait.waker_frames:
                yield Listing(f"and was woken by {waker_of(wait)}", wait.waker_frames)
