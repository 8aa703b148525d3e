"""Whom a sentence is about: a service, or else a process together with the short commands that it starts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from oetrace.analysis.owners import Owners, is_kernel_thread
from oetrace.model.grouping import distinct
from oetrace.model.rows import State
from oetrace.model.trace import RECORDER, Trace

_INIT = 1


class Subject(NamedTuple):
    name: str
    weight: int
    threads: list[int]  # Heaviest first.


class Subjects:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._owners = trace, Owners(trace)
        ends = [trace.states.thread[trace.states.following == State.DEAD]]
        ends.append(trace.events.thread[trace.matching("sched_process_exit").rows])
        ended = (trace.threads[index] for threads in ends for index in distinct(threads))
        self.ended_pids = {thread.pid for thread in ended if thread.pid == thread.tid}
        self.name = cache(self._name)

    def _name(self, index: int) -> str:
        thread = self._trace.threads[index]
        return RECORDER if thread.is_recorders else self.name_of_process(thread.pid)

    def name_of_process(self, pid: int) -> str:
        if service := self._owners.service_of(pid):
            return service
        for parent in self._trace.device.ancestors(pid):
            if pid not in self.ended_pids or parent == _INIT or self._owners.launches(parent):
                break
            pid = parent
        return self._owners.process_label(pid)

    def ranked(self, weights: Iterable[tuple[int, int]], *, with_the_kernel: bool = True) -> list[Subject]:
        """Takes threads with their weights. Returns the heaviest first, without the recorder and the idle threads."""
        members: dict[str, Counter[int]] = defaultdict(Counter)
        for index, weight in weights:
            thread = self._trace.threads[index]
            if (
                thread.tid > 0
                and not thread.is_recorders
                and (with_the_kernel or not is_kernel_thread(self._trace, thread))
            ):
                members[self.name(index)][index] += weight
        found = [Subject(name, own.total(), [index for index, _ in own.most_common()]) for name, own in members.items()]
        return sorted(found, key=lambda subject: -subject.weight)
