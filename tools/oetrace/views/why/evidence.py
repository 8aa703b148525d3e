"""What a check is, and what all of them work from."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from re import Pattern
from typing import NamedTuple

import numpy as np

from oetrace.analysis.running_code import timer_samples
from oetrace.analysis.stack_names import Code, StackNames
from oetrace.analysis.subjects import Subject, Subjects
from oetrace.model.grouping import distinct, totals
from oetrace.model.kernel_counters import KernelCounters
from oetrace.model.rows import State, States
from oetrace.model.table import Column
from oetrace.results.cells import duration, seconds
from oetrace.session import Part
from oetrace.views.why.result import Finding


class NoEvidenceError(Exception):
    """Says what the recording lacks for a check."""


class Measured(NamedTuple):
    figure: str
    findings: list[Finding]


class Check(NamedTuple):
    resource: str
    name: str
    threshold: str
    measure: Callable[["Evidence"], Measured]


def percent(part: float, whole: float = 1) -> str:
    return f"{100 * part / (whole or 1):.0f} %"


def by_thread(threads: Column, weights: Column | None = None) -> list[tuple[int, int]]:
    sums = totals(np.ones(len(threads), np.int64) if weights is None else weights, threads)
    return [(thread, weight) for (thread,), weight in sums.items()]


class Evidence:
    def __init__(self, part: Part) -> None:
        self.part, self.trace = part, part.trace
        self.subjects, self.names = Subjects(part.whole), StackNames(part.symbolizer)
        (self.start, self.end), states = part.trace.extent(), part.trace.states
        if len(states):  # In a part of a trace, they reach beyond its first and its last event.
            self.start = min(self.start, int(states.time.min()))
            self.end = max(self.end, int((states.time + states.duration).max()))
        self.length = max(1, self.end - self.start)
        self.runs = self.states(State.RUNNING)
        self.samples = timer_samples(self.trace, totals(self.runs.duration, self.runs.thread))

    def states(self, state: State) -> States:
        return self.trace.states[self.trace.states.state == state]

    def when(self, time: int) -> str:
        if self.part.fault_time is None:
            return f"at {seconds(time - self.part.origin)} s"
        return f"{duration(max(0, self.part.fault_time - time))} earlier"

    def rate(self, count: float) -> float:
        return 1e9 * count / self.length

    @cached_property
    def cpus(self) -> int:
        online = sum(
            row[0][3:].isdigit()
            for row in self.trace.device.counters.end.rows("/proc/stat")
            if row and row[0].startswith("cpu")
        )
        return max(online, len(distinct(self.runs.cpu)), 1)

    @cached_property
    def runners(self) -> list[Subject]:
        return self.subjects.ranked(by_thread(self.runs.thread, self.runs.duration))

    def needs_events(self, pattern: str, what: str) -> None:
        if not self.trace.has_recorded(pattern):
            raise NoEvidenceError(f"no events of {what}")

    def counters(self, path: str = "/proc/uptime", *, halfway: bool = False) -> KernelCounters:
        """Returns them if both ends have that file."""
        counters = self.trace.device.counters
        if self.part.selection.has_range:
            raise NoEvidenceError("the counters are of the whole recording")
        if counters.duration <= 0 or path not in counters.start.files or path not in counters.end.files:
            raise NoEvidenceError("no counters" if path == "/proc/uptime" else f"no counters from {path}")
        if halfway and counters.halfway.uptime is None:
            raise NoEvidenceError("no counters from the middle of the recording")
        return counters

    def has_counters(self, path: str = "/proc/uptime") -> bool:
        try:
            self.counters(path)
        except NoEvidenceError:
            return False
        return True

    @cached_property
    def processes(self) -> list[int]:
        """Those that lived at both ends, but for the recorder's."""
        counters = self.trace.device.counters
        own = {
            *self.trace.provenance.facts.recorder_pids,
            *(thread.pid for thread in self.trace.threads if thread.is_recorders),
        }
        return sorted((counters.start.pids & counters.end.pids) - (own - self.trace.provenance.focus))

    def recorders_growth(self, *, in_memory: bool) -> int:
        """Of the recording itself, if it lay in memory or else on a disk."""
        counters = self.trace.device.counters
        is_in_memory = counters.end.text("recorder").startswith(("tmpfs", "rootfs", "ramfs"))
        return 1024 * counters.growth(lambda reading: reading.column("recorder", 1)) * (is_in_memory == in_memory)

    def pids_of(self, threads: Iterable[int]) -> tuple[int, ...]:
        pids = dict.fromkeys(self.trace.threads[index].pid for index in threads)
        return tuple(pid for pid in pids if pid not in self.subjects.ended_pids)

    def code_of(self, threads: list[int], in_kernel: Pattern[str] | None = None) -> Code:
        """By the timer's samples, or by those of them that have such a function of the kernel."""
        stacks = Counter(self.samples.stack[np.isin(self.samples.thread, threads)].tolist())
        fitting = [entry for entry in stacks.items() if in_kernel and in_kernel.search(self.names.kernel(entry[0]))]
        return self.names.heaviest(fitting or stacks.items())

    def finding(self, resource: str, text: str, harm: float, subject: Subject, code: Code) -> Finding:
        return Finding(
            resource, text + code.clause, harm, subject.name, self.pids_of(subject.threads), (), code.place, code.frames
        )
