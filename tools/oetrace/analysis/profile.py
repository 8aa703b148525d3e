"""Named stacks with their weights, and what else the view found: what every report is drawn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from oetrace.analysis.coverage import Coverage
from oetrace.analysis.findings import Findings, Stack
from oetrace.analysis.selection import Selection
from oetrace.analysis.views import VIEWS, choose_view
from oetrace.analysis.weights import EVENTS, SAMPLES
from oetrace.console import Progress
from oetrace.errors import OetraceError
from oetrace.model import Trace
from oetrace.symbolize.frames import Symbolizer

_NO_SELECTION = Selection()


@dataclass
class Profile:
    view: str
    subject: str
    unit: str
    selection: Selection = _NO_SELECTION
    traces: list[Symbolizer] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    coverage: Coverage = field(default_factory=Coverage)
    warnings: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(stack.weight for stack in self.stacks)


def profile_of(traces: Sequence[Symbolizer], view: str | None = None, selection: Selection = _NO_SELECTION) -> Profile:
    """The traces' stacks together. The first decides the view unless one is given."""
    profile = None
    for names in traces:
        trace = names.trace
        view = choose_view(trace, view or _implied_view(trace, selection))
        weights = VIEWS[view][1](names, selection)
        profile = profile or Profile(view, weights.subject, weights.unit, selection)
        if weights.unit == SAMPLES and weights.subject.split(":")[0] != profile.subject.split(":")[0]:
            raise OetraceError(f"{trace.name} has samples of {weights.subject}, and the first of {profile.subject}")
        counts: Counter[int] = Counter()
        with Progress(f"Naming {trace.name}", len(weights.by_thread_and_stack)) as progress:
            for number, ((thread, stack), weight) in enumerate(weights.by_thread_and_stack.items()):
                profile.stacks.append(Stack(trace.threads[thread], names.stack(stack), weight))
                counts[stack] += weight if weights.unit in (SAMPLES, EVENTS) else 1
                progress.update(number)
        profile.coverage.add(names, {**dict.fromkeys(weights.other_stacks, 1), **counts})
        profile.findings.extend(weights.findings)
        profile.traces.append(names)
        profile.sources.append(_describe(trace, selection))
        profile.warnings += [*trace.warnings, *weights.notes]
    if profile is None:
        raise OetraceError("there is no recording to report on")
    return profile


def _implied_view(trace: Trace, selection: Selection) -> str | None:
    if selection.event:
        return "cpu" if trace.samples.time or not trace.log.time else "events"
    return "heap" if selection.measure != "peak" else None


def _describe(trace: Trace, selection: Selection) -> str:
    release = trace.kernel_release and f"Linux {trace.kernel_release}"
    device = ", ".join(part for part in (trace.hostname, trace.machine, release) if part not in ("", "(none)"))
    scope = ": what was asked for and its children, where --all shows every process" * selection.is_focused(trace)
    return (f"{trace.name} ({device})" if device else trace.name) + scope
