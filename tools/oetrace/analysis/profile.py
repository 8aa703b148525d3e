"""Named stacks with their weights: what every table and flame graph is drawn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from oetrace.analysis.coverage import Coverage
from oetrace.analysis.views import SAMPLES, VIEWS, choose_view
from oetrace.console import Progress
from oetrace.errors import OetraceError
from oetrace.model import Thread, Trace
from oetrace.symbolize.frames import Frame, Symbolizer


class Stack(NamedTuple):
    thread: Thread
    frames: tuple[Frame, ...]  # Root first.
    weight: int


@dataclass
class Profile:
    view: str
    subject: str
    unit: str
    sources: list[str] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    warnings: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(stack.weight for stack in self.stacks)


def profile_of(traces: Sequence[Symbolizer], view: str | None = None, event: str | None = None) -> Profile:
    """The traces' stacks together. The first decides the view unless one is given."""
    profile = None
    for names in traces:
        trace = names.trace
        view = choose_view(trace, view or ("cpu" if event else None))
        weights = VIEWS[view][1](trace, event)
        profile = profile or Profile(view, weights.subject, weights.unit)
        if weights.unit == SAMPLES and weights.subject.split(":")[0] != profile.subject.split(":")[0]:
            raise OetraceError(f"{trace.name} has samples of {weights.subject}, and the first of {profile.subject}")
        counts: Counter[int] = Counter()
        with Progress(f"Naming {trace.name}", len(weights.by_thread_and_stack)) as progress:
            for number, ((thread, stack), weight) in enumerate(weights.by_thread_and_stack.items()):
                profile.stacks.append(Stack(trace.threads[thread], names.stack(stack), weight))
                counts[stack] += weight if weights.unit == SAMPLES else 1
                progress.update(number)
        profile.coverage.add(names, counts)
        profile.sources.append(_describe(trace))
        profile.warnings += [*trace.warnings, *weights.notes]
    if profile is None:
        raise OetraceError("there is no recording to report on")
    return profile


def _describe(trace: Trace) -> str:
    release = trace.kernel_release and f"Linux {trace.kernel_release}"
    device = ", ".join(part for part in (trace.hostname, trace.machine, release) if part not in ("", "(none)"))
    return f"{trace.name} ({device})" if device else trace.name
