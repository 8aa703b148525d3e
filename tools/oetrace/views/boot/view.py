"""The boot view."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oetrace.analysis.critical_path import CriticalPaths
from oetrace.analysis.timeline import Timeline
from oetrace.model.grouping import group
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS
from oetrace.model.rows import NO_STACK, State
from oetrace.model.table import each_row
from oetrace.model.trace import BOOT_STEPS, DRIVER_PROBE, INITCALL, INITRAMFS, MODULE_LOAD, SERVICE, Thread, Trace
from oetrace.results.cells import Moment, TextTable, duration, milliseconds, seconds, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.view import Page, View
from oetrace.results.weights import NANOSECONDS, Mark, Weights
from oetrace.session import Part
from oetrace.views.boot.chain import Chain
from oetrace.views.boot.result import Boot, BootProcess, Boots, BootStep, Link

END_MARKER = "boot finished"
_LOGIN_PROMPT = re.compile(r"(.*/)?(a|min|)getty")
_WORTH_FOLLOWING_NANOSECONDS, _NAMES_KEPT = 10_000_000, 20
_TITLES = {INITCALL: "Initcalls", DRIVER_PROBE: "Driver probes", MODULE_LOAD: "Modules", SERVICE: "Services"}


def _weigh(part: Part) -> Weights:
    trace, (start, limit) = part.whole, part.bounds
    end, last_thread, ended_by = _end_of(trace)
    if limit < end:
        end, last_thread, ended_by = limit, _thread_of_init(trace), "--to"
    timeline = Timeline(trace)
    path = [] if last_thread is None else CriticalPaths(trace, timeline).of(last_thread, start, end)
    chain = Chain(trace, timeline, path)
    slices = trace.slices_of(*BOOT_STEPS)
    slices = slices[(slices.time >= start) & (slices.time < end)]
    steps, by_leaf = [], dict[str, Counter[tuple[int, int]]]()
    for time, length, thread, activity in each_row(slices.time, slices.duration, slices.thread, slices.activity):
        kind, name, has_failed = trace.activities[activity]
        steps.append(BootStep(kind, name, time, length, has_failed))
        if kind in (INITCALL, MODULE_LOAD) and length:
            by_leaf.setdefault(name, Counter())[thread, NO_STACK] += length
            if length >= _WORTH_FOLLOWING_NANOSECONDS:
                steps[-1] = steps[-1]._replace(waited_for=_awaited(trace, timeline, thread, time, time + length))
    programs = trace.matching("sched_process_exec")
    of_init = trace.events.time[programs.rows[programs.ids("pid") == 1]]
    boot = Boot(
        end,
        ended_by,
        int(of_init[0]) if len(of_init) else None,
        sorted(steps, key=lambda step: -step.duration),
        sorted(_processes(trace, start, end), key=lambda process: -process.running),
        chain.links(),
        chain.totals()[:_NAMES_KEPT],
    )
    marks = [Mark("What the boot waited for", link.name, link.at, link.at + link.duration) for link in boot.chain]
    return Weights("initcalls and modules", NANOSECONDS, Counter(), Boots(boots=[boot]), marks=marks, by_leaf=by_leaf)


def _awaited(trace: Trace, timeline: Timeline, thread: int, start: int, end: int) -> str:
    """Returns the other thread that had most of that time on this one's critical path, if any did."""
    times: Counter[Thread] = Counter()
    for index, first, last, _ in CriticalPaths(trace, timeline).of(thread, start, end):
        times[trace.threads[index]] += last - first
    others = (
        other for other, time in times.items() if other.tid != trace.threads[thread].tid and 2 * time > end - start
    )
    return next(map(thread_label, others), "")


def _thread_of_init(trace: Trace) -> int | None:
    return next((index for index, thread in enumerate(trace.threads) if thread.tid == 1), None)


def _end_of(trace: Trace) -> tuple[int, int | None, str]:
    """When the system was up, the thread that got there, and what tells so."""
    markers, programs = trace.matching(MARKER_EVENTS), trace.matching("sched_process_exec")
    for row, *texts in zip(markers.rows.tolist(), *map(markers.texts, MARKER_FIELDS), strict=True):
        if any(END_MARKER in text for text in texts):
            return int(trace.events.time[row]), int(trace.events.thread[row]), f"the marker '{END_MARKER}'"
    if trace.boot_end is not None:
        return trace.boot_end, _thread_of_init(trace), "systemd finished starting up"
    for row, path in zip(programs.rows.tolist(), programs.texts("filename"), strict=True):
        if _LOGIN_PROMPT.fullmatch(path):
            return int(trace.events.time[row]), int(trace.events.thread[row]), "the login prompt"
    return trace.extent()[1], None, "the end of the trace"


def _processes(trace: Trace, start: int, end: int) -> Iterator[BootProcess]:
    """Those that started a program, by the last name that each had."""
    started = set(trace.matching("sched_process_exec").ids("pid").tolist())
    states = trace.states[(trace.states.time >= start) & (trace.states.time < end)]
    pids = np.array([thread.pid for thread in trace.threads], np.int64)[states.thread]
    groups, ends = group(pids), np.minimum(states.time + states.duration, end)
    figures = (
        groups.at_maxima(states.time, states.thread),
        groups.at_maxima(-states.time, states.time),
        groups.maxima(ends),
        groups.sums((ends - states.time) * (states.state == State.RUNNING)),
    )
    for (pid,), last_entry, first, last, running in zip(groups.keys(pids), *figures, strict=True):
        if pid in started:
            yield BootProcess(trace.threads[last_entry].process, pid, first, last - first, running)


def _step_text(step: BootStep) -> str:
    return (
        step.name
        + (" (failed)" if step.has_failed and "(deferred)" not in step.name else "")
        + (step.waited_for and f", waiting for {step.waited_for}")
    )


def _answer(found: Boots, _profile: Profile) -> Iterator[str]:
    for boot in found.boots:
        if boot.waited_for:
            listed = ", then ".join(f"{link.name}, {duration(link.duration)}" for link in boot.waited_for[:3])
            yield f"The boot took {duration(boot.end)} until {boot.ended_by}, and waited longest for {listed}."
        for step in [step for step in boot.steps if step.kind != SERVICE and not step.waited_for][:1]:
            what = "unpacking the initramfs" if step.kind == INITRAMFS else f"the {step.kind} {_step_text(step)}"
            yield f"The kernel's slowest step was {what}, with {duration(step.duration)}."
        for step in [step for step in boot.steps if step.kind in (INITCALL, MODULE_LOAD)][:1]:
            if step.waited_for:
                took = f"took {duration(step.duration)}"
                yield f"The {step.kind} {step.name} {took}, but mostly waited for {step.waited_for}."
        for step in [step for step in boot.steps if step.kind == SERVICE][:1]:
            yield f"The slowest service was {step.name}, with {duration(step.duration)}."
        if boot.kernel is not None:
            yield f"The first program started at {duration(boot.kernel)}."
        if boot.processes and not boot.chain:
            yield f"Nothing tells when the system was up: have it write the marker '{END_MARKER}', or give --to."


def _tables(found: Boots, profile: Profile, limit: int) -> list[TextTable]:
    times: dict[str, Callable[[Link | BootStep | BootProcess], object]] = {
        "ms": lambda row: milliseconds(row.duration),
        "at s": lambda row: seconds(row.at),
    }
    tables = []

    def moment(row: Link | BootStep | BootProcess) -> Moment:
        return Moment(row.at - profile.parts[0].origin, row.duration)

    for boot in found.boots:
        numbers: dict[str, Callable[[Link | BootProcess], object]] = {
            **times,
            "running ms": lambda row: milliseconds(row.running),
        }
        title = "The critical path"
        tables.append(
            table_of(
                title, boot.chain, len(boot.chain), numbers={**numbers}, texts={"in": lambda r: r.name}, instance=moment
            )
        )
        for kind, title in _TITLES.items():
            steps = [step for step in boot.steps if step.kind == kind]
            texts: dict[str, Callable[[Any], object]] = {kind: _step_text}
            tables.append(table_of(title, steps, limit, numbers={**times}, texts=texts, instance=moment))
        texts = {"process": lambda process: f"{process.name} ({process.pid})"}
        tables.append(table_of("Processes", boot.processes, limit, numbers={**numbers}, texts=texts, instance=moment))
    return tables


def _has_data(trace: Trace) -> bool:
    return any(activity.kind in BOOT_STEPS for activity in trace.activities)


def _suits(trace: Trace) -> bool:
    """A module may be loaded at any time."""
    return any(activity.kind == INITCALL for activity in trace.activities)


VIEW = View(
    "boot",
    Boots,
    _has_data,
    _weigh,
    _answer,
    _tables,
    lambda *_: [],
    _suits,
    worst=lambda found: ("The boot", max(boot.end for boot in found.boots)),
    page=Page(fits=_suits),
)
