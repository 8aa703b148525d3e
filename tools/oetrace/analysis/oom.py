"""The processes that the OOM killer ended."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from oetrace.analysis.owners import Owners
from oetrace.model.kernel_counters import KernelCounters, Reading
from oetrace.model.table import each_row
from oetrace.session import Part


class OomKill(NamedTuple):
    at: int
    pid: int
    victim: str
    service: str | None
    caller: str  # The process whose allocation failed.
    cgroup: str = ""  # Whose limit it may have been, as far as the counters tell.


def limits_hit(counters: KernelCounters, *events: str) -> Iterator[tuple[str, int]]:
    """Yields each cgroup that counted such an event, with its limit."""
    for path in counters.end.paths(r"(/sys/fs/cgroup(/.+))/memory\.events"):
        limits = [limit for name in ("max", "high") if (limit := counters.end.column(f"{path[1]}/memory.{name}", 0))]
        if limits and any(counters.count(partial(Reading.entry, path=path[0], key=event)) for event in events):
            yield path[2], min(limits)


def limits_of(counters: KernelCounters, service: str | None) -> Iterator[tuple[str, int]]:
    """Yields its cgroup and its limit. A service that is started again gets a new cgroup, which has counted no kill."""
    for reading in (counters.start, counters.end) if service else ():
        for path in reading.paths(rf"/sys/fs/cgroup(/(?:.*/)?{re.escape(service or '')})/memory\.max"):
            if limit := reading.column(path[0], 0):
                yield path[1], limit


def oom_kills(part: Part) -> list[OomKill]:
    """Each thread of a victim may be marked, and only the first counts."""
    trace, found = part.trace, part.trace.matching("mark_victim")
    if not len(found.rows):
        return []
    owners, events, kills = Owners(part.whole), trace.events[found.rows], dict[int, OomKill]()
    pids = {thread.tid: thread.pid for thread in trace.threads}

    def name(pid: int, comm: str = "") -> str:
        process, service = owners.process_label(pid, comm), owners.service_of(pid)
        return f"{process} of {service}" if service else process

    for (time, index, tid), comm in zip(
        each_row(events.time, events.thread, found.ids("pid")), found.texts("comm"), strict=True
    ):
        pid = pids.get(tid, tid)
        service, caller = owners.service_of(pid), name(trace.threads[index].pid)
        limits = [*limits_hit(trace.device.counters, "oom"), *limits_of(trace.device.counters, service)]
        cgroup = limits[0][0] if limits else ""
        kills.setdefault(pid, OomKill(time - part.origin, pid, name(pid, comm), service, caller, cgroup))
    return list(kills.values())
