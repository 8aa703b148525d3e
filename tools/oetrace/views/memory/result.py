"""Rows of the memory view. Sizes are bytes."""

from dataclasses import dataclass
from typing import NamedTuple

from oetrace.analysis.oom import OomKill
from oetrace.results.result import Result, rows
from oetrace.symbolize.frames import Frame

ANONYMOUS, TMPFS, SLAB, PAGE_CACHE = "anonymous", "tmpfs", "slab", "page cache"
DESCRIPTORS, KERNEL, UNKNOWN = "descriptors", "kernel", "unknown"
LEAST_BYTES, LEAST_DESCRIPTORS = 128 << 10, 10  # For growth.


class Kept(NamedTuple):
    """What one service or process took at one line, and had not given back."""

    subject: str
    kind: str
    place: str
    size: int
    descriptors: int
    allocated: int
    is_growth: bool  # If not, it is too little, or its owner gave back about as much of what it had before.
    frames: tuple[Frame, ...]
    is_apart: bool = False  # The OOM killer's last victim was under a cgroup's limit, and this was not.


class Period(NamedTuple):
    at: int  # Up to which memory is counted.
    duration: int
    is_peak: bool  # Of a command that has ended.


@dataclass
class MemoryGrowth(Result):
    # The kernel takes its page cache back when it needs the room.
    kept: list[Kept] = rows(lambda row: (not row.is_growth, row.kind == PAGE_CACHE, -row.size))
    oom_kills: list[OomKill] = rows()
    periods: list[Period] = rows()
