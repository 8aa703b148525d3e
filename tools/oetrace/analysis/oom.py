"""The processes that the OOM killer ended."""

from typing import NamedTuple

from oetrace.analysis.owners import Owners
from oetrace.model.table import each_row
from oetrace.session import Part


class OomKill(NamedTuple):
    at: int
    pid: int
    victim: str
    service: str | None
    caller: str  # The process whose allocation failed.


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
        kills.setdefault(
            pid,
            OomKill(time - part.origin, pid, name(pid, comm), owners.service_of(pid), name(trace.threads[index].pid)),
        )
    return list(kills.values())
