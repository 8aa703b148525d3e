"""The costs on a critical path, in words and as columns."""

from collections.abc import Callable
from typing import Any

from oetrace.analysis import locks, path_costs
from oetrace.analysis.path_costs import Cost
from oetrace.base.wording import counted
from oetrace.results.cells import Moment, thread_label

# For any row that has a `cost`.
COST_COLUMNS: dict[str, Callable[[Any], object]] = {
    "kind": lambda row: row.cost.kind,
    "at": lambda row: row.cost.place,
    "thread": lambda row: thread_label(row.cost.thread),
    "through": lambda row: row.cost.route,
}


def doing(cost: Cost, file: str = "") -> str:
    """Returns what follows a duration in a sentence."""
    if cost.kind == path_costs.LINKING:
        return "in the dynamic linker"
    what = {
        path_costs.RUNNING: "running, the most" if cost.place else "running",
        path_costs.RUNNABLE: "waiting for a CPU",
        path_costs.PAGE_FAULT: f"on {counted(cost.times, 'page fault')} from {file or 'disk'}",
        path_costs.SLEEP: "asleep",
        path_costs.TIMEOUT: "waiting until a timeout",
        path_costs.WAIT: "waiting",
        locks.DISK: f"waiting for I/O on {file}" if file else "waiting for I/O",
        locks.LOCK: "waiting for a lock",
        locks.STOPPED: "stopped or frozen",
        locks.UNINTERRUPTIBLE: "in uninterruptible sleep",
    }[cost.kind]
    return f"{what} in {cost.place}" if cost.place else what


def worst_step(cost: Cost) -> Moment:
    return Moment(cost.worst_at, cost.worst, cost.thread.tid)
