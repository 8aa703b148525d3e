"""The stacks view: where each thread was at one moment, and what it waited for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from oetrace.analysis.snapshots import STATES, THE_END, THE_LOCK, ThreadSnapshot, snapshot_of, waits_for_a_sibling
from oetrace.base.wording import counted
from oetrace.model.grouping import distinct
from oetrace.results.cells import Listing, TextTable, thread_label
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.snapshots import snapshot_sentence, snapshots_table
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import THREADS, Stack, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.unwind.shortfalls import is_startup_code

_WAITERS_NAMED = 3


@dataclass
class ThreadSnapshots(Result):
    whereabouts: list[ThreadSnapshot] = rows(lambda row: (row.owner is None, row.state != STATES["D"], row.thread.tid))


def _weigh(part: Part) -> Weights:
    found = [snapshot_of(part, view) for view in part.whole.thread_views if part.is_chosen[view.thread]]
    notes = []
    if short := sum(map(_lacks_callers, found)):
        advice = (
            "they did not stop, being in uninterruptible sleep, stopped already, or a shell's foreground job"
            if part.whole.provenance.facts.has_paused
            else "give --store each library on them, for which the device's stripped copy will do; "
            "if they still end early, --pause stops the process for a moment to get the rest"
        )
        notes.append(
            f"the user stacks of {counted(short, 'thread')} end early, since /proc has only two registers: {advice}"
        )
    named = [Stack(row.thread, row.frames, 1) for row in found]
    return Weights(
        "one moment",
        THREADS,
        Counter(),
        ThreadSnapshots(whereabouts=found),
        notes,
        [*distinct(part.whole.samples.stack), *(view.stack for view in part.whole.thread_views)],
        named_stacks=named,
    )


def _lacks_callers(row: ThreadSnapshot) -> bool:
    in_user_space = [frame.function or "" for frame in row.frames if not frame.is_kernel]
    return bool(in_user_space) and not any(map(is_startup_code, in_user_space))


def _cycle(snapshots: list[ThreadSnapshot]) -> list[ThreadSnapshot]:
    by_tid = {row.thread.tid: row for row in snapshots}
    for first in snapshots:
        chain, row = [first], first
        while row.owner and (row := by_tid.get(row.owner.tid, first._replace(owner=None))) not in chain:
            chain.append(row)
        if row is first and first.owner:
            return chain
    return []


def _all_stuck(snapshots: list[ThreadSnapshot], profile: Profile) -> list[ThreadSnapshot]:
    """Returns the lock waiters of a process in which no thread is left to release anything.

    That takes no owners, which musl's mutexes and a rwlock's readers do not tell.
    """
    trace = profile.parts[0].whole
    stuck = {trace.threads[view.thread] for view in trace.thread_views if waits_for_a_sibling(view)}
    stuck &= {row.thread for row in snapshots if row.waits_for.startswith((THE_LOCK, THE_END))}
    stuck |= {trace.threads[view.thread] for view in trace.thread_views if view.state == "Z"}
    living = {trace.threads[view.thread].pid for view in trace.thread_views if trace.threads[view.thread] not in stuck}
    return [row for row in snapshots if row.thread.pid not in living and row.waits_for.startswith(THE_LOCK)]


def _answer(found: ThreadSnapshots, profile: Profile) -> Iterator[str]:
    snapshots = found.whereabouts
    if deadlocked := _cycle(snapshots) or _all_stuck(snapshots, profile)[:_WAITERS_NAMED]:
        yield f"A deadlock: {'; '.join(map(snapshot_sentence, deadlocked))}."
        return
    waiters = [row for row in snapshots if row.waits_for.startswith(THE_LOCK)]
    for row in (waiters or snapshots)[:1]:
        owners = [other for other in snapshots if other.thread == row.owner]
        # Where no owner is known, the other threads that wait for a lock are the suspects.
        yield f"{'; '.join(map(snapshot_sentence, [row, *(owners or waiters[1:_WAITERS_NAMED])]))}."


def _pinpoint(found: ThreadSnapshots, profile: Profile, tid: str) -> Pinpoint | None:
    snapshots = found.whereabouts
    if deadlocked := _cycle(snapshots) or _all_stuck(snapshots, profile)[:_WAITERS_NAMED]:
        return Pinpoint(f", in a deadlock: {'; '.join(map(snapshot_sentence, deadlocked))}", deadlocked[0].frames)
    own = (row for row in snapshots if str(row.thread.tid) == tid)
    return next((Pinpoint(f": {snapshot_sentence(row)}", row.frames) for row in own), None)


def _listings(found: ThreadSnapshots, _profile: Profile, _: int) -> list[Listing]:
    """Every thread's, and those that are alike together."""
    alike: dict[tuple[Frame, ...], list[str]] = {}
    for row in found.whereabouts:
        alike.setdefault(row.frames, []).append(thread_label(row.thread))
    return [Listing(", ".join(threads), frames) for frames, threads in alike.items() if frames]


def _tables(found: ThreadSnapshots, _profile: Profile, _: int) -> list[TextTable]:
    return [snapshots_table("Threads", found.whereabouts, len(found.whereabouts))]


VIEW = View(
    "stacks",
    ThreadSnapshots,
    lambda trace: bool(trace.thread_views),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    headline=lambda _, profile: f"{counted(profile.total, 'thread')} at {profile.subject}",
    pinpoint=_pinpoint,
    page=Page(leads_with_stacks=True, fits=lambda _: False),
)
