"""The events view: every tracepoint that fired."""

from collections import Counter
from functools import cache
from operator import itemgetter

from oetrace.base.errors import CheckFailedError
from oetrace.model.fields import contents_of
from oetrace.model.grouping import counts
from oetrace.model.table import Column, each_row, mask
from oetrace.model.trace import Trace
from oetrace.session import Part
from oetrace.views import ranking
from oetrace.views.cells import TextTable, table_of
from oetrace.views.event_texts import EventTexts
from oetrace.views.findings import Findings, LoggedEvent
from oetrace.views.result import Profile
from oetrace.views.view import View
from oetrace.views.weights import EVENTS, Timed, Weights


def kinds_asked_for(trace: Trace, asked: str | None) -> Column:
    """For each of the trace's kinds."""
    known = sorted({kind.name for kind in trace.kinds})
    wanted = [name for name in known if asked is None or asked == name or asked.endswith(f":{name}")]
    if not wanted:
        raise CheckFailedError(f"{trace.name} has no event '{asked}', but has: {', '.join(known)}")
    return mask(trace.kinds, lambda kind: kind.name in wanted)


def _weigh(part: Part) -> Weights:
    trace, asked, frames = part.trace, part.selection.event, cache(part.names.stack)
    is_wanted = kinds_asked_for(trace, asked)
    events = trace.events[part.is_chosen[trace.events.thread] & is_wanted[trace.events.kind]]
    rows = each_row(events.time, events.cpu, events.thread, events.kind, events.stack)
    contents = contents_of(trace.kinds, events.kind, events.content)
    texts = EventTexts(part.names)
    logged = [
        LoggedEvent(
            time, cpu, trace.threads[thread], trace.kinds[kind].name, fields, frames(stack), texts.of(kind, fields)
        )
        for (time, cpu, thread, kind, stack), fields in zip(rows, contents, strict=True)
    ]
    return Weights(
        asked or "all kinds",
        EVENTS,
        counts(events.thread, events.stack),
        Findings(events=logged),
        timed=lambda _: Timed.of(time=events.time, thread=events.thread, stack=events.stack, weight=1),
    )


def _tables(profile: Profile, limit: int) -> list[TextTable]:
    kinds = Counter(event.name for event in profile.findings.events).most_common()
    return [
        table_of("Events", kinds, len(kinds), numbers={"count": itemgetter(1)}, texts={"event": itemgetter(0)}),
        ranking.threads_table(profile, limit),
        ranking.functions_table(profile, limit),
    ]


VIEW = View(
    "events",
    lambda trace: len(trace.events) > 0,
    _weigh,
    _tables,
    suits=lambda _: False,
    adds_to_a_page=lambda _: False,
)
