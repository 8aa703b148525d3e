"""The device that a trace is of."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from oetrace.model.code import Kernel
from oetrace.model.kernel_counters import MINOR_BITS, KernelCounters


class Service(NamedTuple):
    name: str
    pid: int  # Of its latest main process, which may have ended. 0 if it has had none.
    preparation: int  # From when systemd began to start it, until the fork of that process.
    time_to_ready: int | None  # From the fork of that process until it sent READY=1.
    has_failed: bool


@dataclass
class Device:
    hostname: str = ""
    machine: str = ""
    kernel_release: str = ""
    kernel: Kernel = field(default_factory=Kernel)
    ordinary_priority: int = 120  # The number that its events have for a thread with the niceness 0.
    counters: KernelCounters = field(default_factory=KernelCounters)
    parents: dict[int, int] = field(default_factory=dict)  # By PID, as far as the trace tells.
    forked_by: dict[int, str] = field(default_factory=dict)  # By PID, what its parent was called at the fork.
    services: list[Service] = field(default_factory=list)
    disk_names: dict[int, str] = field(default_factory=dict)  # By the kernel's number.
    mapped_files: dict[tuple[int, int], str] = field(default_factory=dict)  # By process and inode.

    def ancestors(self, pid: int) -> Iterator[int]:
        """The parent comes first. A reused PID can close a circle, which ends the line."""
        seen = {0, pid}
        while (pid := self.parents.get(pid, 0)) not in seen:
            seen.add(pid)
            yield pid

    def mapped_file(self, pid: int, inode: int) -> str | None:
        """A child has its parent's mappings."""
        paths = (self.mapped_files.get((each, inode)) for each in (pid, *self.ancestors(pid)))
        return next(filter(None, paths), None)

    def disk_name(self, number: int | str) -> str:
        """Takes the kernel's number, or MAJOR:MINOR."""
        if isinstance(number, str):
            if not (parts := re.fullmatch(r"(\d{1,4})[:,](\d{1,7})", number, re.ASCII)):
                return number
            number = int(parts[1]) << MINOR_BITS | int(parts[2])
        return self.disk_names.get(number, f"{number >> MINOR_BITS}:{number & (1 << MINOR_BITS) - 1}")

    def with_descendants(self, pids: set[int], but_for: frozenset[int] = frozenset()) -> set[int]:
        children = defaultdict(list)
        for child, parent in self.parents.items():
            children[parent].append(child)
        found, waiting = set[int](), list(pids)
        while waiting:
            if (pid := waiting.pop()) not in found and pid not in but_for:
                found.add(pid)
                waiting += children[pid]
        return found
