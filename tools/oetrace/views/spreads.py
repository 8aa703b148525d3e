"""Percentiles and worst cases of durations."""

from collections.abc import Callable

import numpy as np

from oetrace.model.grouping import summable
from oetrace.model.table import Column
from oetrace.views.cells import Moment, milliseconds, seconds
from oetrace.views.findings import CallTime
from oetrace.views.found.timing import Spread

SPREAD_COLUMNS: dict[str, Callable[[Spread], object]] = {
    "count": lambda row: row.instances,
    "median ms": lambda row: milliseconds(row.median),
    "90 % ms": lambda row: milliseconds(row.p90),
    "99 % ms": lambda row: milliseconds(row.p99),
    "worst ms": lambda row: milliseconds(row.worst),
    "at s": lambda row: seconds(row.worst_at),
}


def spread_of(name: str, process: str | None, at: Column, durations: Column) -> Spread:
    """Of at least one instance."""
    median, p90, p99 = np.percentile(durations, [50, 90, 99], method="inverted_cdf").tolist()
    worst, total = durations.argmax(), int(summable(durations).sum())
    return Spread(name, process, len(durations), total, median, p90, p99, int(durations[worst]), int(at[worst]))


def longest(durations: Column, limit: int) -> Column:
    """Their rows, the longest first."""
    return np.argsort(-durations, kind="stable")[:limit]


def worst_of(spread: Spread) -> Moment:
    return Moment(spread.worst_at, spread.worst)


def worst_call(call: CallTime) -> Moment | None:
    return Moment(call.worst_at, call.worst) if call.worst else None
