"""Checks of the CPUs' frequency, and of thermal throttling."""

import re
from collections.abc import Iterator

import numpy as np

from oetrace.analysis.timeline import overlaps
from oetrace.model.grouping import group
from oetrace.model.rows import Slices
from oetrace.model.table import mask
from oetrace.model.trace import CPU_FREQUENCY
from oetrace.views.why.evidence import Check, Evidence, Measured, NoEvidenceError, percent
from oetrace.views.why.result import Finding

_SLOW, _BUSY = 0.7, 0.5
_THROTTLES = re.compile(r"(thermal-)?cpufreq.*|cpu\d*|Processor|intel_powerclamp|idle.*")  # A fan slows nothing.
_POLICY = r"(/sys/devices/system/cpu/cpufreq/policy\d+)/cpuinfo_max_freq"


def _speeds(evidence: Evidence) -> Iterator[tuple[int, float, float, float]]:
    """Yields each CPU with its busy share, its mean frequency while busy, and its highest, in kHz."""
    trace, known = evidence.trace, dict[int, tuple[int, int]]()
    start = trace.device.counters.start
    for policy in start.paths(_POLICY) if evidence.has_counters() else ():
        highest, current = start.column(policy[0], 0), start.column(f"{policy[1]}/scaling_cur_freq", 0)
        if highest and current:
            known |= {
                int(cpu): (current, highest)
                for cpu in start.text(f"{policy[1]}/affected_cpus").split()
                if cpu.isdecimal()
            }
    changes = trace.counters[mask(trace.tracks, lambda track: track.name == CPU_FREQUENCY)[trace.counters.track]]
    by_cpu = {trace.tracks[changes.track[rows[0]]].cpu or 0: changes[rows] for rows in group(changes.track).members()}
    runs = evidence.runs[
        mask(trace.threads, lambda thread: thread.tid > 0 and not thread.is_recorders)[evidence.runs.thread]
    ]
    for cpu in sorted(known.keys() | by_cpu.keys()):
        own, (first, highest) = by_cpu.get(cpu, changes[:0]), known.get(cpu, (0, 0))
        times, values = np.insert(own.time, 0, evidence.start), np.insert(own.value, 0, first)
        periods = Slices.of(time=times, duration=np.diff(times, append=evidence.end))[values > 0]
        its_runs = runs[runs.cpu == cpu]
        its_runs = its_runs.sorted(its_runs.time)
        busy = overlaps(periods, Slices.of(time=its_runs.time, duration=its_runs.duration))
        mean = float(np.average(values[values > 0], weights=busy)) if busy.any() else 0
        yield cpu, int(busy.sum()) / evidence.length, mean, max(highest, float(values.max()))


def _frequency(evidence: Evidence) -> Measured:
    if not (speeds := list(_speeds(evidence))):
        raise NoEvidenceError("no frequencies")
    busy = sorted((mean / highest, cpu, share, mean, highest) for cpu, share, mean, highest in speeds if share >= _BUSY)
    findings = [
        Finding(
            "Frequency",
            f"CPU {cpu} was busy for {percent(share)} of the time, "
            f"at {mean / 1000:,.0f} of its {highest / 1000:,.0f} MHz",
            2,
        )
        for ratio, cpu, share, mean, highest in busy[:1]
        if ratio < _SLOW
    ]
    return Measured(
        "".join(f"CPU {cpu} at {percent(ratio)}" for ratio, cpu, *_ in busy[:1]) or "no CPU was that busy", findings
    )


def _throttling(evidence: Evidence) -> Measured:
    trace, levels = evidence.trace, dict[str, int]()
    updates = trace.matching("cdev_update")
    seen = list(zip(updates.texts("type"), updates.numbers("target").tolist(), strict=True))
    for reading in (trace.device.counters.start, trace.device.counters.end) if evidence.has_counters() else ():
        for device in reading.paths(r"(/sys/class/thermal/cooling_device\d+)/type"):
            seen.append((reading.text(device[0]), reading.column(f"{device[1]}/cur_state", 0) or 0))
    for name, level in seen:
        if _THROTTLES.fullmatch(name):
            levels[name] = max(level, levels.get(name, 0))
    if not levels:
        raise NoEvidenceError("no cooling device for a CPU")
    name, level = max(levels.items(), key=lambda entry: entry[1])
    zones = "".join(
        f", for the heat of {zone}" for zone in trace.matching("thermal_zone_trip").texts("thermal_zone")[-1:]
    )
    users = "".join(
        f"; {runner.name} ran most, {percent(runner.weight, evidence.length)} of a CPU"
        for runner in evidence.runners[:1]
    )
    return Measured(
        f"level {level}",
        [Finding("Heat", f"the kernel throttled {name} to level {level}{zones}{users}", 2.6)] * (level > 0),
    )


CHECKS = [
    Check(
        "Frequency",
        "busy CPUs",
        f"one that is {percent(_BUSY)} busy runs at under {percent(_SLOW)} of its highest",
        _frequency,
    ),
    Check("Heat", "throttling", "level 1", _throttling),
]
