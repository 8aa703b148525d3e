"""The wall view."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from oetrace.analysis.locks import DISK, IDLE, LOCK, REASONS, STOPPED, UNINTERRUPTIBLE
from oetrace.analysis.running_code import running_stacks, timer_samples
from oetrace.analysis.snapshots import asleep_throughout
from oetrace.analysis.timeline import Split
from oetrace.model.grouping import totals
from oetrace.model.rows import NO_STACK, State
from oetrace.model.sorting import value_at
from oetrace.model.table import mask
from oetrace.model.trace import RECORDER
from oetrace.results import ranking
from oetrace.results.cells import (
    Listing,
    Moment,
    TextTable,
    about,
    duration,
    milliseconds,
    seconds,
    share,
    table_of,
    thread_label,
)
from oetrace.results.profile import Profile
from oetrace.results.snapshots import snapshot_sentence, snapshots_table
from oetrace.results.timings import SPLIT_COLUMNS, WAITING_FOR
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import NANOSECONDS, Weights
from oetrace.session import Part
from oetrace.views.wall import contention, page
from oetrace.views.wall.result import Lock, ThreadSplit, WaitSite, WallTime
from oetrace.views.wall.words import LEAVES, RUNNABLE, RUNNING, holder_text, lock_name

_WORTH_A_SENTENCE = 0.05  # Of the time that is not idle.
_MOSTLY_IDLE = 0.2  # Of the longest-lived thread's time. With less activity in all, an idle wait is the answer.
_WAIT_COLUMNS: dict[str, Callable[[Lock | WaitSite], object]] = {
    "total ms": lambda row: milliseconds(row.total),
    "waits": lambda row: row.waits,
    "worst ms": lambda row: milliseconds(row.worst),
    "at s": lambda row: seconds(row.worst_at),
    "threads": lambda row: len(row.threads),
}


def _weigh(part: Part) -> Weights:
    trace = part.trace
    states = trace.states[(part.is_chosen & (trace.thread_ids() != 0))[trace.states.thread]]
    runs, queued = states[states.state == State.RUNNING], states[states.are_runnable()]
    running, runnable = totals(runs.duration, runs.thread), totals(queued.duration, queued.thread)
    whole_sleeps = contention.sleeps_in(part)
    sleeps = list(contention.selected(part, whole_sleeps))
    by_leaf: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
    blocked: Counter[int] = Counter()
    for sleep in sleeps:
        by_leaf[LEAVES[sleep.reason]][sleep.thread, sleep.stack] += sleep.duration
        blocked[sleep.thread] += sleep.duration
    by_leaf[RUNNABLE] = Counter({(thread, NO_STACK): time for (thread,), time in runnable.items()})
    samples = timer_samples(trace, running)
    sampled = running_stacks(samples, running)
    has_samples = {thread for thread, _ in sampled}
    by_leaf[RUNNING] = Counter({(t, NO_STACK): time for (t,), time in running.items() if t not in has_samples})

    threads = [
        ThreadSplit(trace.threads[thread], Split(running[thread,], runnable[thread,], blocked[thread]))
        for (thread,) in totals(states.duration, states.thread)
    ]
    found = WallTime(
        wait_sites=contention.sites(part, sleeps),
        locks=contention.locks(part, whole_sleeps),
        thread_splits=threads,
        asleep_throughout=asleep_throughout(part),
    )

    return Weights(
        "the threads' time, on the CPU and off it",
        NANOSECONDS,
        sampled,
        found,
        other_stacks={sleep.waker_stack for sleep in sleeps if sleep.reason == LOCK},
        marks=contention.marks(part, sleeps),
        by_leaf={leaf: +weights for leaf, weights in by_leaf.items()},
        selectable=partial(page.selectable, whole_sleeps, runs, queued, samples),
    )


def _holders_text(lock: Lock) -> str:
    return "; ".join(f"{holder_text(holder)}, {share(holder.total, lock.total)}" for holder in lock.holders[:2])


def _worst(row: Lock | WaitSite) -> Moment:
    return Moment(row.worst_at, row.worst)


def _lock_sentence(lock: Lock) -> str:
    sentence = f"{_threads_of(lock)} waited {duration(lock.total)} for {lock_name(lock)}"
    sentence += f" in {lock.places[0]}" if lock.places[0] else ""
    for holder in lock.holders[:1]:
        sentence += f", held mostly by {holder_text(holder)}"
    return about(_worst(lock), f"{sentence}.")


def _site_sentence(site: WaitSite) -> str:
    what = f"{'slept' if site.reason == IDLE else 'waited'} {duration(site.total)}{WAITING_FOR[site.reason]}"
    where = f" in {site.place}" if site.place else ""
    return about(_worst(site), f"{_threads_of(site)} {what}{where}.")


def _threads_of(row: Lock | WaitSite) -> str:
    return thread_label(row.threads[0]) if len(row.threads) == 1 else f"{len(row.threads)} threads of {row.process}"


def _on_cpu(profile: Profile) -> Profile:
    stacks = profile.stacks
    is_code = mask(stacks.frames, lambda frame: bool(frame.module))
    return replace(profile, stacks=stacks[value_at(is_code[stacks.path.values], stacks.path.lasts(), True)])


def _running_time(found: WallTime) -> int:
    return sum(row.split.running for row in found.thread_splits)


def _answer(found: WallTime, profile: Profile) -> Iterator[str]:
    running, runnable = _running_time(found), sum(row.split.runnable for row in found.thread_splits)
    hottest = "".join(
        f", the most in {frame.label} ({share(own, running)})"
        for frame, own, _ in ranking.functions(_on_cpu(profile))[:1]
    )
    sites = {site.reason: site for site in reversed(found.wait_sites) if site.process != RECORDER}
    sentences = [(running, f"Threads ran for {duration(running)}{hottest}.")]
    sentences += [(runnable, f"Threads waited {duration(runnable)} for a CPU: --view delays shows why.")]
    sentences += [(lock.total, _lock_sentence(lock)) for lock in found.locks[:1] if lock.process != RECORDER]
    sentences += [(sites[why].total, _site_sentence(sites[why])) for why in (DISK, UNINTERRUPTIBLE) if why in sites]
    busy = sum(time for time, _ in sentences)
    told = [text for time, text in sorted(sentences, reverse=True) if time and time >= _WORTH_A_SENTENCE * busy]
    if STOPPED in sites and sites[STOPPED].total >= _WORTH_A_SENTENCE * busy:
        yield _site_sentence(sites[STOPPED])
    idle = [_site_sentence(sites[IDLE])] if IDLE in sites else []
    is_mostly_idle = busy < _MOSTLY_IDLE * max((sum(row.split) for row in found.thread_splits), default=0)
    yield from idle + told if is_mostly_idle else told + idle
    yield from (f"{snapshot_sentence(row)}, and did not run at all." for row in found.asleep_throughout[:1])


def _pinpoint(found: WallTime, profile: Profile, reason: str) -> Pinpoint | None:
    """For anything but the reason of a wait, it gives the view's own first sentence."""
    if reason not in REASONS:
        return next((Pinpoint(f". {text.removesuffix('.')}", ()) for text in _answer(found, profile)), None)
    sites = (site for site in found.wait_sites if site.reason == reason and site.place)
    return next((Pinpoint(f", in {site.place}", site.frames) for site in sites), None)


def _tables(found: WallTime, profile: Profile, limit: int) -> list[TextTable]:
    locks = table_of(
        "Locks",
        found.locks,
        limit,
        worst=_worst,
        numbers={**_WAIT_COLUMNS},
        texts={"lock": lock_name, "waited for in": lambda lock: ", ".join(lock.places[:2]), "held by": _holders_text},
    )
    sites = table_of(
        "Waits",
        found.wait_sites,
        limit,
        worst=_worst,
        numbers={**_WAIT_COLUMNS},
        texts={
            "for": lambda site: site.reason,
            "at": lambda site: site.place,
            "in": lambda site: site.call,
            "process": lambda site: site.process,
        },
    )
    threads = table_of(
        "Threads",
        found.thread_splits,
        limit,
        numbers=SPLIT_COLUMNS,
        texts={"thread": lambda row: thread_label(row.thread), "process": lambda row: profile.process_of(row.thread)},
    )
    functions = ranking.functions_table(_on_cpu(profile), limit, _running_time(found))._replace(title="On the CPU")
    return [locks, sites, functions, threads, snapshots_table("Asleep throughout", found.asleep_throughout, limit)]


def _listings(found: WallTime, _profile: Profile, limit: int) -> list[Listing]:
    return [
        Listing(f"The longest wait at {site.place}, {duration(site.worst)}", site.frames)
        for site in found.wait_sites[:limit]
        if site.frames
    ]


VIEW = View(
    "wall",
    WallTime,
    lambda trace: len(trace.states) > 0,
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(activity=None, idle_leaf=LEAVES[IDLE], fits=lambda trace: trace.states.have_stacks()),
)
