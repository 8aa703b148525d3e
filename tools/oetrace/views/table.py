"""The table of views, and the choice among them."""

from oetrace.base.errors import CheckFailedError
from oetrace.model.trace import Trace
from oetrace.views import blocked, cpu, events, funcgraph, heap, sched, spans
from oetrace.views.view import View

# The default is the first that suits a trace.
VIEWS = {
    view.name: view for view in (heap.VIEW, cpu.VIEW, blocked.VIEW, funcgraph.VIEW, sched.VIEW, spans.VIEW, events.VIEW)
}


def choose_view(trace: Trace, wanted: str | None) -> View:
    if wanted in VIEWS and VIEWS[wanted].has_data(trace):
        return VIEWS[wanted]
    available = [view for view in VIEWS.values() if view.has_data(trace)]
    if not available:
        raise CheckFailedError("; ".join([f"{trace.name} holds no samples or events", *trace.warnings]))
    if wanted is not None:
        names = ", ".join(view.name for view in available)
        raise CheckFailedError(f"{trace.name} has no data for the view '{wanted}', but has for: {names}")
    return next((view for view in available if view.suits(trace)), available[0])
