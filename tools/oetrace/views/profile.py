"""Named stacks with their weights, and what else the view found: what every report is drawn from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.model.selection import Selection
from oetrace.model.trace import Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.coverage import Coverage
from oetrace.views.findings import Findings, Stack
from oetrace.views.merging import added
from oetrace.views.sampling import plain_name
from oetrace.views.views import VIEWS, choose_view
from oetrace.views.weights import EVENTS, SAMPLES, Weights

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
    sample_counts: list[int] | None = None  # For each stack, where the profile is of samples that were counted.
    absence: str = ""

    @property
    def total(self) -> int:
        return sum(stack.weight for stack in self.stacks)

    def by_samples(self) -> "Profile":
        """With each sample counting as one, whatever its period."""
        stacks = [stack._replace(weight=n) for stack, n in zip(self.stacks, self.sample_counts or [], strict=True)]
        return replace(self, unit=SAMPLES, stacks=stacks)


def profile_of(traces: Sequence[Symbolizer], view: str | None = None, selection: Selection = _NO_SELECTION) -> Profile:
    """The traces' stacks together. The first decides the view unless one is given."""
    if not traces:
        raise OetraceError("there is no recording to report on")
    view = choose_view(traces[0].trace, view or _implied_view(traces[0].trace, selection))
    parts = {names: VIEWS[choose_view(names.trace, view)][1](names, selection) for names in traces}
    first = parts[traces[0]]
    unit = _common_unit(parts)
    profile = Profile(view, first.subject, unit, selection, findings=first.findings, absence=first.absence)
    for names, weights in parts.items():
        _add_stacks(profile, names, weights)
        if weights is not first:
            profile.findings = added(profile.findings, weights.findings)
        profile.traces.append(names)
        profile.sources.append(_describe(names.trace, selection))
        profile.warnings += [*names.trace.warnings, *weights.notes]
    if all(weights.periods and weights.periods.is_counted for weights in parts.values()):
        profile.sample_counts = [count for weights in parts.values() for count in weights.by_thread_and_stack.values()]
    if profile.findings.cpus:
        profile.subject += f" over {sum(cpu.switches for cpu in profile.findings.cpus)} context switches"
    return profile


def _common_unit(parts: dict[Symbolizer, Weights]) -> str:
    """Samples are counted as long as all have one period."""
    first, *_ = parts.values()
    for names, weights in parts.items():
        if weights.unit != first.unit or (weights.periods and plain_name(weights.subject) != plain_name(first.subject)):
            own, others = f"{weights.unit} of {weights.subject}", f"{first.unit} of {first.subject}"
            raise OetraceError(f"{names.trace.name} has {own}, and the first input has {others}")
    sampled = {names: weights.periods for names, weights in parts.items() if weights.periods}
    distinct = {period for periods in sampled.values() for period in periods.distinct}
    if first.periods is None or (len(distinct) < 2 and all(periods.is_counted for periods in sampled.values())):
        return first.unit
    for names, periods in sampled.items():
        if not periods.distinct:
            raise OetraceError(f"{names.trace.name} does not give its samples' periods, and those of the others differ")
    return first.periods.unit


def _add_stacks(profile: Profile, names: Symbolizer, weights: Weights) -> None:
    trace, amounts = names.trace, weights.by_thread_and_stack
    if weights.periods and profile.unit != SAMPLES:
        amounts = weights.periods.by_thread_and_stack
    counts: Counter[int] = Counter()
    with Progress(f"Naming {trace.name}", len(amounts)) as progress:
        for number, ((thread, stack), count) in enumerate(weights.by_thread_and_stack.items()):
            profile.stacks.append(Stack(trace.threads[thread], names.stack(stack), amounts[thread, stack]))
            counts[stack] += count if weights.unit in (SAMPLES, EVENTS) else 1
            progress.update(number)
    profile.coverage.add(names, {**dict.fromkeys(weights.other_stacks, 1), **counts})


def _implied_view(trace: Trace, selection: Selection) -> str | None:
    if selection.event:
        return "cpu" if trace.samples.time or not trace.log.time else "events"
    return "heap" if selection.measure != "peak" else None


def _describe(trace: Trace, selection: Selection) -> str:
    release = trace.kernel_release and f"Linux {trace.kernel_release}"
    device = ", ".join(part for part in (trace.hostname, trace.machine, release) if part not in ("", "(none)"))
    scope = ": what was asked for and its children, where --all shows every process" * selection.is_focused(trace)
    return (f"{trace.name} ({device})" if device else trace.name) + scope
