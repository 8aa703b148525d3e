"""When a fault happened. The black box may learn of it seconds later, while it writes another incident."""

from oetrace.codecs.incident_file import CRASH, MARKER, OOM, IncidentFacts
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS, marker_in
from oetrace.model.matching import Matching
from oetrace.model.trace import Trace


def written_texts(markers: Matching) -> list[str]:
    """Without the address that the kernel puts in front, and without the form of oetrace/marker.h."""
    texts = ("".join(fields) for fields in zip(*map(markers.texts, MARKER_FIELDS), strict=True))
    return [marker.name if (marker := marker_in(text)) else text.partition(": ")[2].strip() for text in texts]


def event_of(trace: Trace, facts: IncidentFacts) -> int | None:
    """Returns the row of the ring's event for it, if there is one."""
    rows: list[int] = []
    if facts.kind == MARKER:
        markers = trace.matching(MARKER_EVENTS)
        rows = [
            row
            for row, text in zip(markers.rows.tolist(), written_texts(markers), strict=True)
            if facts.subject in text
        ]
    elif facts.kind == OOM:
        victims = trace.matching("mark_victim")
        rows = victims.rows[victims.ids("pid") == facts.pid][:1].tolist()
    elif facts.kind == CRASH:
        signals = trace.matching("signal_deliver")
        own = signals.rows[signals.numbers("sig") == facts.signal].tolist()
        rows = [row for row in own if trace.threads[trace.events.thread[row]].pid == facts.pid]
    return max((row for row in rows if trace.events.time[row] <= facts.at), default=None)


def moment_of(trace: Trace, facts: IncidentFacts) -> int:
    row = event_of(trace, facts)
    return (facts.at or trace.extent()[1]) if row is None else int(trace.events.time[row])
