"""The fields of tracepoints, which perf.data holds raw beside the kernel's descriptions of them."""

import re
import struct
from typing import NamedTuple

from oetrace.codecs.perf_file import FEATURE_TRACING_DATA, PerfFile
from oetrace.model.address_space import AddressSpace
from oetrace.model.trace import Trace, Value
from oetrace.readers.events.collector import Collector, is_in_interrupt
from oetrace.readers.perf.header import TYPE_TRACEPOINT, counts_page_faults
from oetrace.readers.perf.processes import Processes
from oetrace.readers.perf.samples import Layout, Sample

_DESCRIPTION = re.compile(rb"name: (\w{1,200})\nID: (\d{1,9})\nformat:\n((?:\t.*\n|\n)*)")
_FIELD = re.compile(
    r"field:(.{1,200}?)(\w+)(?:\[([^\]]*)\])?;\s+offset:(\d{1,5});\s+size:(\d{1,5});(?:\s+signed:(\d))?"
)
_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_FLAGS_OFFSET = 2


class _Field(NamedTuple):
    name: str
    offset: int
    layout: struct.Struct
    form: str  # number, text, list, or where the text lies: __data_loc, __rel_loc.

    @classmethod
    def parse(cls, match: re.Match[str], order: str) -> "_Field":
        kind, name, length, offset, size = match[1], match[2], match[3], int(match[4]), int(match[5])
        if kind.startswith(("__data_loc", "__rel_loc")) and "char" in kind:
            return cls(name, offset, struct.Struct(order + "I"), kind.split()[0])
        if length is None and size in _CODES:
            code = _CODES[size].lower() if match[6] == "1" else _CODES[size]
            return cls(name, offset, struct.Struct(order + code), "number")
        if length is not None and kind.strip().removeprefix("const ") == "char":
            return cls(name, offset, struct.Struct(f"{size}s"), "text")
        count = int(length) if length and length.isdigit() and len(length) < 6 else 0
        each = _CODES.get(size // count) if count and not size % count else None
        return cls(name, offset, struct.Struct(f"{order}{count}{each}" if each else f"{size}B"), "list")

    def read(self, raw: bytes) -> Value:
        values = self.layout.unpack_from(raw, self.offset)
        if self.form == "number":
            return int(values[0])
        if self.form == "list":
            return f"({', '.join(f'{value:x}' for value in values)})"
        if self.form == "text":
            text: bytes = values[0]
        else:
            start = (values[0] & 0xFFFF) + (self.offset + 4 if self.form == "__rel_loc" else 0)
            text = raw[start : start + (values[0] >> 16)]
        return text.partition(b"\0")[0].decode(errors="replace")


def _descriptions(perf: PerfFile) -> dict[int, tuple[str, list[_Field]]]:
    described = {}
    for name, number, text in _DESCRIPTION.findall(perf.features.get(FEATURE_TRACING_DATA, b"")):
        fields = [_Field.parse(match, perf.order) for match in _FIELD.finditer(text.decode(errors="replace"))]
        described[int(number)] = name.decode(), [field for field in fields if not field.name.startswith("common_")]
    return described


class Tracepoints:
    def __init__(self, perf: PerfFile, trace: Trace) -> None:
        self.events: dict[int, tuple[str, list[_Field]]] = {}  # By the index of the attribute.
        self._trace, self._collector = trace, Collector(trace)
        described = _descriptions(perf)
        for index, attribute in enumerate(perf.attributes):
            if counts_page_faults(attribute):
                self.events[index] = "page_fault", []
            elif attribute.type == TYPE_TRACEPOINT and attribute.config in described:
                self.events[index] = described[attribute.config]
        if not described and any(attribute.type == TYPE_TRACEPOINT for attribute in perf.attributes):
            trace.warnings.append(
                f"{trace.name} lacks the descriptions of its tracepoints, so they can only be counted"
            )

    def add(self, layout: Layout, sample: Sample, stack: int, space: AddressSpace) -> bool:
        """False if the sample is too short for its fields."""
        name, fields = self.events[layout.index]
        try:
            values = {field.name: field.read(sample.raw) for field in fields}
        except struct.error:
            return False
        if min(sample.pid, sample.tid) > 0:
            self._collector.threads.pids[sample.tid] = sample.pid
        self._collector.add(
            *(sample.time, sample.cpu, sample.tid, name, values),
            stack=stack if layout.has_stacks else None,
            in_interrupt=len(sample.raw) > _FLAGS_OFFSET and is_in_interrupt(sample.raw[_FLAGS_OFFSET]),
            is_compat=0 < space.highest < 1 << 32,
        )
        return True

    def finish(self, processes: Processes) -> None:
        threads = self._collector.threads
        threads.names.update(processes.last_names())
        threads.pids = processes.pids | threads.pids
        self._collector.renames = processes.renames
        self._collector.finish()
