"""The critical-path view: what the slow instances of a span waited for, and the usual ones did not."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oetrace.analysis.path_costs import Cost, PathCosts, Step
from oetrace.analysis.statistics import Latencies, longest
from oetrace.base.errors import CheckFailedError
from oetrace.base.wording import counted
from oetrace.model.grouping import group
from oetrace.model.rows import Slices
from oetrace.model.table import each_row
from oetrace.model.trace import SPAN, Thread, Trace
from oetrace.results.cells import (
    Listing,
    Moment,
    TextTable,
    about,
    duration,
    milliseconds,
    seconds,
    table_of,
    thread_label,
)
from oetrace.results.path_words import COST_COLUMNS, doing, worst_step
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.timings import at_least
from oetrace.results.view import Page, View
from oetrace.results.weights import NANOSECONDS, Mark, Weights
from oetrace.session import Part

_SLOW_FACTOR = 2  # Of the median.
_MOST_SLOW, _MOST_USUAL, _MOST_MARKS = 200, 50, 1000
_WORTH_TELLING = 0.2  # Of the first cause's time.


class Cause(NamedTuple):
    """A cost on the paths of the slow spans."""

    span: str
    cost: Cost
    excess: int  # Over what as many usual spans have of it.
    leads_in: int  # In so many slow spans it has the greatest excess.
    excess_there: int
    usual: int  # In a usual span, on average.


class SlowSpan(NamedTuple):
    name: str
    thread: Thread
    at: int
    length: int
    goes_on: bool
    cost: Cost  # The one with the greatest excess.


@dataclass
class SlowPaths(Result):
    span_spreads: list[Latencies] = rows()
    causes: list[Cause] = rows(lambda cause: (-cause.excess_there, -cause.excess))
    slow_spans: list[SlowSpan] = rows(lambda span: -span.length)


def _spans_in(part: Part) -> Slices:
    """Without --span, those of the name whose worst is furthest above its median."""
    trace, wanted = part.whole, part.selection.span
    spans = trace.slices_of(SPAN)
    spans = spans[part.has_some_of(spans)]
    by_name = {trace.activities[spans.activity[own[0]]].name: spans[own] for own in group(spans.activity).members()}
    if wanted is not None and wanted not in by_name:
        raise CheckFailedError(f"{trace.name} has no span '{wanted}', but has: {', '.join(sorted(by_name)) or 'none'}")
    if wanted is not None:
        return by_name[wanted]
    return max(
        by_name.values(),
        key=lambda own: (own.duration.max() - np.median(own.duration), own.duration.max()),
        default=spans,
    )


def _paths(costs: PathCosts, spans: Slices) -> list[dict[Hashable, list[Step]]]:
    ends = spans.time + spans.duration
    return [costs.grouped(costs.steps(*span)) for span in each_row(spans.thread, spans.time, ends)]


def _times(path: dict[Hashable, list[Step]]) -> Counter[Hashable]:
    return Counter({key: sum(step.duration for step in steps) for key, steps in path.items()})


def _weigh(part: Part) -> Weights:
    trace, spans, subject = part.whole, _spans_in(part), "the critical paths of the slow spans"
    if not len(spans):
        return Weights(subject, NANOSECONDS, Counter(), SlowPaths(), absence="the chosen threads marked no span")
    name, costs = trace.activities[spans.activity[0]].name, PathCosts(part)
    spread = Latencies.of(name, None, spans.time - part.origin, spans.duration)
    # The lower median, so that one of two spans can be slow. If none is, the longest stands for them.
    is_slow = spans.duration > _SLOW_FACTOR * spread.median
    slow = spans[longest(spans.duration, int(np.clip(is_slow.sum(), 1, _MOST_SLOW)))]
    usual = spans[longest(-np.abs(spans.duration - spread.median), min(_MOST_USUAL, int((~is_slow).sum())))]
    in_usual = sum(map(_times, _paths(costs, usual)), Counter[Hashable]())
    baseline = Counter({key: time // len(usual) for key, time in in_usual.items()})

    steps, excesses = dict[Hashable, list[Step]](), Counter[Hashable]()
    leads, excesses_there, slow_spans = Counter[Hashable](), Counter[Hashable](), []
    for path, (thread, time, length, goes_on) in zip(
        _paths(costs, slow), each_row(slow.thread, slow.time, slow.duration, slow.goes_on), strict=True
    ):
        excess = _times(path) - baseline if is_slow.any() else _times(path)
        excesses += excess
        for key, own in path.items():
            steps.setdefault(key, []).extend(own)
        for key, most in excess.most_common(1):
            leads[key] += 1
            excesses_there[key] += most
            slow_spans.append(
                SlowSpan(name, trace.threads[thread], time - part.origin, length, goes_on, costs.cost_of(path[key]))
            )
    causes = [
        Cause(name, costs.cost_of(own), excesses[key], leads[key], excesses_there[key], baseline[key])
        for key, own in steps.items()
    ]
    every_step, weights = [step for own in steps.values() for step in own], Counter[tuple[int, int]]()
    for step in every_step:
        weights[step.thread, step.stack] += step.duration
    marks = [
        Mark("Critical path", f"{trace.threads[step.thread].name}: {step.kind}", step.start, step.start + step.duration)
        for step in sorted(every_step, key=lambda step: -step.duration)[:_MOST_MARKS]
    ]
    found = SlowPaths(span_spreads=[spread], causes=causes, slow_spans=slow_spans)
    return Weights(subject, NANOSECONDS, +weights, found, marks=marks)


def _in_words(cost: Cost, time: str) -> str:
    if not cost.route:
        return f"spent {time} {doing(cost)}"
    return f"waited {time} for {thread_label(cost.thread)}, which was {doing(cost)}, through {cost.route}"


def _answer(found: SlowPaths, _profile: Profile) -> Iterator[str]:
    if not found.span_spreads:
        return
    spread = found.span_spreads[0]
    if not found.slow_spans:
        yield f"The trace does not show what the threads did during the slowest span {spread.name}."
        return
    worst, usual = found.slow_spans[0], f"a median of {duration(spread.median)}"
    if spread.worst <= _SLOW_FACTOR * spread.median:
        which = f"None of the {spread.instances} spans {spread.name} stands out from {usual}: the longest"
        subject = which if spread.instances > 1 else f"The span {spread.name}"
        words = _in_words(worst.cost, duration(worst.cost.duration))
        yield about(_moment(worst), f"{subject} took {at_least(worst.length, worst.goes_on)}, and {words}.")
        return
    first = found.causes[0]
    for cause in found.causes[:3]:
        if cause.leads_in and cause.excess_there >= _WORTH_TELLING * first.excess_there:
            extra = cause.excess_there // cause.leads_in
            words = _in_words(cause.cost, duration(extra + cause.usual) + " each" * (cause.leads_in > 1))
            which = f"{cause.leads_in} of {counted(len(found.slow_spans), 'slow span')} {cause.span}"
            yield about(worst_step(cause.cost), f"{which} {words}.")
    has = f"spend {duration(first.usual)} so" if first.usual else "have none of that"
    yield (
        f"The usual ones {has}: all {spread.instances} have {usual}, "
        f"and the worst took {at_least(worst.length, worst.goes_on)}."
    )


def _moment(span: SlowSpan) -> Moment:
    return Moment(span.at, span.length, span.thread.tid)


def _tables(found: SlowPaths, _profile: Profile, limit: int) -> list[TextTable]:
    causes = table_of(
        "On the paths of the slow spans",
        found.causes,
        limit,
        worst=lambda cause: worst_step(cause.cost),
        numbers={
            "total ms": lambda cause: milliseconds(cause.cost.duration),
            "excess ms": lambda cause: milliseconds(cause.excess),
            "in a usual one ms": lambda cause: milliseconds(cause.usual),
            "leads in": lambda cause: cause.leads_in,
        },
        texts=COST_COLUMNS,
    )
    spans = table_of(
        "The slow spans, each with its main cause",
        found.slow_spans,
        limit,
        instance=_moment,
        numbers={
            "ms": lambda span: milliseconds(span.length),
            "at s": lambda span: seconds(span.at),
            "cause ms": lambda span: milliseconds(span.cost.duration),
        },
        texts=COST_COLUMNS,
    )
    return [causes, spans]


def _listings(found: SlowPaths, _profile: Profile, limit: int) -> list[Listing]:
    costs = [cause.cost for cause in found.causes if cause.cost.frames and cause.leads_in]
    return [Listing(f"{thread_label(cost.thread)}, {doing(cost)}", cost.frames) for cost in costs[:limit]]


def _has_data(trace: Trace) -> bool:
    return len(trace.states) > 0 and any(activity.kind == SPAN for activity in trace.activities)


VIEW = View(
    "critical-path",
    SlowPaths,
    _has_data,
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    page=Page(activity=None, fits=lambda trace: trace.states.have_stacks()),
)
