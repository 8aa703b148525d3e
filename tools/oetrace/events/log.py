"""Tracepoints as a reader gives them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oetrace.model.fields import EventKind, Value
from oetrace.model.matching import Matching
from oetrace.model.table import Column, Interned, Table, column

UNKNOWN_THREAD = -1
IN_THREAD, IN_INTERRUPT, CONTEXT_NOT_KNOWN = 0, 1, -1
_HARD_OR_SOFT_INTERRUPT = 0x08 | 0x10


def context_in(common_flags: Any) -> Any:
    """For one event's flags, or for a column of them."""
    return (common_flags & _HARD_OR_SOFT_INTERRUPT) != 0


@dataclass(eq=False)
class Occurrences(Table):
    time: Column = column(np.int64)
    cpu: Column = column(np.int32)
    tid: Column = column(np.int32, default=UNKNOWN_THREAD)
    kind: Column = column(np.int32)
    content: Column = column(np.int32)
    context: Column = column(np.int8, default=CONTEXT_NOT_KNOWN)
    stack: Column = column(np.int32)
    is_compat: Column = column(bool)  # In a 32-bit process on a 64-bit kernel.


@dataclass
class Log:
    events: Occurrences  # In order of time.
    kinds: list[EventKind]
    pool: Interned[Value]  # Of all fields that have one.

    def matching(self, pattern: str) -> Matching:
        return Matching(self.kinds, self.events.kind, self.events.content, pattern)
