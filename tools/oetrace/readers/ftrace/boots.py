"""Tell apart two boots in one ring."""

import numpy as np

from oetrace.model.grouping import group
from oetrace.model.table import Column

_SECOND = 10**9


def later_boot_in(times: Column, cpus: Column) -> Column:
    """Takes events in the file's order. Returns for each whether it comes after its CPU's clock has gone back."""
    is_later = np.zeros(len(times), bool)
    if not (np.diff(times) < -_SECOND).any():
        return is_later
    has_jumped = np.zeros(len(times), bool)
    for rows in group(cpus).members():
        for jump in np.flatnonzero(np.diff(times[rows]) < -_SECOND)[:1]:
            is_later[rows[jump + 1 :]], has_jumped[rows] = True, True
    if not is_later.any():
        return is_later
    # A CPU without a jump has only one of the two. Where their times overlap, that is taken for the first.
    first_start, later_end = times[has_jumped & ~is_later].min(), times[is_later].max()
    if later_end < first_start:
        is_later |= ~has_jumped & (times < (later_end + first_start) // 2)
    return is_later
