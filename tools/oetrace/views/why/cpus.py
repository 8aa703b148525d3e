"""Checks of the CPUs: their use, their runqueues and cgroups' quotas."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oetrace.analysis.runqueues import Runqueues
from oetrace.analysis.scheduling_delays import THROTTLING, explained
from oetrace.analysis.statistics import longest
from oetrace.analysis.subjects import Subject
from oetrace.results.cells import duration
from oetrace.views.why.evidence import Check, Evidence, Measured, by_thread, percent
from oetrace.views.why.result import Finding

CPU = "CPU"
_HOG, _SATURATED, _CROWDED, _THROTTLED = 0.75, 0.85, 0.25, 0.25
_MOST_WAITERS, _WAITS_EXPLAINED, _NICE_0 = 4, 40, 120


class _Waiter(NamedTuple):
    subject: Subject
    share: float  # Of the time, for its thread that waited most.
    is_throttled: bool
    cpu: int
    rivals: list[Subject]


def _heaviest(evidence: Evidence) -> list[Subject]:
    """Many processes of one command, each with a small share, stand together."""
    alike: dict[str, list[Subject]] = {}
    for runner in evidence.runners:
        alike.setdefault(evidence.trace.threads[runner.threads[0]].process, []).append(runner)
    crowds = [
        Subject(
            f"{len(own)} processes of {name}", sum(one.weight for one in own), [i for one in own for i in one.threads]
        )
        for name, own in alike.items()
        if own[1:] and all(one.name.startswith(f"{name} (") for one in own)
    ]
    return sorted([*evidence.runners, *crowds], key=lambda subject: -subject.weight)


def _use(evidence: Evidence) -> Measured:
    runners, length = evidence.runners, evidence.length
    busy = sum(runner.weight for runner in runners) / (length * evidence.cpus)
    hogs = [runner for runner in runners if runner.weight >= _HOG * length] or _heaviest(evidence)[: busy >= _SATURATED]
    everything = f"the CPUs were {percent(busy)} busy, and " if busy >= _SATURATED else ""
    findings = [
        evidence.finding(
            CPU,
            f"{everything}{hog.name} used {percent(hog.weight, length)} of a CPU",
            1 + hog.weight / length / 100,
            hog,
            evidence.code_of(hog.threads),
        )._replace(preset="cpu")
        for hog in hogs[:3]
    ]
    most = "".join(f"; {runner.name} {percent(runner.weight, length)} of one" for runner in runners[:1])
    return Measured(f"{percent(busy)} of {evidence.cpus}{most}", findings)


@lru_cache(maxsize=1)
def _waits(evidence: Evidence) -> list[tuple[int, int]]:
    waits = evidence.trace.states[evidence.trace.states.are_runnable()]
    threads = evidence.trace.threads
    return [
        (index, time)
        for index, time in by_thread(waits.thread, waits.duration)
        if threads[index].tid and not threads[index].is_recorders
    ]


@lru_cache(maxsize=1)
def _waiters(evidence: Evidence) -> list[_Waiter]:
    """Those of which a thread spent much of the time on a runqueue, each with what its longest waits were for."""
    trace, part = evidence.trace, evidence.part
    crowded = [(index, time) for index, time in _waits(evidence) if time >= _CROWDED * evidence.length]
    ranked = sorted(evidence.subjects.ranked(crowded), key=lambda subject: not part.is_chosen[subject.threads[0]])
    if not ranked:
        return []
    runqueues, found = Runqueues(part.whole), []
    entries = {thread.tid: index for index, thread in enumerate(trace.threads)}
    for subject in ranked[:_MOST_WAITERS]:
        waits = trace.states[trace.states.are_runnable() & (trace.states.thread == subject.threads[0])]
        # The longest alone would miss what makes up many short waits.
        rows = np.union1d(
            longest(waits.duration, _WAITS_EXPLAINED), np.linspace(0, len(waits) - 1, _WAITS_EXPLAINED, dtype=int)
        )
        delays = [explained(part, runqueues, waits, row) for row in rows.tolist()]
        if runqueues.priorities.of(subject.threads[0], int(waits.time[0])) > _NICE_0 and not part.selection.processes:
            continue  # It has asked to come last.
        total = sum(delay.duration for delay in delays)
        is_throttled = 2 * sum(delay.duration for delay in delays if delay.cause == THROTTLING) > total
        rivals = evidence.subjects.ranked(
            (entries[one.tid], one.duration) for delay in delays for one in delay.rivals if one.tid
        )
        cpu = Counter(delay.cpu for delay in delays).most_common(1)[0][0]
        share = int(waits.duration.sum()) / evidence.length
        found.append(
            _Waiter(subject, share, is_throttled, cpu, [rival for rival in rivals if 4 * rival.weight >= total])
        )
    return found


def _runqueues(evidence: Evidence) -> Measured:
    running, findings = {runner.name: runner for runner in evidence.runners}, []
    limited = {finding.subject for finding in _quotas(evidence).findings}
    for waiter, share, is_throttled, cpu, rivals in _waiters(evidence):
        if is_throttled or waiter.name in limited:
            continue
        waited = f"waited for a CPU for {percent(share)} of the time"
        culprit = running.get(rivals[0].name) if rivals else None
        victims = evidence.pids_of(waiter.threads)
        if culprit is None:
            text = f"{waiter.name} {waited}, and the recording shows no single cause"
            findings.append(Finding(CPU, text, 0.2 + share, victims=victims, preset="sched"))
            continue
        if culprit.name == waiter.name:
            text = f"a thread of {waiter.name} {waited}, behind its others"
        else:
            text = f"{waiter.name} {waited}, mostly on CPU {cpu} behind {culprit.name}"
        used = culprit.weight / evidence.length
        text, harm = f"{text}, which used {percent(used)} of a CPU", 1.5 + share / 2 + used / 10
        finding = evidence.finding(CPU, text, harm, culprit, evidence.code_of(culprit.threads))
        findings.append(finding._replace(victims=victims, preset="sched"))
    most = max(_waits(evidence), key=lambda entry: entry[1], default=None)
    return Measured(
        f"{evidence.trace.threads[most[0]].name} {percent(most[1], evidence.length)}" if most else "no waits", findings
    )


def _throttled_cgroups(evidence: Evidence) -> Iterator[tuple[str, float, str]]:
    """Yields each with its share of throttled periods, and its quota."""
    counters = evidence.counters()
    for path in counters.end.paths(r"(/sys/fs/cgroup(?:/cpu(?:,cpuacct)?)?(/.+))/cpu\.stat"):
        periods, throttled = (counters.growth_of(path[0], key) for key in ("nr_periods", "nr_throttled"))
        if throttled > 0 and periods > 0:
            quota = counters.end.column(f"{path[1]}/cpu.max", 0) or counters.end.column(
                f"{path[1]}/cpu.cfs_quota_us", 0
            )
            period = counters.end.column(f"{path[1]}/cpu.max", 1) or counters.end.column(
                f"{path[1]}/cpu.cfs_period_us", 0
            )
            yield path[2], throttled / periods, f" of {percent(quota, period)}" if quota and period else ""


@lru_cache(maxsize=1)  # The check of the runqueues asks too.
def _quotas(evidence: Evidence) -> Measured:
    counters, findings = evidence.trace.device.counters, []
    cgroups = list(_throttled_cgroups(evidence)) if evidence.has_counters() else []
    runs = by_thread(evidence.runs.thread, evidence.runs.duration)
    for cgroup, share, quota in cgroups:
        members = (
            entry
            for entry in runs
            if f"{counters.cgroup_of(evidence.trace.threads[entry[0]].pid, 'cpu')}/".startswith(f"{cgroup}/")
        )
        for subject in evidence.subjects.ranked(members)[
            : share >= _THROTTLED and counters.throttled_cgroups.get(cgroup, (0,))[0] >= evidence.length / 20
        ]:
            whose = "its CPU quota" if cgroup.endswith(f"/{subject.name}") else f"the CPU quota of {cgroup}"
            text = f"{subject.name} used up {whose}{quota} in {percent(share)} of the periods"
            findings.append(
                evidence.finding(CPU, text, 2 + share / 2, subject, evidence.code_of(subject.threads))._replace(
                    preset="cpu"
                )
            )
    for waiter in _waiters(evidence):
        if waiter.is_throttled and waiter.subject.name not in {finding.subject for finding in findings}:
            text = (
                f"{waiter.subject.name} was runnable for "
                f"{duration(waiter.share * evidence.length)} while CPU {waiter.cpu} passed it over"
            )
            code = evidence.code_of(waiter.subject.threads)
            finding = evidence.finding(CPU, text, 2 + waiter.share / 2, waiter.subject, code)
            findings.append(
                finding._replace(
                    text=f"{finding.text}, as under a quota; the cause is not in the recording", preset="sched"
                )
            )
    if not evidence.has_counters():
        return Measured("by the runqueues alone, without counters", findings)
    return Measured(f"{percent(max((share for _, share, _ in cgroups), default=0))} of the periods", findings)


USE = Check(CPU, "use", f"one uses {percent(_HOG)} of a CPU, or all {percent(_SATURATED)} of all", _use)
CHECKS = [
    USE,
    Check(CPU, "runqueues", f"a thread waits for {percent(_CROWDED)} of the time", _runqueues),
    Check(CPU, "quotas", f"throttled in {percent(_THROTTLED)} of the periods", _quotas),
]
