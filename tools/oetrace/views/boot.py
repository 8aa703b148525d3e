"""The boot view: what took the time from the kernel's start until the system was up."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from oetrace.model.cutting import bounds
from oetrace.model.grouping import group
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS
from oetrace.model.rows import NO_STACK, State
from oetrace.model.table import each_row
from oetrace.model.trace import BOOT_STEPS, DRIVER_PROBE, INITCALL, MODULE_LOAD, SERVICE, Trace
from oetrace.session import Part
from oetrace.views.boot_chain import OTHERS, chain_to
from oetrace.views.cells import Moment, TextTable, duration, milliseconds, seconds, table_of
from oetrace.views.findings import Findings
from oetrace.views.found.boot import Boot, BootProcess, BootStep, Link
from oetrace.views.result import Profile
from oetrace.views.view import View
from oetrace.views.weights import NANOSECONDS, Mark, Weights

END_MARKER = "boot finished"
_LOGIN_PROMPT = re.compile(r"(.*/)?(a|min|)getty")
_TITLES = {INITCALL: "Initcalls", DRIVER_PROBE: "Drivers' probes", MODULE_LOAD: "Modules", SERVICE: "Services"}


def _weigh(part: Part) -> Weights:
    trace, (start, limit) = part.whole, bounds(part.origin, part.selection.start, part.selection.end)
    end, last_thread, ended_by = _end_of(trace)
    if limit < end:
        end, last_thread, ended_by = limit, _thread_of_init(trace), "--to"
    slices = trace.slices_of(*BOOT_STEPS)
    slices = slices[(slices.time >= start) & (slices.time < end)]
    steps, by_leaf = [], dict[str, Counter[tuple[int, int]]]()
    for time, length, thread, activity in each_row(slices.time, slices.duration, slices.thread, slices.activity):
        kind, name, has_failed = trace.activities[activity]
        steps.append(BootStep(kind, name, time, length, has_failed))
        if kind in (INITCALL, MODULE_LOAD) and length:
            by_leaf.setdefault(name, Counter())[thread, NO_STACK] += length
    chain = [] if last_thread is None or not len(trace.states) else chain_to(trace, last_thread, end)
    programs = trace.matching("sched_process_exec")
    of_init = trace.events.time[programs.rows[programs.ids("pid") == 1]]
    boot = Boot(
        end,
        ended_by,
        int(of_init[0]) if len(of_init) else None,
        sorted(steps, key=lambda step: -step.duration),
        sorted(_processes(trace, start, end), key=lambda process: -process.running),
        [link for link in chain if link.at + link.duration > start],
    )
    marks = [Mark("What the boot waited for", link.name, link.at, link.at + link.duration) for link in boot.chain]
    return Weights(
        "initcalls and modules", NANOSECONDS, Counter(), Findings(boots=[boot]), marks=marks, by_leaf=by_leaf
    )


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
    for rows in group(pids).members():
        own, pid = states[rows], int(pids[rows[0]])
        if pid in started:
            ends, first = np.minimum(own.time + own.duration, end), int(own.time.min())
            running = int((ends - own.time)[own.state == State.RUNNING].sum())
            name = trace.threads[own.thread[own.time.argmax()]].process
            yield BootProcess(name, pid, first, int(ends.max()) - first, running)


def _longest_waits(chain: list[Link]) -> list[tuple[str, int]]:
    times: Counter[str] = Counter()
    for link in chain:
        times[link.name] += link.duration if link.name != OTHERS else 0
    return (+times).most_common(3)


def _answer(profile: Profile) -> Iterator[str]:
    for boot in profile.findings.boots:
        if waits := _longest_waits(boot.chain):
            listed = ", then ".join(f"{name}, {duration(time)}" for name, time in waits)
            yield f"The boot took {duration(boot.end)} until {boot.ended_by}, and waited longest for {listed}."
        for step in [step for step in boot.steps if step.kind != SERVICE][:1]:
            yield f"The kernel's slowest step was the {step.kind} {step.name}, with {duration(step.duration)}."
        for step in [step for step in boot.steps if step.kind == SERVICE][:1]:
            yield f"The slowest service was {step.name}, with {duration(step.duration)}."
        if boot.kernel is not None:
            yield f"The first program started at {duration(boot.kernel)}."
        if boot.processes and not boot.chain:
            yield f"Nothing tells when the system was up: have it write the marker '{END_MARKER}', or give --to."


def _tables(profile: Profile, limit: int) -> list[TextTable]:
    times: dict[str, Callable[[Link | BootStep | BootProcess], object]] = {
        "ms": lambda row: milliseconds(row.duration),
        "at s": lambda row: seconds(row.at),
    }
    tables = []

    def moment(row: Link | BootStep | BootProcess) -> Moment:
        return Moment(row.at - profile.parts[0].origin, row.duration)

    for boot in profile.findings.boots:
        numbers: dict[str, Callable[[Link | BootProcess], object]] = {
            **times,
            "running ms": lambda row: milliseconds(row.running),
        }
        title = "The chain that the end of the boot waited for"
        tables.append(
            table_of(
                title, boot.chain, len(boot.chain), numbers={**numbers}, texts={"in": lambda r: r.name}, instance=moment
            )
        )
        for kind, title in _TITLES.items():
            steps = [step for step in boot.steps if step.kind == kind]
            texts = {kind: lambda step: step.name + (" (failed)" if step.has_failed else "")}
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
    "boot", _has_data, _weigh, _tables, listings=lambda _, __: [], suits=_suits, answer=_answer, adds_to_a_page=_suits
)
