"""The sentences with which a report starts: the view's own, and around them what limits or outweighs those."""

from collections.abc import Iterator
from typing import Any

from oetrace.base.wording import counted
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS
from oetrace.model.selection import Selection
from oetrace.reporting.gaps import gap_sentences
from oetrace.reporting.running import profile_of
from oetrace.results.cells import Moment, about, seconds, thread_label
from oetrace.results.profile import Profile
from oetrace.results.weights import CRASHES, INCIDENTS, THREADS
from oetrace.session import Part
from oetrace.views import choose_view


def answer(profile: Profile) -> list[str]:
    own = list(profile.view.answer(profile.result, profile)) or [_nothing_found(profile)]
    gaps = (
        [sentence for part in profile.parts for sentence in gap_sentences(part)]
        if profile.unit not in (CRASHES, INCIDENTS, THREADS)
        else []
    )
    return [
        *_crashes_beside(profile),
        *_stop_marker(profile.parts[0]),
        *(text for text, outweighs in gaps if outweighs),
        *own,
        *(text for text, outweighs in gaps if not outweighs),
        *_beside_a_crash(profile),
        *_unreadable(profile),
    ]


def _nothing_found(profile: Profile) -> str:
    absence = profile.absence or f"the {profile.view.name} view finds nothing of the chosen threads and time"
    return f"{absence[0].upper()}{absence[1:]}."


def _unreadable(profile: Profile) -> Iterator[str]:
    for first in profile.unreadable[:1]:
        more = len(profile.unreadable) - 1
        yield f"Left out as unreadable: {first}" + (f"; and {counted(more, 'other')}." if more else ".")


def _crashes_beside(profile: Profile) -> Iterator[str]:
    """A log may hold a trace, crashes and kmemleak's objects at once."""
    for part in profile.parts if profile.unit not in (CRASHES, INCIDENTS) else ():
        if part.whole.crashes:
            gravest = _gravest_crash(part)
            count = "a crash" if len(part.whole.crashes) == 1 else f"{len(part.whole.crashes)} crashes"
            yield f"{gravest} {part.whole.name} has {count} too, which --view crash shows."


def _gravest_crash(part: Part) -> str:
    from oetrace.views.crash.view import sentence_of  # Few traces need it.

    found: Any = profile_of([part.symbolizer], "crash", Selection(everything=True)).result
    return sentence_of(found.crashes[0])


def _beside_a_crash(profile: Profile) -> Iterator[str]:
    for trace in (part.whole for part in profile.parts if profile.unit == CRASHES):
        if trace.has_events:
            yield f"{trace.name} has a trace too, which --view {choose_view(trace, None).name} shows."
        if trace.heaps:
            yield f"{trace.name} has kmemleak's reports too, which --view heap shows."


def _stop_marker(part: Part) -> Iterator[str]:
    """Says at which marker the recording stopped itself, if it did."""
    trace, wanted = part.whole, part.whole.provenance.facts.stop_marker
    if not (wanted and trace.provenance.facts.has_stopped_itself):
        return
    markers = trace.matching(MARKER_EVENTS)
    for row, *texts in zip(markers.rows.tolist(), *map(markers.texts, MARKER_FIELDS), strict=True):
        if any(wanted in text for text in texts):
            thread, at = trace.threads[trace.events.thread[row]], int(trace.events.time[row]) - part.origin
            text = f"The recording stopped itself after {thread_label(thread)} wrote '{wanted}' at {seconds(at)} s."
            yield about(Moment(at, 0, thread.tid), text)
            return
    yield f"The recording stopped itself after a program wrote '{wanted}'."
