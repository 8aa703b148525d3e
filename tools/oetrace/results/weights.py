"""What every view gives."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from oetrace.model.trace import Thread
from oetrace.results.result import Result
from oetrace.symbolize.frames import Frame

if TYPE_CHECKING:
    from oetrace.results.profile import Profile
    from oetrace.results.selectable import Selectable

# Samples that are weighed by their periods have their event's name for a unit.
SAMPLES, NANOSECONDS, BYTES, EVENTS = "samples", "nanoseconds", "bytes", "events"
THREADS, CRASHES, INCIDENTS = "threads", "crashes", "incidents"


class Stack(NamedTuple):
    thread: Thread
    frames: tuple[Frame, ...]  # Root first.
    weight: int


@dataclass
class Periods:
    """What samples stand for. Counting them tells the truth only if that is the same for all."""

    event: str  # Without its settings.
    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    distinct: set[float]  # Empty where the trace has none.
    is_counted: bool


class Mark(NamedTuple):
    """An interval that a view found, for timelines."""

    lane: str
    name: str
    start: int
    end: int


@dataclass
class Weights:
    subject: str  # What was measured.
    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    result: Result = field(default_factory=Result)
    notes: Iterable[str] = ()
    other_stacks: Iterable[int] = ()  # Shown in the result only.
    periods: Periods | None = None
    absence: str = ""  # Why there is nothing to weigh, where a total of 0 would mislead.
    named_stacks: list[Stack] = field(default_factory=list)  # Those that the view has put together itself.
    marks: list[Mark] = field(default_factory=list)
    # Further weights, whose stacks get a frame of that name as their leaf.
    by_leaf: dict[str, Counter[tuple[int, int]]] = field(default_factory=dict)
    selectable: "Callable[[Profile], Selectable] | None" = None  # Only the HTML report calls it.
