"""Event names and Build IDs, from the sections that perf writes when it finishes."""

import os
import struct
from contextlib import suppress

from oetrace.codecs.perf_file import FEATURE_BUILD_ID, FEATURE_EVENT_DESC, Attribute, PerfFile
from oetrace.codecs.perf_mmap import CPU_MODE_KERNEL, CPU_MODE_MASK, CPU_MODE_USER
from oetrace.model.code import module_name
from oetrace.model.trace import CLOCK_EVENTS, SampledEvent

_TYPE_HARDWARE, _TYPE_SOFTWARE, TYPE_TRACEPOINT, _TYPE_CACHE = range(4)
_PAGE_FAULTS = {(1, 2), (1, 5), (1, 6)}
# By their numbers in perf_event.h, for files that do not name their events.
_NAMES = {
    _TYPE_HARDWARE: (
        *("cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses", "bus-cycles"),
        *("stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles"),
    ),
    _TYPE_SOFTWARE: (
        *(*CLOCK_EVENTS, "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults"),
        *("alignment-faults", "emulation-faults", "dummy"),
    ),
}
_CACHES = ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
_CACHE_ACCESSES = (("loads", "load-misses"), ("stores", "store-misses"), ("prefetches", "prefetch-misses"))
_MISC_BUILD_ID_SIZE = 1 << 15


def counts_page_faults(attribute: Attribute) -> bool:
    return attribute.period == 1 and (attribute.type, attribute.config) in _PAGE_FAULTS


def is_raised_by_a_call(attribute: Attribute) -> bool:
    """By the kernel's own code, and not by an interrupt."""
    return attribute.type == TYPE_TRACEPOINT or (
        attribute.type == _TYPE_SOFTWARE and attribute.config >= len(CLOCK_EVENTS)
    )


def _default_name(attribute: Attribute) -> str:
    number = attribute.config & 0xFFFFFFFF  # The upper half says which kind of core counts it.
    with suppress(LookupError):
        if attribute.type == _TYPE_CACHE:
            return f"{_CACHES[number & 0xFF]}-{_CACHE_ACCESSES[number >> 8 & 0xFF][number >> 16]}"
        return _NAMES[attribute.type][number]
    return f"event {attribute.type}:{attribute.config:#x}"


def events_of(file: PerfFile) -> list[SampledEvent]:
    names = list(map(_default_name, file.attributes))
    data = file.features.get(FEATURE_EVENT_DESC, b"")
    with suppress(struct.error):
        count, attribute_size = struct.unpack_from(file.order + "II", data)
        position = 8
        for index in range(min(count, len(names))):
            ids, length = struct.unpack_from(file.order + "II", data, position + attribute_size)
            position += attribute_size + 8
            name = data[position : position + length].partition(b"\0")[0].decode(errors="replace")
            names[index] = name or names[index]
            position += length + 8 * ids
    return [
        SampledEvent(name, a.type == TYPE_TRACEPOINT or counts_page_faults(a))
        for name, a in zip(names, file.attributes, strict=True)
    ]


def is_kernel_module(path: str) -> bool:
    return ".ko" in path.rpartition("/")[2] or (path.startswith("[") and not path.startswith("[kernel."))


class BuildIdTable:
    """The Build IDs that perf read from the device's files after recording, by path."""

    def __init__(self, file: PerfFile) -> None:
        self.kernel: str | None = None
        self.modules: dict[str, str] = {}
        self.files: dict[str, str | None] = {}
        data, position = file.features.get(FEATURE_BUILD_ID, b""), 0
        while position + 8 <= len(data):
            misc, size = struct.unpack_from(file.order + "4xHH", data, position)
            self.add(misc, data[position + 8 : position + size])
            position += max(size, 8)

    def add(self, misc: int, body: bytes) -> None:
        digits, path = body[4:24], os.fsdecode(body[28:].partition(b"\0")[0])
        if not path or not any(digits):
            return
        build_id = digits[: max(2, body[24]) if misc & _MISC_BUILD_ID_SIZE else 20].hex()
        mode = misc & CPU_MODE_MASK
        if mode == CPU_MODE_USER:
            # With two files under one path, there is no telling which a process had.
            self.files[path] = build_id if self.files.get(path, build_id) == build_id else None
        elif mode == CPU_MODE_KERNEL and is_kernel_module(path):
            self.modules[module_name(path)] = build_id
        elif mode == CPU_MODE_KERNEL and ("kernel.kallsyms" in path or "vmlinux" in path):
            self.kernel = build_id
