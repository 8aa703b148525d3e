"""The views, each of which weighs a trace's stacks in its own way, and the choice among them."""

from collections import Counter
from collections.abc import Callable
from functools import cache

from oetrace.base.errors import CheckFailedError
from oetrace.model.selection import Selection
from oetrace.model.trace import State, Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.blocking import blocked_view
from oetrace.views.findings import Findings, LoggedEvent
from oetrace.views.functions import funcgraph_view
from oetrace.views.heap import heap_view
from oetrace.views.sampling import cpu_view
from oetrace.views.scheduling import sched_view
from oetrace.views.sleeps import has_switch_stacks, sleeps_view
from oetrace.views.weights import EVENTS, Weights


def _events_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, log, threads, frames = names.trace, names.trace.log, selection.threads(names.trace), cache(names.stack)
    known = sorted({log.kinds[kind].name for kind in set(log.kind)})
    wanted = [name for name in known if selection.event in (None, name) or selection.event.endswith(f":{name}")]
    if not wanted:
        raise CheckFailedError(f"{trace.name} has no event '{selection.event}', but has: {', '.join(known)}")
    rows = [row for row, thread in enumerate(log.thread) if thread in threads and log.name(row) in wanted]
    events = [
        LoggedEvent(
            log.time[n], log.cpu[n], trace.threads[log.thread[n]], log.name(n), log.fields(n), frames(log.stack[n])
        )
        for n in rows
    ]
    weights = Counter((log.thread[row], log.stack[row]) for row in rows)
    return Weights(selection.event or "all kinds", EVENTS, weights, Findings(events=events))


def _has_switches(trace: Trace) -> bool:
    return State.RUNNING in trace.transitions.state


def _blocked_view(names: Symbolizer, selection: Selection) -> Weights:
    return blocked_view(names, selection) if _has_switches(names.trace) else sleeps_view(names, selection)


# Each with whether a trace has data for it.
VIEWS: dict[str, tuple[Callable[[Trace], object], Callable[[Symbolizer, Selection], Weights]]] = {
    "heap": (lambda trace: trace.heaps, heap_view),
    "cpu": (lambda trace: trace.samples.time, cpu_view),
    "blocked": (lambda trace: _has_switches(trace) or has_switch_stacks(trace), _blocked_view),
    "funcgraph": (lambda trace: trace.slices.time, funcgraph_view),
    "sched": (_has_switches, sched_view),
    "events": (lambda trace: trace.log.time, _events_view),
}


def _is_second_best(view: str, trace: Trace) -> bool:
    """A view that the trace has data for, but was not made for."""
    if view == "cpu":
        return all(trace.events[event].is_tracepoint for event in set(trace.samples.event))
    if view == "blocked" and _has_switches(trace):
        rows = zip(trace.transitions.state, trace.transitions.stack, strict=True)
        return not any(trace.stacks[stack] for state, stack in rows if state != State.WOKEN)
    return view == "events"


def choose_view(trace: Trace, wanted: str | None) -> str:
    available = [name for name, (data, _) in VIEWS.items() if data(trace)]
    if not available:
        raise CheckFailedError("; ".join([f"{trace.name} holds no samples or events", *trace.warnings]))
    if wanted not in (None, *available):
        raise CheckFailedError(f"{trace.name} has no data for the view '{wanted}', but has for: {', '.join(available)}")
    return wanted or min(available, key=lambda view: _is_second_best(view, trace))
