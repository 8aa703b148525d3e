"""Each system call, with the path or the address that it was for."""

import ipaddress
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oetrace.analysis.descriptors import file_calls
from oetrace.model.fields import Value, contents_of
from oetrace.model.kernel_numbers import error_name
from oetrace.model.table import each_row
from oetrace.model.trace import Trace

_NAMING = "opening|naming|addressing(_unix)?"  # The recorder's probes.
_FIRST_RESTART = 512
_AF_INET, _AF_INET6, _FAMILY_BYTES = 2, 10, 2


class Call(NamedTuple):
    thread: int
    time: int
    name: str
    error: str  # Empty if it succeeded.
    subject: str
    stack: int


def _address(fields: dict[str, Value]) -> str:
    """The probe reads a sockaddr as little-endian numbers."""
    family, port, v4, high, low = (
        value if isinstance(value := fields.get(key), int) else 0 for key in ("family", "port", "v4", "high", "low")
    )
    port = int.from_bytes(struct.pack("<H", port & 0xFFFF), "big")
    if family == _AF_INET:
        return f"{ipaddress.IPv4Address(struct.pack('<I', v4 % (1 << 32)))}:{port}"
    packed = struct.pack("<QQ", high % (1 << 64), low % (1 << 64))
    return f"[{ipaddress.IPv6Address(packed)}]:{port}" if family == _AF_INET6 else ""


def _subject(fields: dict[str, Value]) -> str:
    if "family" in fields:
        return _address(fields)
    path, length = str(fields.get("path", "")), fields.get("length")
    return (path[: length - _FAMILY_BYTES] or "an abstract socket") if isinstance(length, int) else path


def calls_in(trace: Trace) -> Iterator[Call]:
    """In order of time."""
    found = trace.matching(f"sys_exit|{_NAMING}")
    events, errors = trace.events[found.rows], -found.numbers("ret", 0)
    is_exit = found.by_kind(lambda kind: kind.name == "sys_exit", bool)
    subjects = iter(map(_subject, contents_of(trace.kinds, events.kind[~is_exit], events.content[~is_exit])))
    on_files = {(call.thread, call.time + call.duration): call for call in file_calls(trace) if call.result < 0}
    errors = np.where((errors > 0) & (errors < _FIRST_RESTART), errors, 0)
    pending: dict[int, str] = {}
    for (index, time, stack, has_ended, error), name in zip(
        each_row(events.thread, events.time, events.stack, is_exit, errors), found.texts("name"), strict=True
    ):
        tid = trace.threads[index].tid
        if not has_ended:
            # A call's first path is its subject. The later ones are a script's interpreter or a rename's target.
            pending.setdefault(tid, next(subjects))
            continue
        subject = pending.pop(tid, "")
        if on_a_file := on_files.get((index, time)):
            subject, stack = subject or re.sub(r"^descriptor \d+$", "", on_a_file.file), stack or on_a_file.stack
        yield Call(index, time, name, error_name(error) if error else "", subject, stack)
