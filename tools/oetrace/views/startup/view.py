"""The startup view."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oetrace.analysis import locks
from oetrace.analysis.path_costs import PAGE_FAULT, Cost, PathCosts, Step
from oetrace.model.grouping import distinct
from oetrace.model.sorting import NO_ROW, latest_until, stable_order
from oetrace.model.trace import Thread, Trace
from oetrace.results.cells import (
    Listing,
    Moment,
    TextTable,
    about,
    duration,
    milliseconds,
    seconds,
    share,
    table_of,
    thread_label,
)
from oetrace.results.path_words import COST_COLUMNS, doing, worst_step
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, View
from oetrace.results.weights import NANOSECONDS, Weights
from oetrace.session import Part
from oetrace.views.startup import readiness

_COSTS_TOLD, _WORTH_TELLING, _MOST_OF_IT = 4, 0.05, 0.6
_LONG_PREPARATION_NANOSECONDS = 300_000_000
_UNTIL = {
    readiness.MARKER: "its marker 'ready'",
    readiness.NOTIFICATION: "it sent READY=1",
    readiness.CHOICE: "the time of --to",
    readiness.INPUT: "its first long wait for input",
    readiness.EXIT: "it exited",
    readiness.NOT_SEEN: "the recording ended, before it was seen to be ready",
}


class Startup(NamedTuple):
    thread: Thread
    service: str | None
    at: int
    duration: int
    preparation: int  # Of a service, before its main process.
    ready_by: str
    ready_in: str  # The place of the wait for input.


class StartupCost(NamedTuple):
    program: Thread
    cost: Cost
    is_childs: bool
    file: str  # That it read most often meanwhile, for a page fault or other I/O.


@dataclass
class Startups(Result):
    startups: list[Startup] = rows(lambda row: (row.service is None, row.ready_by == readiness.NOT_SEEN, -row.duration))
    startup_costs: list[StartupCost] = rows(lambda row: -row.cost.duration)


def _weigh(part: Part) -> Weights:
    trace, costs = part.whole, PathCosts(part)
    services = {service.pid: service for service in trace.device.services}
    startups, found, by_leaf = [], [], defaultdict[str, Counter[tuple[int, int]]](Counter)
    for thread, main, start, end, ready_by, stack in readiness.starts_in(part, costs):
        program = trace.threads[main]
        service, place = services.get(program.pid), costs.names.place(stack)
        name, preparation = (service.name, service.preparation) if service else (None, 0)
        startups.append(Startup(program, name, start - part.origin, end - start, preparation, ready_by, place))
        for steps in costs.grouped(costs.steps(thread, start, end)).values():
            cost = costs.cost_of(steps)
            file = _file_read(trace, steps) if cost.kind in (PAGE_FAULT, locks.DISK) else ""
            found.append(StartupCost(program, cost, program.pid in trace.device.ancestors(cost.thread.pid), file))
            for step in steps:
                by_leaf[f"[{step.kind}]"][step.thread, step.stack] += step.duration
    absence = "" if startups else "no chosen program was started during the recording"
    result = Startups(startups=startups, startup_costs=found)
    weights = {leaf: +own for leaf, own in by_leaf.items()}
    return Weights(
        "the critical path from exec until ready", NANOSECONDS, Counter(), result, absence=absence, by_leaf=weights
    )


def _file_read(trace: Trace, steps: list[Step]) -> str:
    """A thread adds a page to the cache just before it waits for its content."""
    added, tids = trace.matching("mm_filemap_add_to_page_cache"), trace.thread_ids()
    events = trace.events[added.rows]
    order = stable_order(tids[events.thread])
    threads, times = np.array([(step.thread, step.start) for step in steps], np.int64).T
    latest = latest_until(tids[events.thread][order], events.time[order], tids[threads], times)
    inodes = Counter(added.numbers("i_ino")[order[distinct(latest[latest != NO_ROW])]].tolist())
    for inode, count in inodes.most_common(1):
        if 2 * count > len(steps):
            return trace.device.mapped_file(trace.threads[steps[0].thread].pid, inode) or f"inode {inode}"
    return ""


def _clause(row: StartupCost) -> str:
    cost = row.cost
    if cost.thread.pid == row.program.pid:
        return f"{duration(cost.duration)} {doing(cost, row.file)}"
    other = f"its child {cost.thread.name}" if row.is_childs else thread_label(cost.thread)
    where = f" in {cost.waited_in}" if cost.waited_in else ""
    return f"{duration(cost.duration)} waiting{where} for {other}, which was {doing(cost, row.file)}"


def _answer(found: Startups, _profile: Profile) -> Iterator[str]:
    for startup in found.startups[:1]:
        own = [row for row in found.startup_costs if row.program == startup.thread]
        told = [row for row in own[:_COSTS_TOLD] if row.cost.duration >= _WORTH_TELLING * startup.duration]
        until = _UNTIL[startup.ready_by] + (f", in {startup.ready_in}" if startup.ready_in else "")
        lead = (
            f"{startup.service or thread_label(startup.thread)} took "
            f"{duration(startup.duration)} from exec until {until}"
        )
        if startup.preparation >= max(_LONG_PREPARATION_NANOSECONDS, startup.duration // 4):
            before = f"{duration(startup.preparation)} before systemd started its main process, as in ExecStartPre"
            lead = lead.replace(" took ", f" took {before}, and then ", 1)
        kinds: Counter[str] = Counter()
        for row in own:
            kinds[f"{row.cost.kind} in children" if row.is_childs else row.cost.kind] += row.cost.duration
        kinds["not in the recording"] = startup.duration - kinds.total()
        by_kind = ", ".join(
            f"{kind} {duration(time)}" for kind, time in kinds.most_common() if 100 * time >= startup.duration
        )
        moment = Moment(startup.at, startup.duration, startup.thread.tid)
        if sum(row.cost.duration for row in told) >= _MOST_OF_IT * startup.duration:
            yield about(moment, f"{lead}: {'; '.join(map(_clause, told))}.")
            yield f"By kind: {by_kind}."
        else:
            yield about(moment, f"{lead}, in many small steps: {by_kind}.")
            yield from (f"The longest is {_clause(row)}." for row in own[:1])


def _tables(found: Startups, _profile: Profile, limit: int) -> list[TextTable]:
    lengths = {startup.thread: startup.duration for startup in found.startups}
    programs = table_of(
        "Programs",
        found.startups,
        limit,
        instance=lambda row: Moment(row.at, row.duration, row.thread.tid),
        numbers={"ms": lambda row: milliseconds(row.duration), "at s": lambda row: seconds(row.at)},
        texts={
            "program": lambda row: thread_label(row.thread),
            "service": lambda row: row.service or "",
            "until": lambda row: _UNTIL[row.ready_by],
        },
    )
    costs = table_of(
        "On the critical path",
        found.startup_costs,
        limit,
        worst=lambda row: worst_step(row.cost),
        numbers={
            "total ms": lambda row: milliseconds(row.cost.duration),
            "share": lambda row: share(row.cost.duration, lengths[row.program]),
            "steps": lambda row: row.cost.times,
        },
        texts={**COST_COLUMNS, "file": lambda row: row.file},
    )
    return [programs, costs]


def _listings(found: Startups, _profile: Profile, limit: int) -> list[Listing]:
    return [Listing(_clause(row), row.cost.frames) for row in found.startup_costs[:limit] if row.cost.frames]


VIEW = View(
    "startup",
    Startups,
    lambda trace: len(trace.states) > 0 and any(kind.name == "sched_process_exec" for kind in trace.kinds),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    worst=lambda found: next(
        ((f"The start of {row.thread.name}", row.duration) for row in found.startups), ("No start", 0)
    ),
    page=Page(activity=None, fits=lambda trace: trace.provenance.launched is not None and trace.states.have_stacks()),
)
