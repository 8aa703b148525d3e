"""Rows of the io view. Times are nanoseconds, and `at` counts from the trace's start."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from oetrace.analysis.descriptors import is_channel
from oetrace.analysis.statistics import Latencies
from oetrace.model.trace import RECORDER
from oetrace.results.result import Result, rows
from oetrace.results.slow_calls import SlowCall
from oetrace.symbolize.frames import Frame


class FileCalls(NamedTuple):
    """Those of one system call on one file."""

    file: str
    is_channel: bool  # A socket, a pipe or a terminal, on which a long call mostly waits for its peer.
    spread: Latencies
    size: int  # In bytes.
    frames: tuple[Frame, ...]  # Of the slowest.

    @property
    def key(self) -> Hashable:
        return self.file, self.spread.key

    def plus(self, other: "FileCalls") -> "FileCalls":
        slower = other if other.spread.worst > self.spread.worst else self
        return slower._replace(spread=self.spread.plus(other.spread), size=self.size + other.size)


class DiskRequests(NamedTuple):
    disk: str
    spread: Latencies  # Named by the operation.

    @property
    def key(self) -> Hashable:
        return self.disk, self.spread.key

    def plus(self, other: "DiskRequests") -> "DiskRequests":
        return self._replace(spread=self.spread.plus(other.spread))


def _files_first(call: SlowCall) -> tuple[bool, bool, int]:
    return call.thread.is_recorders, is_channel(call.name, str(call.arguments["file"])), -call.duration


@dataclass
class InputOutput(Result):
    files: list[FileCalls] = rows(lambda row: (row.spread.process == RECORDER, row.is_channel, -row.spread.total))
    disks: list[DiskRequests] = rows(lambda row: -row.spread.total)
    slowest_calls: list[SlowCall] = rows(_files_first)
