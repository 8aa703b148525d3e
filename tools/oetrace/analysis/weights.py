"""What every view gives."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from oetrace.analysis.findings import Findings

SAMPLES, NANOSECONDS, BYTES, EVENTS = "samples", "nanoseconds", "bytes", "events"


@dataclass
class Weights:
    subject: str  # What was measured.
    unit: str
    by_thread_and_stack: Counter[tuple[int, int]]
    findings: Findings = field(default_factory=Findings)
    notes: Iterable[str] = ()
    other_stacks: Iterable[int] = ()  # Shown in the findings only.
