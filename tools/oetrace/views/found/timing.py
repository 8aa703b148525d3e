"""Rows about things that took time, which several views share."""

from typing import NamedTuple

from oetrace.model.trace import Thread


class Spread(NamedTuple):
    """How long many instances of one thing took. Each percentile is the duration of one of them."""

    name: str
    process: str | None
    instances: int
    total: int
    median: int
    p90: int
    p99: int
    worst: int
    worst_at: int


class Split(NamedTuple):
    """What a thread did during an interval. Time that the trace does not account for is in none of them."""

    running: int
    runnable: int
    blocked: int


class SlowSpan(NamedTuple):
    name: str
    thread: Thread
    at: int
    duration: int
    split: Split | None  # None without context switches in the trace.
