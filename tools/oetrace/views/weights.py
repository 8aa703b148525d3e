"""What every view gives."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from oetrace.views.findings import Findings

# Samples that are weighed by their periods have their event's name for a unit.
SAMPLES, NANOSECONDS, BYTES, EVENTS = "samples", "nanoseconds", "bytes", "events"


@dataclass
class Periods:
    """What samples stand for. Counting them tells the truth only if that is the same for all."""

    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    distinct: set[float]  # Empty where the trace has none.
    is_counted: bool


@dataclass
class Weights:
    subject: str  # What was measured.
    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    findings: Findings = field(default_factory=Findings)
    notes: Iterable[str] = ()
    other_stacks: Iterable[int] = ()  # Shown in the findings only.
    periods: Periods | None = None
    absence: str = ""  # Why there is nothing to weigh, where a total of 0 would mislead.
