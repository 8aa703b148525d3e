"""Checks of memory: the OOM killer, reclaim and cgroups' limits, what is left, and growth."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from oetrace.analysis.oom import limits_hit, limits_of, oom_kills
from oetrace.analysis.stack_names import functions_called
from oetrace.analysis.subjects import Subject
from oetrace.base.wording import counted
from oetrace.model.kernel_counters import KernelCounters, Reading
from oetrace.model.sorting import stable_order
from oetrace.results.cells import duration, size
from oetrace.views.why.evidence import Check, Evidence, Measured, by_thread, percent
from oetrace.views.why.result import Finding

MEMORY = "Memory"
_STALLED, _REFAULT_RATE, _LOW = 0.05, 250, 0.05
_GROWTH_RATE, _DESCRIPTOR_RATE, _LEAST_DESCRIPTORS = 100 << 10, 1, 10
_RECLAIMING = functions_called(r"try_to_free_\w*pages", "handle_mm_fault")
_REFAULTS = ("workingset_refault", "workingset_refault_file", "workingset_refault_anon")
_MAJOR_FAULTS = 9  # In /proc/PID/stat, after the name.


def _kills(evidence: Evidence) -> Measured:
    kills = oom_kills(evidence.part)
    if not evidence.trace.has_recorded("mark_victim"):
        count = evidence.counters("/proc/vmstat").growth_of("/proc/vmstat", "oom_kill")
        text = f"the OOM killer struck {counted(count, 'time')}; its victim is not in the recording"
        return Measured(str(count), [Finding(MEMORY, text, 10, preset="memory")] * (count > 0))
    findings = []
    # A victim that was started before the recording may have no known service, where its successor has.
    for kill in sorted(kills, key=lambda kill: kill.service is None)[:1]:
        subject = evidence.subjects.name_of_process(kill.pid)
        text = f"the OOM killer ended {kill.victim} {evidence.when(evidence.part.origin + kill.at)}"
        text += f" and {len(kills) - 1} more" if kills[1:] else ""
        text += _limit_at_a_kill(evidence.counters(), subject) if evidence.has_counters() else ""
        findings.append(Finding(MEMORY, text, 10, subject, victims=(kill.pid,), preset="memory", topic="oom"))
    return Measured(str(len(kills)), findings)


def _limit_at_a_kill(counters: KernelCounters, service: str) -> str:
    for cgroup, limit in limits_hit(counters, "oom"):
        return f", at the limit of {size(limit)} of {cgroup}"
    for _, limit in limits_of(counters, service):
        return f", where the service has a limit of {size(limit)}"
    return ""


def _stalls(evidence: Evidence) -> Iterator[tuple[Subject, str, int, list[int]]]:
    """Yields who reclaimed for how long, why, how many pages, and at which stacks."""
    trace = evidence.trace
    for kind in ("memcg", "direct"):
        found = trace.matching(f"mm_vmscan_{kind}_reclaim_(begin|end)")
        order = stable_order(trace.thread_ids()[trace.events.thread[found.rows]])
        events, pages = trace.events[found.rows[order]], found.numbers("nr_reclaimed")[order]
        ends = 1 + np.flatnonzero((pages[1:] >= 0) & (pages[:-1] < 0) & (events.thread[1:] == events.thread[:-1]))
        ends = ends[trace.threads_known_until(events.thread[ends], events.time[ends - 1]) >= events.time[ends]]
        for subject in evidence.subjects.ranked(
            by_thread(events.thread[ends], events.time[ends] - events.time[ends - 1])
        )[:2]:
            own = ends[np.isin(events.thread[ends], subject.threads)]
            if kind == "memcg":
                why = f"at {_limit_of(evidence, subject)}"
            elif np.median(found.numbers("order")[order][own - 1]) > 0:
                why = "to get contiguous pages"
            else:
                why = "since too little was free for its allocations"
            yield subject, why, int(pages[own].sum()), events.stack[own - 1].tolist()


def _limit_of(evidence: Evidence, subject: Subject) -> str:
    counters = evidence.trace.device.counters
    own = counters.cgroup_of(evidence.trace.threads[subject.threads[0]].pid, "memory")
    limits = (limit for cgroup, limit in limits_hit(counters, "max", "high") if f"{own}/".startswith(f"{cgroup}/"))
    return "its cgroup's memory limit" + "".join(f" of {size(limit)}" for limit in sorted(limits)[:1])


def _reclaim(evidence: Evidence) -> Measured:
    evidence.needs_events("mm_vmscan_(direct|memcg)_reclaim_end", "reclaim")
    findings, most = [], 0.0
    for subject, why, pages, stacks in _stalls(evidence):
        share = subject.weight / evidence.length
        most = max(most, share)
        if share >= _STALLED:
            amount = size(pages * evidence.trace.device.counters.end.page_bytes)
            text = (
                f"{subject.name} spent {duration(subject.weight)} of "
                f"{duration(evidence.length)} reclaiming {amount} {why}"
            )
            code = (
                evidence.names.heaviest(Counter(stacks).items())
                if any(stacks)
                else evidence.code_of(subject.threads, _RECLAIMING)
            )
            findings.append(evidence.finding(MEMORY, text, 3.1 + share / 2, subject, code))
    return Measured(percent(most), findings)


def _refaults(evidence: Evidence) -> Measured:
    """On slow storage, thrashing is mostly waiting for the pages that were just given up."""
    counters = evidence.counters("/proc/vmstat")
    rate = 1e9 * sum(counters.growth_of("/proc/vmstat", key) for key in _REFAULTS) / counters.duration
    findings = []
    if rate >= _REFAULT_RATE:
        faults = {
            pid: counters.growth(partial(Reading.column, path=f"/proc/{pid}/stat", place=_MAJOR_FAULTS))
            for pid in evidence.processes
        }
        mains = ((index, faults.get(thread.pid, 0)) for index, thread in enumerate(evidence.trace.threads))
        text = f"{size(rate * counters.end.page_bytes)} a second were read again after being reclaimed"
        findings = [Finding(MEMORY, text, 3, preset="wall")]
        for subject in evidence.subjects.ranked(entry for entry in mains if entry[1] > 0)[:1]:
            is_limited = (limit := _limit_of(evidence, subject)).endswith("B")
            text += f", and {subject.name} had the most major faults" + (f", at {limit}" if is_limited else "")
            findings = [evidence.finding(MEMORY, text, 3, subject, evidence.code_of(subject.threads, _RECLAIMING))]
    return Measured(f"{rate:,.0f} pages a second", findings)


def _available(evidence: Evidence) -> Measured:
    counters = evidence.counters("/proc/meminfo")
    available, total = counters.end.meminfo("MemAvailable") or 0, counters.end.meminfo("MemTotal") or 1
    figure, findings = f"{size(available)} of {size(total)}", []
    if available < _LOW * total:
        held: Counter[str] = Counter(
            {"tmpfs": counters.end.meminfo("Shmem") or 0, "the kernel's slab": counters.end.meminfo("SUnreclaim") or 0}
        )
        for pid in evidence.processes:
            held[evidence.subjects.name_of_process(pid)] += counters.end.anonymous_bytes(pid) or 0
        name, amount = held.most_common(1)[0]
        findings = [
            Finding(
                MEMORY,
                f"only {figure} are available, and {name} holds the most, {size(amount)}",
                2.9,
                name,
                preset="memory",
            )
        ]
    return Measured(figure, findings)


def _steady(evidence: Evidence, growth: dict[int, int]) -> list[tuple[str, int, tuple[int, ...]]]:
    """Takes it by PID. Returns each subject with its growth and its PIDs, the largest first."""
    pids: dict[str, list[int]] = {}
    for pid in (pid for pid, amount in growth.items() if amount):
        pids.setdefault(evidence.subjects.name_of_process(pid), []).append(pid)
    return sorted(
        ((name, sum(map(growth.__getitem__, own)), tuple(own)) for name, own in pids.items()),
        key=lambda entry: -entry[1],
    )


def _growth(evidence: Evidence) -> Measured:
    counters = evidence.counters("/proc/meminfo", halfway=True)
    least, during = _GROWTH_RATE * counters.duration / 1e9, f"in {duration(counters.duration)}"
    anonymous = _steady(
        evidence, {pid: counters.steady_growth(partial(Reading.anonymous_bytes, pid=pid)) for pid in evidence.processes}
    )
    tmpfs = counters.steady_growth(lambda reading: reading.meminfo("Shmem")) - evidence.recorders_growth(in_memory=True)
    slab = (
        0 if _descriptors(evidence).findings else counters.steady_growth(lambda reading: reading.meminfo("SUnreclaim"))
    )
    grown = [(name, amount, pids, "anonymous") for name, amount, pids in anonymous[:2]] + [
        ("", tmpfs, (), "tmpfs"),
        ("", slab, (), "slab"),
    ]
    findings = [
        Finding(
            MEMORY,
            f"{name or kind} grew steadily, by {size(amount)} {during}",
            0.9 - 0.1 * least / amount,
            name,
            pids,
            preset="memory",
            topic=kind,
        )
        for name, amount, pids, kind in grown
        if amount >= least
    ]
    most = max(0, *(amount for _, amount, _, _ in grown))
    step = max(map(counters.memory_growth, evidence.processes), default=0)
    return Measured(
        f"{size(most)} {during}" + (f"; {size(step)} in one step" if step > max(most, least) else ""), findings
    )


def _descriptors(evidence: Evidence) -> Measured:
    counters = evidence.counters("recorder", halfway=True)
    least, during = (
        max(_LEAST_DESCRIPTORS, _DESCRIPTOR_RATE * counters.duration / 1e9),
        f"in {duration(counters.duration)}",
    )
    grown = _steady(
        evidence,
        {
            pid: counters.steady_growth(partial(Reading.column, path=f"/proc/{pid}/fd", place=0))
            for pid in evidence.processes
        },
    )
    findings = [
        Finding(
            MEMORY,
            f"{name} steadily gained {count} descriptors {during}",
            0.85,
            name,
            pids,
            preset="memory",
            topic="descriptors",
        )
        for name, count, pids in grown[:2]
        if count >= least
    ]
    return Measured(f"{grown[0][1] if grown else 0} {during}", findings)


CHECKS = [
    Check(MEMORY, "OOM kills", "1", _kills),
    Check(MEMORY, "reclaim", f"one stalls for {percent(_STALLED)} of the time", _reclaim),
    Check(MEMORY, "refaults", f"{_REFAULT_RATE} pages a second", _refaults),
    Check(MEMORY, "available", f"under {percent(_LOW)}", _available),
    Check(MEMORY, "growth", f"{size(_GROWTH_RATE)} a second, in both halves", _growth),
    Check(MEMORY, "descriptors", f"{_DESCRIPTOR_RATE} more each second, in both halves", _descriptors),
]
