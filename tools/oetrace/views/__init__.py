"""One module or folder for each question, with its needs, its result, its tables and its sentences."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from oetrace.base.errors import CheckFailedError
from oetrace.model.trace import Trace
from oetrace.results.view import View

# The default is the first that suits a trace.
_MODULES = {
    "crash.view": "why a program or the kernel crashed, from a core or a log",
    "heap.view": "what holds the heap at its peak, and what leaks",
    "boot.view": "what the boot waited for",
    "calls": "how long each call of a probed function took",
    "cpu": "where CPU time goes",
    "blocked.view": "where threads wait off the CPU, and who wakes them",
    "funcgraph": "which kernel functions take the time",
    "sched.view": "which threads ran, waited and slept",
    "spans": "how long the spans took that programs marked",
    "events": "how often each event fired, and where",
    "delays.view": "scheduling latency: who waited for a CPU, and behind whom",
    "wall.view": "where wall-clock time goes, with locks and their holders",
    "io.view": "which file or disk is slow",
    "why.view": "what is wrong: a check of each resource",
    "memory.view": "which memory grew, whose it is, and from which line",
    "errors.view": "which failed system call made a program fail",
    "writes.view": "which file and line cause the bytes that reach the disk",
    "idle.view": "who wakes the CPUs",
    "startup.view": "where a program's time went from exec until it was ready",
    "critical_path": "what the slow instances of a span waited for, across threads",
    "incident.view": "what died and why, and what led up to it",
    "stacks": "where each thread was at one moment, and deadlocks",
}
VIEW_SUMMARIES = {module.partition(".")[0].replace("_", "-"): summary for module, summary in _MODULES.items()}
VIEW_NAMES = tuple(VIEW_SUMMARIES)


def view_called(name: str) -> View[Any]:
    """Each is imported when it is first needed, so that a small report starts quickly."""
    view: View[Any] = import_module(f"{__name__}.{list(_MODULES)[VIEW_NAMES.index(name)]}").VIEW
    return view


def views_for(trace: Trace) -> Iterator[View[Any]]:
    """Returns those that it has data for."""
    return (view for view in map(view_called, VIEW_NAMES) if view.has_data(trace))


def choose_view(trace: Trace, wanted: str | None) -> View[Any]:
    # A recording may have been made for one view, and have data for others that come before it.
    intended = wanted or ("delays" if trace.provenance.facts.stop_delay else trace.provenance.facts.recipe)
    if intended in VIEW_NAMES and view_called(intended).has_data(trace):
        return view_called(intended)
    for view in views_for(trace) if wanted is None else ():
        # Every view of a trace tells of a crash beside it.
        if view.suits(trace) and not (view.name == "crash" and trace.has_events):
            return view
    available = list(views_for(trace))
    if not available:
        raise CheckFailedError("; ".join([f"{trace.name} holds no samples or events", *trace.warnings]))
    if wanted is not None:
        names = ", ".join(view.name for view in available)
        raise CheckFailedError(f"{trace.name} has no data for the view '{wanted}', but has for: {names}")
    return next((view for view in available if view.name not in ("crash", "incident")), available[0])
