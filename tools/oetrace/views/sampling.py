"""The cpu view: the samples of one event."""

import re
from collections import Counter, defaultdict

from oetrace.base.errors import CheckFailedError
from oetrace.model.selection import Selection
from oetrace.model.trace import CLOCK_EVENTS, Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.weights import NANOSECONDS, SAMPLES, Periods, Weights

# perf opens an event once for each kind of core, as in cpu_atom/cycles/ and armv8_cortex_a53/cycles:u/.
_ON_ONE_KIND_OF_CORE = re.compile(r"(?:cpu(?:_\w+)?|armv\d\w*|apple_\w+)/([A-Za-z][\w.-]*)(?::(\w+))?(?:,[^/]*)?/(\w*)")
_SETTINGS = re.compile(r"/(period|freq|call-graph|(no-)?overwrite)\b.*")


def cpu_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, threads = names.trace, selection.threads(names.trace)
    samples, groups = trace.samples, _sampled_events(trace)
    subject, chosen = _choose(trace, groups, selection.event)
    counts: Counter[tuple[int, int]] = Counter()
    periods: Counter[tuple[int, int]] = Counter()
    distinct = set()
    for thread, stack, event, count, weight in zip(
        samples.thread, samples.stack, samples.event, samples.count, samples.weight, strict=True
    ):
        if event in chosen:
            distinct.add(weight / count)
            if thread in threads:
                counts[thread, stack] += count
                periods[thread, stack] += weight

    rows = Counter(samples.event)
    others = [f"{name} ({sum(rows[event] for event in events)})" for name, events in groups.items() if name != subject]
    notes = [f"{trace.name} also has samples of {', '.join(others)}: choose with --event"] if others else []
    events = [trace.events[event] for event in chosen]
    unit = subject if events[0].is_tracepoint else plain_name(subject)
    is_counted = all(event.is_counted for event in events)
    weighed = Periods(NANOSECONDS if unit in CLOCK_EVENTS else unit, periods, distinct - {0}, is_counted)
    return Weights(subject, SAMPLES, counts, notes=[] if selection.event else notes, periods=weighed)


def plain_name(event: str) -> str:
    """Without perf's modifiers and settings, as in cycles:u or cycles/period=1000/."""
    name = _on_any_core(event).partition(":")[0]
    return _SETTINGS.sub("", name)


def _on_any_core(event: str) -> str:
    found = _ON_ONE_KIND_OF_CORE.fullmatch(event)
    if found is None:
        return event
    modifiers = found[2] or found[3]
    return f"{found[1]}:{modifiers}" if modifiers else found[1]


def _sampled_events(trace: Trace) -> dict[str, set[int]]:
    """By name, those that tell where time goes first. One that several kinds of core count has one entry."""
    groups: dict[str, list[int]] = defaultdict(list)
    for index in sorted(set(trace.samples.event), key=lambda index: (trace.events[index].is_tracepoint, index)):
        groups[_on_any_core(trace.events[index].name)].append(index)
    return {name if group[1:] else trace.events[group[0]].name: set(group) for name, group in groups.items()}


def _choose(trace: Trace, groups: dict[str, set[int]], wanted: str | None) -> tuple[str, set[int]]:
    """Samples of different events cannot be added up."""
    singles = {trace.events[index].name: {index} for group in groups.values() for index in group}
    for name, events in [*groups.items(), *singles.items()]:
        if wanted in (None, name):
            return name, events
    for name, events in groups.items():
        if wanted == plain_name(name):
            return name, events
    raise CheckFailedError(f"{trace.name} has no samples of '{wanted}', but has: {', '.join(groups)}")
