"""Bring a table of intervals down to a limit. Rows are merged and not dropped, so that sums and shares stay right."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from oetrace.model.grouping import group
from oetrace.model.table import Column, Table, column

_MOST_STRETCHES = 8192
_MOMENTS_WITH_SURROUNDINGS = 100


@dataclass(eq=False)
class Intervals(Table):
    """A subclass adds the columns in which rows must be alike to be merged."""

    time: Column = column(np.int64)
    duration: Column = column(np.int64)  # From the start of the first that a row stands for to the end of the last.
    amount: Column = column(np.int64)
    count: Column = column(np.int64, default=1)


_Rows = TypeVar("_Rows", bound=Intervals)


def near(times: Column, moments: list[tuple[int, int]], limit: int) -> Column:
    """For each of the times, which are in order, whether a moment starts there, or is one of the first and close by."""
    is_near = np.isin(times, [start for start, _ in moments])
    around = limit // (16 * _MOMENTS_WITH_SURROUNDINGS)  # So that these take a quarter of the limit at most.
    for place in np.searchsorted(times, moments[:_MOMENTS_WITH_SURROUNDINGS]).ravel().tolist():
        is_near[max(0, place - around) : place + around] = True
    return np.asarray(is_near)


def thinned(rows: _Rows, limit: int, moments: list[tuple[int, int]]) -> tuple[_Rows, int]:
    """In order of time, with the length of the stretches within which rows were merged, or 0.

    The longest rows stay as they are, and so do those at the moments, which have a start and an end each.
    """
    rows = rows.sorted(rows.time)
    if len(rows) <= limit:
        return rows, 0
    shortest = np.partition(rows.duration, -limit // 4)[-limit // 4]
    is_kept = near(rows.time, moments, limit) | (rows.duration > shortest)
    kept, rest = rows[is_kept], rows[~is_kept]
    sums = vars(Intervals()).keys()
    alike = group(*(values for name, values in rest.columns().items() if name not in sums))
    room, length = max(limit // 4, limit - len(kept)), int(rows.time[-1] - rows.time[0]) + 1
    stretches = _MOST_STRETCHES
    while True:
        stretch = -(-length // stretches)
        groups = group(alike.number, (rest.time - rows.time[0]) // stretch)
        if len(groups.first) <= room or stretches == 1:
            break
        stretches = max(1, min(stretches // 2, stretches * room // len(groups.first)))
    merged = rest[groups.first]
    merged.duration = np.array(groups.maxima(rest.time + rest.duration), np.int64) - merged.time
    merged.amount, merged.count = np.array(groups.sums(rest.amount)), np.array(groups.sums(rest.count))
    whole = type(rows).joined([kept, merged])
    return whole.sorted(whole.time), stretch
