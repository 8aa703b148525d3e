"""The kernel's tracepoints that the simulated device has: their descriptions, their bytes and their text."""

import re
import struct
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

PAGE_BYTES = 4096
_TYPES = {"s": "char {}[16]", "i": "int {}", "q": "long {}", "t": "char {}[48]"}
_CODES = {"s": "16s", "i": "i", "q": "q", "t": "48s"}
_COMMON = [("unsigned short common_type", 2), ("unsigned char common_flags", 1)]
_COMMON += [("unsigned char common_preempt_count", 1), ("int common_pid", 4)]
_STATES = {0: "R", 1: "S", 2: "D", 16: "X"}
_MAX_DELTA = (1 << 27) - 1


class Tracepoint:
    def __init__(self, number: int, name: str, form: str) -> None:
        """In `form`, each field stands as {name:type}, with a letter of _TYPES."""
        self.number, (self.system, self.name), self._form = number, name.split(":"), form
        self._fields = re.findall(r"\{(\w+):(\w)\}", form)
        self._text = re.sub(r"\{[^}]*\}", "%s", form)
        self.pack = struct.Struct("<HBBi" + "".join(_CODES[code] for _, code in self._fields)).pack

    def printed(self, fields: "Fields") -> str:
        values = [value.decode() if isinstance(value, bytes) else value for value in fields]
        if self is SWITCH:
            values[3] = _STATES[int(values[3])]
        return f"{'tracing_mark_write' if self is MARKER else self.name}: {self._text % tuple(values)}"

    @cached_property
    def description(self) -> str:
        own = [(_TYPES[code].format(name), struct.calcsize(_CODES[code])) for name, code in self._fields]
        form = re.sub(r"\{\w+:(\w)\}", lambda field: {"i": "%d", "q": "%ld"}.get(field[1], "%s"), self._form)
        arguments = "".join(f", REC->{name}" for name, _ in self._fields)
        fields = f"{_described(_COMMON, 0)}\n{_described(own, 8)}"
        return f'name: {self.name}\nID: {self.number}\nformat:\n{fields}\nprint fmt: "{form}"{arguments}\n'


Fields = tuple[int | bytes, ...]


class Event(NamedTuple):
    time: int
    cpu: int
    pid: int
    tid: int
    name: bytes
    tracepoint: Tracepoint
    fields: Fields

    def raw(self) -> bytes:
        return self.tracepoint.pack(self.tracepoint.number, 0, 0, self.tid, *self.fields)


_WAKE_UP = "comm={comm:s} pid={pid:i} prio={prio:i} target_cpu={target_cpu:i}"
SWITCH = Tracepoint(
    301,
    "sched:sched_switch",
    "prev_comm={prev_comm:s} prev_pid={prev_pid:i} prev_prio={prev_prio:i} prev_state={prev_state:q} ==> "
    "next_comm={next_comm:s} next_pid={next_pid:i} next_prio={next_prio:i}",
)
WAKING = Tracepoint(302, "sched:sched_waking", _WAKE_UP)
WAKING_NEW = Tracepoint(303, "sched:sched_wakeup_new", _WAKE_UP)
FORK = Tracepoint(
    304,
    "sched:sched_process_fork",
    "comm={parent_comm:s} pid={parent_pid:i} child_comm={child_comm:s} child_pid={child_pid:i}",
)
EXEC = Tracepoint(305, "sched:sched_process_exec", "filename={filename:t} pid={pid:i} old_pid={old_pid:i}")
ENTER = Tracepoint(306, "raw_syscalls:sys_enter", "NR {id:q} ({fd:q}, {address:q}, {count:q}, 0, 0, 0)")
WRITE = Tracepoint(311, "syscalls:sys_enter_write", "fd: {fd:q}, count: {count:q}")
EXIT = Tracepoint(307, "raw_syscalls:sys_exit", "NR {id:q} = {ret:q}")
MARKER = Tracepoint(308, "ftrace:print", "{buf:t}")
INITCALL = Tracepoint(309, "initcall:initcall_start", "func={func:t}")
INITCALL_END = Tracepoint(310, "initcall:initcall_finish", "func={func:t} ret={ret:i}")
PAGE_ALLOC = Tracepoint(312, "kmem:mm_page_alloc", "pfn={pfn:q} order={order:i}")
PAGE_FREE = Tracepoint(313, "kmem:mm_page_free", "pfn={pfn:q} order={order:i}")
DIRTY = Tracepoint(314, "writeback:writeback_dirty_folio", "ino={ino:q} index={index:q}")
WRITTEN = Tracepoint(315, "writeback:writeback_single_inode", "ino={ino:q} wrote={wrote:q}")
TIMER = Tracepoint(316, "timer:hrtimer_expire_entry", "function={function:t}")
OF_SYMPTOMS = (PAGE_ALLOC, PAGE_FREE, DIRTY, WRITTEN, TIMER)
ALL = (SWITCH, WAKING, WAKING_NEW, FORK, EXEC, ENTER, WRITE, EXIT, MARKER, INITCALL, INITCALL_END, *OF_SYMPTOMS)
WITH_STACKS = (SWITCH, PAGE_ALLOC, DIRTY)


def _described(fields: list[tuple[str, int]], offset: int) -> str:
    lines = []
    for declaration, size in fields:
        is_signed = declaration.startswith(("int", "long"))
        lines.append(f"\tfield:{declaration};\toffset:{offset};\tsize:{size};\tsigned:{is_signed:d};\n")
        offset += size
    return "".join(lines)


def _sized(text: str, code: str = "<Q") -> bytes:
    return struct.pack(code, len(text)) + text.encode()


def tracing_data(version: bytes) -> bytes:
    """What a trace.dat begins with, and what perf.data has in a section."""
    page = _described([("u64 timestamp", 8), ("local_t commit", 8)], 0) + _described([("int overwrite", 1)], 8)
    page += _described([("char data", PAGE_BYTES - 16)], 16)
    data = b"\x17\x08\x44tracing" + version + struct.pack("<xBBI", 0, 8, PAGE_BYTES)
    data += b"header_page\0" + _sized(page) + b"header_event\0" + _sized("")
    systems = dict.fromkeys(each.system for each in ALL)
    data += struct.pack("<II", 0, len(systems))
    for system in systems:
        own = [_sized(each.description) for each in ALL if each.system == system]
        data += system.encode() + struct.pack("<xI", len(own)) + b"".join(own)
    return data + 2 * _sized("", "<I") + _sized("")


def write_text(events: Iterable[Event], path: Path) -> None:
    with path.open("w") as file:
        file.write("# tracer: nop\n")
        file.writelines(
            f"{(name.decode() if tid else '<idle>'):>16}-{tid:<7} ({pid or '-------':>7}) [{cpu:03}] d..2. "
            f"{time // 10**9:5}.{time // 1000 % 10**6:06}: {tracepoint.printed(fields)}\n"
            for time, cpu, pid, tid, name, tracepoint, fields in events
        )


def write_dat(events: Iterable[Event], cpus: int, path: Path) -> None:
    buffers = [_Pages() for _ in range(cpus)]
    for event in events:
        buffers[event.cpu].add(event.time, event.raw())
    head = tracing_data(b"6") + struct.pack("<I", cpus) + b"flyrecord\0"
    start = offset = len(head) + 16 * cpus + -(len(head) + 16 * cpus) % PAGE_BYTES
    for pages in buffers:
        pages.close_page()
        head += struct.pack("<QQ", offset, len(pages.content))
        offset += len(pages.content)
    with path.open("wb") as file:
        file.writelines([head.ljust(start, b"\0"), *(pages.content for pages in buffers)])


class _Pages:
    def __init__(self) -> None:
        self.content, self._page = bytearray(), bytearray()
        self._start = self._last = 0

    def add(self, time: int, raw: bytes) -> None:
        if len(self._page) + len(raw) + 4 > PAGE_BYTES - 16 or time - self._last > _MAX_DELTA:
            self.close_page()
        if not self._page:
            self._start = self._last = time
        self._page += struct.pack("<I", (time - self._last) << 5 | len(raw) // 4) + raw
        self._last = time

    def close_page(self) -> None:
        if self._page:
            self.content += (struct.pack("<QQ", self._start, len(self._page)) + self._page).ljust(PAGE_BYTES, b"\0")
            self._page.clear()
