"""Write perf.data as perf would on an arm64 device."""

import random
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmark.generators import tracepoints as points
from benchmark.generators.program import Program
from benchmark.generators.scheduler import CPUS
from benchmark.generators.tracepoints import Event

_COMM, _FORK, _SAMPLE, _MMAP2, _END_OF_ROUND = 3, 7, 9, 10, 68
_KERNEL, _USER, _EXEC, _HAS_BUILD_ID = 1, 2, 1 << 13, 1 << 14
_USER_CONTEXT, _IN_THE_KERNEL = (1 << 64) - 512, 0xFFFF800080100000
# The identifier, the address, the thread, the time, the CPU and the period.
_FIELDS, _CALL_CHAIN, _RAW = 1 << 16 | 1 | 2 | 4 | 1 << 7 | 1 << 8, 1 << 5, 1 << 10
_SAMPLE_ID_ALL, _PERIOD, _RECORDS_IN_A_ROUND = 1 << 18, 250_000, 20_000
_SOFTWARE, _TRACEPOINT = 1, 2


def _text(value: bytes) -> bytes:
    return value + bytes(8 - len(value) % 8)


class _Writer:
    def __init__(self, events: Sequence[tuple[int, int, int]], program: Program, seed: int) -> None:
        """Each event has a type, a config, which is also its ID, and further fields of its samples."""
        self._events, self._program, self.random = events, program, random.Random(seed)
        self._data, self._count = bytearray(), 0
        self._bases: dict[int, int] = {}  # Of the program in each process.

    def _record(self, kind: int, misc: int, body: bytes) -> None:
        self._data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
        self._count += 1
        if not self._count % _RECORDS_IN_A_ROUND:
            self._data += struct.pack("<IHH", _END_OF_ROUND, 0, 8)

    def _note(self, kind: int, misc: int, body: bytes, pid: int, time: int) -> None:
        self._record(kind, misc, body + struct.pack("<iiQQQ", pid, pid, time, 0, self._events[0][1] + 1))

    def knows(self, pid: int) -> bool:
        return pid in self._bases

    def name(self, pid: int, tid: int, name: bytes) -> None:
        self._note(_COMM, 0, struct.pack("<ii", pid, tid) + _text(name), pid, 0)

    def fork(self, parent: int, child: int, time: int) -> None:
        self._bases[child] = self._bases[parent]
        self._note(_FORK, 0, struct.pack("<4iQ", child, parent, child, parent, time), parent, time)

    def execute(self, pid: int, name: bytes, time: int) -> None:
        """Each process has its code at other addresses. Its libraries are in no store."""
        self._note(_COMM, _EXEC if time else 0, struct.pack("<ii", pid, pid) + _text(name), pid, time)
        base = self._bases[pid] = 0xAAAA00000000 + (self.random.randrange(1 << 16) << 16)
        files = [(base, self._program.code_size, bytes.fromhex(self._program.build_id), b"/usr/bin/table")]
        for number, library in enumerate([b"/usr/lib/ld-linux-aarch64.so.1", b"/usr/lib/libc.so.6", b"[vdso]"], 1):
            files.append((base + (number << 40), 0x40000, bytes([number]) * 20, library))
        for start, size, build_id, path in files:
            body = struct.pack("<iiQQQB3x20sII", pid, pid, start, size, 0, 20, build_id, 5, 2) + _text(path)
            self._note(_MMAP2, _USER | _HAS_BUILD_ID, body, pid, time)

    def stack(self, pid: int, depths: tuple[int, int]) -> list[int]:
        return self._program.stack(self.random, self._bases[pid], depths)

    def sample(self, config: int, event: tuple[int, int, int, int], stack: list[int] | None, raw: bytes = b"") -> None:
        time, cpu, pid, tid = event
        address = stack[0] if stack and not raw else _IN_THE_KERNEL + 4 * config
        body = struct.pack("<QQiiQQQ", config + 1, address, pid, tid, time, cpu, 1 if raw else _PERIOD)
        if stack is not None:
            body += struct.pack(f"<{len(stack) + 2}Q", len(stack) + 1, _USER_CONTEXT, *stack)
        if raw:
            raw += bytes((4 - len(raw)) % 8)
            body += struct.pack("<I", len(raw)) + raw
        self._record(_SAMPLE, _KERNEL if raw else _USER, body)

    def save(self, path: Path) -> None:
        ids = b"".join(struct.pack("<Q", config + 1) for _, config, _ in self._events)
        attributes = b"".join(
            struct.pack("<IIQQQQQ80xQQ", kind, 128, config, 1, _FIELDS | more, 0, _SAMPLE_ID_ALL, 104 + 8 * number, 8)
            for number, (kind, config, more) in enumerate(self._events)
        )
        texts = {3: b"board", 4: b"6.18.0", 6: b"aarch64"}
        features = {1: points.tracing_data(b"0.6")} if self._events[0][0] == _TRACEPOINT else {}
        features |= {number: struct.pack("<I", len(_text(text))) + _text(text) for number, text in texts.items()}
        features[7] = struct.pack("<II", CPUS, CPUS)
        start = 104 + len(ids) + len(attributes)
        sections = 104 + len(ids), len(attributes), start, len(self._data), 0, 0, sum(1 << bit for bit in features)
        header, index = b"PERFILE2" + struct.pack("<9Q24x", 104, 144, *sections), b""
        position = start + len(self._data) + 16 * len(features)
        for content in features.values():
            index += struct.pack("<QQ", position, len(content))
            position += len(content)
        with path.open("wb") as file:
            file.writelines([header, ids, attributes, self._data, index, *features.values()])


def write_events(
    events: Iterable[Event], program: Program, seed: int, path: Path, *, has_stacks: bool, has_symptoms: bool = False
) -> None:
    """With stacks, each switch has that of the thread that leaves."""
    recorded = [point for point in points.ALL if has_symptoms or point not in points.OF_SYMPTOMS]
    more = {point: _RAW | (_CALL_CHAIN if has_stacks and point in points.WITH_STACKS else 0) for point in recorded}
    writer = _Writer([(_TRACEPOINT, point.number, fields) for point, fields in more.items()], program, seed)
    named = {0}
    for event in events:
        time, cpu, pid, tid, name, point, fields = event
        if pid and not writer.knows(pid):
            writer.execute(pid, name, 0)
        if tid not in named:
            writer.name(pid, tid, name)
            named.add(tid)
        if point is points.FORK:
            writer.fork(pid, child := int(fields[3]), time)
            named.add(child)
        elif point is points.EXEC:
            writer.execute(pid, name, time)
        stack = (writer.stack(pid, (2, 6)) if pid else []) if more[point] & _CALL_CHAIN else None
        writer.sample(point.number, (time, cpu, pid, tid), stack, event.raw())
    writer.save(path)


def write_samples(program: Program, seed: int, samples: int, path: Path) -> None:
    """One process, in which no two stacks are alike."""
    writer = _Writer([(_SOFTWARE, 0, _CALL_CHAIN)], program, seed)
    writer.execute(100, b"table", 0)
    for number in range(1, samples + 1):
        writer.sample(0, (number * _PERIOD, number % CPUS, 100, 100), writer.stack(100, (10, 35)))
    writer.save(path)


def write_short_processes(program: Program, seed: int, processes: int, path: Path) -> None:
    """A script starts one after the other, and each gets a few samples."""
    writer, time = _Writer([(_SOFTWARE, 0, _CALL_CHAIN)], program, seed), _PERIOD
    writer.execute(100, b"build.sh", 0)
    for pid in range(101, 101 + processes):
        writer.fork(100, pid, time)
        writer.execute(pid, b"table", time + 1000)
        for _ in range(writer.random.randrange(1, 13)):
            time += _PERIOD
            writer.sample(0, (time, pid % CPUS, pid, pid), writer.stack(pid, (1, 7)))
        time += _PERIOD
    writer.save(path)
