"""The idle view."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oetrace.analysis.stack_names import StackNames
from oetrace.analysis.subjects import Subjects
from oetrace.model.grouping import totals
from oetrace.model.rows import State
from oetrace.model.trace import RECORDER, Trace
from oetrace.results.cells import Listing, TextTable, duration, milliseconds, share, table_of
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import EVENTS, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views.idle.causes import DEVICE, OTHER_CPU, THREAD, TICK, TIMER, WORK, Causes, WakeUp

_TOLD, _WORTH_TELLING, _BUSY = 3, 0.2, 0.5


class WakeUpSource(NamedTuple):
    kind: str
    name: str  # For a thread, its service or its process.
    place: str  # At which the thread slept.
    from_idle: int  # How often it woke a CPU, also through the threads that it woke in turn.
    rate: float  # The same, for each second.
    wakeups: int  # Of the thread itself, also on a CPU that was awake.
    interval: int  # The median between those.
    frames: tuple[Frame, ...]


class Runner(NamedTuple):
    subject: str
    running: int
    share: float  # Of one CPU.


@dataclass
class WakeUps(Result):
    wakeup_sources: list[WakeUpSource] = rows(lambda row: (row.name == RECORDER, -row.from_idle, -row.wakeups))
    runners: list[Runner] = rows(lambda row: -row.running)


def _weigh(part: Part) -> Weights:
    trace, names, subjects = part.trace, StackNames(part.symbolizer), Subjects(part.whole)
    first, last = trace.extent()
    length, by_source = max(1, last - first), defaultdict[tuple[str, str, str], list[WakeUp]](list)
    known = max(1, length - trace.gaps.hiding_threads().covered(first, last))
    for wake_up in Causes(part).wake_ups():
        kind, name, thread, stack = wake_up.cause
        if part.is_chosen[thread] if kind == THREAD else part.is_chosen.all():
            by_source[kind, subjects.name(thread) if kind == THREAD else name, names.place(stack)].append(wake_up)
    sources, weights = [], Counter[tuple[int, int]]()
    for (kind, name, place), own in by_source.items():
        times, from_idle = (
            [each.time for each in own if not each.is_from_idle],
            [each for each in own if each.is_from_idle],
        )
        interval = int(np.median(np.diff(times))) if len(times) > 1 else 0
        rate, frames = round(1e9 * len(from_idle) / known, 1), names.frames(own[0].cause.stack)
        sources.append(WakeUpSource(kind, name, place, len(from_idle), rate, len(times), interval, frames))
        weights.update((each.cause.thread, each.cause.stack) for each in from_idle if kind == THREAD)
    runs = trace.states[(trace.states.state == State.RUNNING) & part.is_chosen[trace.states.thread]]
    ranked = subjects.ranked((thread, time) for (thread,), time in totals(runs.duration, runs.thread).items())
    runners = [Runner(name, time, round(time / length, 4)) for name, time, _ in ranked]
    return Weights("wake-ups of CPUs by threads", EVENTS, weights, WakeUps(wakeup_sources=sources, runners=runners))


def _sentence(row: WakeUpSource, everything: int, trace: Trace) -> str:
    who = {THREAD: "", WORK: "The kernel's work item ", TIMER: "The kernel timer ", DEVICE: "The interrupt "}[
        row.kind
    ] + row.name
    sentence = f"{who} woke the CPUs {row.rate:,.0f} times a second, {share(row.from_idle, everything)} of all"
    if row.kind == THREAD and row.wakeups:
        every = f", every {duration(row.interval)}" if row.interval else ""
        return f"{sentence}: it woke {row.wakeups} times{f' in {row.place}' if row.place else ''}{every}."
    may_be_deferrable = row.kind in (TIMER, WORK) and not trace.has_recorded("timer_start")
    return sentence + (", unless it is deferrable, which only timer_start tells." if may_be_deferrable else ".")


def _answer(found: WakeUps, profile: Profile) -> Iterator[str]:
    for runner in found.runners[:1]:
        if runner.share >= _BUSY:
            yield (
                f"{runner.subject} kept the CPUs from idling by running, "
                f"for {100 * runner.share:.0f} % of a CPU: 'oetrace record cpu' shows where."
            )
    sources = [row for row in found.wakeup_sources if row.name != RECORDER]
    everything = sum(row.from_idle for row in sources)
    causes = [row for row in sources if row.kind not in (TICK, OTHER_CPU) and row.from_idle]
    for row in causes[:_TOLD]:
        if row.from_idle >= _WORTH_TELLING * causes[0].from_idle:
            yield _sentence(row, everything, profile.parts[0].whole)
    if not causes:
        yield "No thread, kernel timer or device was seen to wake a CPU from idle."
    for row in (row for row in sources if row.kind == TICK):
        yield (
            f"The tick alone woke them {row.rate:,.0f} times a second. "
            "The kernel stops it only on a CPU that stays idle for long."
        )


def _pinpoint(found: WakeUps, _profile: Profile, _: str) -> Pinpoint | None:
    threads = [row for row in found.wakeup_sources if row.kind == THREAD and row.place and row.name != RECORDER]
    row = max(threads, key=lambda row: row.wakeups, default=None)
    return row and Pinpoint(f", in {row.place}", row.frames)


def _tables(found: WakeUps, _profile: Profile, limit: int) -> list[TextTable]:
    sources = table_of(
        "What woke the CPUs",
        found.wakeup_sources,
        limit,
        numbers={
            "a second": lambda row: f"{row.rate:,.1f}",
            "from idle": lambda row: row.from_idle,
            "its wake-ups": lambda row: row.wakeups or "",
            "every ms": lambda row: milliseconds(row.interval) if row.interval else "",
        },
        texts={"kind": lambda row: row.kind, "name": lambda row: row.name, "at": lambda row: row.place},
    )
    runners = table_of(
        "What ran",
        found.runners,
        limit,
        numbers={
            "running ms": lambda row: milliseconds(row.running),
            "of a CPU": lambda row: f"{100 * row.share:.1f} %",
        },
        texts={"whose": lambda row: row.subject},
    )
    return [sources, runners]


def _listings(found: WakeUps, _profile: Profile, limit: int) -> list[Listing]:
    sleepers = [row for row in found.wakeup_sources if row.frames and row.name != RECORDER]
    return [Listing(f"Where {row.name} slept", row.frames) for row in sleepers[:limit]]


VIEW = View(
    "idle",
    WakeUps,
    lambda trace: len(trace.states) > 0 and trace.has_recorded("hrtimer_expire_entry"),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(activity=None),
)
