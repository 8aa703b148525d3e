"""What the kernel's own counters say of the time between the two ends of a recording."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

_PROCESS_FILE = re.compile(r"/proc/(\d{1,9})/(\w+)")
_CPU_STAT = re.compile(r"/sys/fs/cgroup(?:/cpu(?:,cpuacct)?)?(/.+)/cpu\.stat")
MINOR_BITS = 20  # Of a device's number.
_PAGE_SIZES = (4096, 16384, 65536)
# Places in /proc/PID/stat after the name, and in statm.
_PARENT, _PROCESS_GROUP, _VIRTUAL_BYTES = 1, 2, 20
_VIRTUAL_PAGES, _RESIDENT_PAGES, _SHARED_PAGES = 0, 1, 2


class Throttling(NamedTuple):
    """In nanoseconds, added up over the CPUs."""

    throttled: int
    used: int | None  # cgroup v1 does not tell.


class Reading:
    """The counters at one moment, from lines of PATH:TEXT."""

    def __init__(self, text: bytes) -> None:
        self._text = text

    @cached_property
    def files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        for line in self._text.decode(errors="replace").split("\n"):
            path, _, content = line.partition(":")
            files[path].append(content)
        return dict(files)

    @cached_property
    def pids(self) -> set[int]:
        return {int(found[1]) for found in map(_PROCESS_FILE.fullmatch, self.files) if found}

    def column(self, path: str, place: int) -> int | None:
        words = "".join(self.files.get(path, ())).rpartition(") ")[2].split()
        return _number(words[place]) if place < len(words) else None

    def entry(self, path: str, key: str) -> int | None:
        lines = (line.split() for line in self.files.get(path, ()))
        return next((_number(words[1]) for words in lines if len(words) == 2 and words[0].rstrip(":") == key), None)

    def text(self, path: str) -> str:
        return " ".join(self.files.get(path, ())).strip()

    def rows(self, path: str) -> list[list[str]]:
        return [line.split() for line in self.files.get(path, ())]

    def paths(self, pattern: str) -> list[re.Match[str]]:
        return list(filter(None, map(re.compile(pattern).fullmatch, self.files)))

    @cached_property
    def uptime(self) -> int | None:
        found = re.match(r"(\d{1,10})\.(\d\d) ", self.text("/proc/uptime"), re.ASCII)
        return int(found[1] + found[2]) * 10**7 if found else None

    def meminfo(self, key: str) -> int | None:
        """In bytes."""
        return next(
            (1024 * (_number(row[1]) or 0) for row in self.rows("/proc/meminfo") if row[:-2] == [f"{key}:"]), None
        )

    @cached_property
    def page_bytes(self) -> int:
        """The two files are read a moment apart, so the quotient is only near the size of a page."""
        for pid in sorted(self.pids):
            size, pages = (
                self.column(f"/proc/{pid}/stat", _VIRTUAL_BYTES),
                self.column(f"/proc/{pid}/statm", _VIRTUAL_PAGES),
            )
            if size and pages:
                return min(_PAGE_SIZES, key=lambda choice: abs(choice - size // pages))
        return _PAGE_SIZES[0]

    def anonymous_bytes(self, pid: int) -> int | None:
        resident, shared = (self.column(f"/proc/{pid}/statm", place) for place in (_RESIDENT_PAGES, _SHARED_PAGES))
        return None if resident is None or shared is None else (resident - shared) * self.page_bytes

    def disks(self) -> dict[str, list[int]]:
        """By name: the major and minor numbers, and then the columns of /proc/diskstats."""
        rows = (row for row in self.rows("/proc/diskstats") if len(row) >= 14)
        return {row[2]: [_number(word) or 0 for word in row[:2] + row[3:]] for row in rows}


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"\d{1,20}", text, re.ASCII) else None


def _growth(before: int | None, after: int | None) -> int:
    return 0 if before is None or after is None else after - before


class KernelCounters:
    """A growth is 0 unless both ends have the counter."""

    def __init__(self, at_start: bytes = b"", at_end: bytes = b"", halfway: bytes = b"") -> None:
        self.start, self.halfway, self.end = Reading(at_start), Reading(halfway), Reading(at_end)

    @property
    def duration(self) -> int:
        return self.growth(lambda reading: reading.uptime)

    def growth(self, value_in: Callable[[Reading], int | None]) -> int:
        return _growth(value_in(self.start), value_in(self.end))

    def growth_of(self, path: str, key: str) -> int:
        return self.growth(lambda reading: reading.entry(path, key))

    def count(self, value_in: Callable[[Reading], int | None]) -> int:
        """The growth of what a process or a cgroup counts up. One that was made, or made again, starts from 0."""
        before, after = value_in(self.start) or 0, value_in(self.end) or 0
        if not self.start.files.keys() - {""}:
            return 0
        return after - before if after >= before else after

    def steady_growth(self, value_in: Callable[[Reading], int | None]) -> int:
        """Returns 0 unless each half of the recording has an eighth of it. Allocators grow in uneven steps."""
        whole, first = self.growth(value_in), _growth(value_in(self.start), value_in(self.halfway))
        return whole if 0 < whole <= 8 * min(first, whole - first) else 0

    def disk_names(self) -> dict[int, str]:
        return {major << MINOR_BITS | minor: name for name, (major, minor, *_) in self.end.disks().items()}

    def parents(self) -> dict[int, int]:
        """The earlier end counts, since an orphan is given to init."""
        return {
            pid: parent
            for reading in (self.end, self.start)
            for pid in reading.pids
            if (parent := reading.column(f"/proc/{pid}/stat", _PARENT)) is not None
        }

    def _tell_of(self, pid: int) -> bool:
        return pid in self.end.pids or pid in self.start.pids

    def name_of(self, pid: int) -> str:
        lines = self.end.files.get(f"/proc/{pid}/stat") or self.start.files.get(f"/proc/{pid}/stat", [])
        return "".join(lines).partition("(")[2].rpartition(") ")[0]

    def process_group_of(self, pid: int) -> int | None:
        if not self._tell_of(pid):
            return None
        path = f"/proc/{pid}/stat"
        return self.end.column(path, _PROCESS_GROUP) or self.start.column(path, _PROCESS_GROUP)

    def cgroup_of(self, pid: int, controller: str = "name=systemd") -> str | None:
        """Its path in that controller's own hierarchy, or else in the unified one."""
        if not self._tell_of(pid):
            return None
        lines = self.end.files.get(f"/proc/{pid}/cgroup") or self.start.files.get(f"/proc/{pid}/cgroup", [])
        entries = [line.split(":", 2) for line in lines if line.count(":") >= 2]
        paths = {name: path for _, names, path in entries for name in names.split(",")}
        return paths.get(controller) or paths.get("")

    @cached_property
    def throttled_cgroups(self) -> dict[str, Throttling]:
        """One that was made during the recording counts from 0."""
        found = {}
        for path in filter(_CPU_STAT.fullmatch, self.end.files if self.start.files.keys() - {""} else ()):
            usec, nanoseconds, used = (
                (self.end.entry(path, key) or 0) - (self.start.entry(path, key) or 0)
                for key in ("throttled_usec", "throttled_time", "usage_usec")
            )
            if throttled := 1000 * usec + nanoseconds:
                found[_CPU_STAT.sub(r"\1", path)] = Throttling(throttled, 1000 * used or None)
        return found

    def memory_growth(self, pid: int) -> int:
        """Of its resident anonymous memory, in bytes."""
        return self.growth(lambda reading: reading.anonymous_bytes(pid))

    def bytes_dirtied(self, pid: int) -> int:
        """What it has caused to be written to storage, by calls and through mappings."""
        return self.growth_of(f"/proc/{pid}/io", "write_bytes")
