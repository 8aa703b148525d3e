"""Run a view on one or more traces, name its stacks, and add the results up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from oetrace.analysis.markers import counter_ranges, span_times
from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.base.wording import counted
from oetrace.codecs import ending
from oetrace.model.grouping import group
from oetrace.model.selection import Selection
from oetrace.model.table import Column, whole_numbers
from oetrace.model.trace import Trace
from oetrace.results.named_stacks import NamedStacks
from oetrace.results.profile import Profile
from oetrace.results.weights import EVENTS, SAMPLES, Weights
from oetrace.session import Part, select
from oetrace.symbolize.frames import Frame, Symbolizer
from oetrace.views import choose_view

_NO_SELECTION = Selection()


def profile_of(traces: Sequence[Symbolizer], view: str | None = None, selection: Selection = _NO_SELECTION) -> Profile:
    """The traces' stacks together. The first decides the view unless one is given."""
    if not traces:
        raise OetraceError("there is no recording to report on")
    chosen = choose_view(traces[0].trace, view or _implied_view([names.trace for names in traces], selection))
    distinct = chosen.distinct(traces)
    parts = dict(_weighed(symbolizer, chosen.name, selection) for symbolizer in distinct)
    first, *others = parts.values()
    unit, result = _common_unit(parts), first.result.plus(*(each.result for each in others)) if others else first.result
    profile = Profile(chosen, first.subject, unit, selection, result=result, absence=first.absence)
    profile.marks, profile.weights = first.marks, list(parts.values())
    if unit == SAMPLES and first.periods and first.periods.distinct:
        profile.period = min(first.periods.distinct), first.periods.unit
    profile.stacks = NamedStacks.joined(
        [stacks for part, weights in parts.items() for stacks in _stacks(profile, part.symbolizer, weights)]
    )
    for part, weights in parts.items():
        profile.parts.append(part)
        profile.sources.append(_describe(part.whole, selection))
        profile.warnings += [*part.whole.warnings, *weights.notes]
    if copies := len(traces) - len(distinct):
        profile.warnings.append(f"left out {counted(copies, 'input')} with nothing but copies of the others' reports")
    if all(weights.periods and weights.periods.is_counted for weights in parts.values()):
        profile.sample_counts = [count for weights in parts.values() for count in weights.by_thread_and_stack.values()]
    profile.subject = chosen.subject(result, profile)
    return profile


def _weighed(symbolizer: Symbolizer, view_name: str, selection: Selection) -> tuple[Part, Weights]:
    view = choose_view(symbolizer.trace, view_name)
    with Progress(f"Working out the {view.name} view of {symbolizer.trace.name}"):
        part = select(symbolizer, selection)
        weights = view.weigh(part)
        weights.result.span_times = weights.result.span_times or span_times(part)
        weights.result.counters = weights.result.counters or counter_ranges(part)
    return part, weights


def _common_unit(parts: dict[Part, Weights]) -> str:
    """Samples are counted as long as all have one period."""
    first, *_ = parts.values()
    for part, weights in parts.items():
        if weights.unit != first.unit or (
            weights.periods and first.periods and weights.periods.event != first.periods.event
        ):
            own, others = f"{weights.unit} of {weights.subject}", f"{first.unit} of {first.subject}"
            raise OetraceError(f"{part.trace.name} has {own}, and the first input has {others}")
    sampled = {part: weights.periods for part, weights in parts.items() if weights.periods}
    distinct = {period for periods in sampled.values() for period in periods.distinct}
    if first.periods is None or (len(distinct) < 2 and all(periods.is_counted for periods in sampled.values())):
        return first.unit
    for part, periods in sampled.items():
        if not periods.distinct:
            raise OetraceError(f"{part.trace.name} does not give its samples' periods, and those of the others differ")
    return first.periods.unit


def _stacks(profile: Profile, symbolizer: Symbolizer, weights: Weights) -> list[NamedStacks]:
    """Also adds to the profile's coverage."""
    own = amounts = weights.by_thread_and_stack
    if weights.periods and profile.unit != SAMPLES:
        amounts = weights.periods.by_thread_and_stack
    thread, stack = _keys(own)
    found = [NamedStacks.named(symbolizer, thread, stack, whole_numbers(list(map(amounts.__getitem__, own))))]
    times = whole_numbers(list(own.values())) if weights.unit in (SAMPLES, EVENTS) else np.ones(len(own), np.int64)
    groups = group(stack)
    counts = Counter(dict(zip(stack[groups.first].tolist(), groups.sums(times), strict=True)))
    thread, stack = _keys(chain.from_iterable(weights.by_leaf.values()))
    weight = whole_numbers([amount for labelled in weights.by_leaf.values() for amount in labelled.values()])
    leaves = [Frame.of_label(label) for label in weights.by_leaf]
    leaf = np.repeat(np.arange(len(leaves)), np.fromiter(map(len, weights.by_leaf.values()), np.int64))
    found.append(NamedStacks.named(symbolizer, thread, stack, weight).under(leaves, leaf, np.ones(len(leaf), bool)))
    counts.update(stack.tolist())
    profile.coverage.add(symbolizer, {**dict.fromkeys(weights.other_stacks, 1), **counts})
    return [*found, NamedStacks.of(weights.named_stacks)]


def _keys(by_thread_and_stack: Iterable[tuple[int, int]]) -> Column:
    """Returns a column of threads and one of stacks."""
    return np.fromiter(chain.from_iterable(by_thread_and_stack), np.int64).reshape(-1, 2).T


def _implied_view(traces: list[Trace], selection: Selection) -> str | None:
    trace = traces[0]
    if selection.event:
        return "cpu" if len(trace.samples) or not len(trace.events) else "events"
    if selection.measure != "peak":
        return "heap"
    # A crash beside a trace is one fault with what led up to it.
    has_a_lone_crash = any(each.crashes and not each.has_events for each in traces)
    is_a_story = any(each.incident or (has_a_lone_crash and len(each.states)) for each in traces)
    return "incident" if is_a_story else None


def _describe(trace: Trace, selection: Selection) -> str:
    release = trace.device.kernel_release and f"Linux {trace.device.kernel_release}"
    device = ", ".join(
        part for part in (trace.device.hostname, trace.device.machine, release) if part not in ("", "(none)")
    )
    description = f"{trace.name} ({device})" if device else trace.name
    if selection.has_range:
        end = "the end" if selection.end is None else f"{selection.end:g} s"
        description += f", from {selection.start or 0:g} s to {end}"
    if selection.is_focused(trace):
        description += ": what was asked for and its children, where --all shows every process"
    if why := ending.sentence(trace.provenance.facts):
        description += f". {why[0].upper()}{why[1:]}."
    return description
