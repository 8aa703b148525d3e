"""Name the stretches of a boot's critical path: by initcall, by service, or by process."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from oetrace.analysis.critical_path import Stretch
from oetrace.analysis.owners import Owners, is_kernel_thread
from oetrace.analysis.timeline import Timeline, within
from oetrace.model.rows import State
from oetrace.model.table import each_row
from oetrace.model.trace import DRIVER_PROBE, INITCALL, MODULE_LOAD, SERVICE, Trace
from oetrace.views.boot.result import Link

OTHERS = "shorter steps"
_SHORTEST_SHARE = 0.01  # Of the boot.
_INIT = 1
_SLACK_NANOSECONDS = 500_000_000  # Between a process's start or end, and when systemd notes that.


class Chain:
    def __init__(self, trace: Trace, timeline: Timeline, path: list[Stretch]) -> None:
        self._trace, self._timeline, self._owners, self._tids = trace, timeline, Owners(trace), trace.thread_ids()
        steps = trace.slices_of(INITCALL, DRIVER_PROBE, MODULE_LOAD)
        self._steps = steps.sorted(steps.time)
        self._shortest = _SHORTEST_SHARE * sum(stretch.end - stretch.start for stretch in path)
        self._services = self._services_by_main_process()
        self._time_below: Counter[int] = Counter()  # On the path, for each process with its descendants.
        for thread, start, end, _ in path:
            pid = trace.threads[thread].pid
            self._time_below.update(dict.fromkeys([pid, *trace.device.ancestors(pid)], end - start))
        self._links = _joined([link for stretch in path for link in self._named(*stretch[:3])])

    def links(self) -> list[Link]:
        """In order of time, with the short ones put together."""
        return _joined(
            [link if link.duration >= self._shortest else link._replace(name=OTHERS) for link in self._links]
        )

    def totals(self) -> list[Link]:
        """Returns the time of each name, longest first."""
        by_name = defaultdict(list)
        for link in self._links:
            by_name[link.name].append(link)
        return sorted((_joined(links)[0] for links in by_name.values()), key=lambda link: -link.duration)

    def _named(self, thread: int, start: int, end: int) -> Iterator[Link]:
        """Cuts a stretch where the thread took another name, and where it was in an initcall or the like."""
        states, steps = within(self._timeline.states_of(thread), start, end), self._steps
        steps = steps[(self._tids[steps.thread] == self._tids[thread]) & (steps.time < end)]
        steps = steps[steps.time + steps.duration > start]
        renames = states.time[1:][np.diff(states.thread) != 0]
        edges = np.unique(
            np.clip(np.concatenate([[start, end], renames, steps.time, steps.time + steps.duration]), start, end)
        )
        for first, last in each_row(edges[:-1], edges[1:]):
            own = within(states, first, last)
            around = steps.activity[(steps.time <= first) & (steps.time + steps.duration >= last)]
            if len(around):
                name = " ".join(self._trace.activities[around[0]][:2])
            else:
                name = self._owner(int(own.thread[0]) if len(own) else thread)
            yield Link(name, first, last - first, int(own.duration[own.state == State.RUNNING].sum()))

    def _owner(self, index: int) -> str:
        """A script's short commands count as the script, or as its service."""
        thread = self._trace.threads[index]
        if thread.pid == _INIT or is_kernel_thread(self._trace, thread):
            return f"{thread.name} ({thread.pid})"
        lineage = [thread.pid, *(pid for pid in self._trace.device.ancestors(thread.pid) if pid != _INIT)]
        if service := self._services.get(lineage[-1]) or self._owners.service_of(thread.pid):
            return service
        return self._owners.process_label(
            next((pid for pid in lineage if self._time_below[pid] >= self._shortest), lineage[-1])
        )

    def _services_by_main_process(self) -> dict[int, str]:
        """A service that has ended is in no cgroup. Its process is the child of init that began and ended with it."""
        trace, lives = self._trace, {}
        for index, thread in enumerate(trace.threads):
            is_inits_child = thread.pid == thread.tid and trace.device.parents.get(thread.pid) == _INIT
            if is_inits_child and len(states := self._timeline.states_of(index)):
                lives[thread.pid] = int(states.time[0]), int(states.time[-1] + states.duration[-1])
        services, found = trace.slices_of(SERVICE), defaultdict(list)
        for start, length, activity in each_row(services.time, services.duration, services.activity):
            fitting = [
                pid
                for pid, (birth, death) in lives.items()
                if max(abs(birth - start), abs(death - start - length)) < min(_SLACK_NANOSECONDS, length / 4)
            ]
            if len(fitting) == 1:
                found[fitting[0]].append(trace.activities[activity].name)
        return {pid: names[0] for pid, names in found.items() if len(names) == 1}


def _joined(links: list[Link]) -> list[Link]:
    joined: list[Link] = []
    for link in links:
        if joined and joined[-1].name == link.name:
            last = joined.pop()
            joined.append(last._replace(duration=last.duration + link.duration, running=last.running + link.running))
        else:
            joined.append(link)
    return joined
