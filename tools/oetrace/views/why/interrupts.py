"""Checks of interrupts, softirqs, and timers that wake threads."""

import re

import numpy as np

from oetrace.analysis.stack_names import functions_called
from oetrace.model.grouping import group
from oetrace.model.rows import INTERRUPT, State
from oetrace.model.sorting import NO_ROW, latest_until, value_at
from oetrace.model.table import mask
from oetrace.model.trace import INTERRUPTS, SOFT_INTERRUPT, Activity
from oetrace.results.cells import duration
from oetrace.views.why.evidence import Check, Evidence, Measured, by_thread, percent
from oetrace.views.why.result import Finding

_STORM_SHARE, _STORM_RATE, _RAISED_BY_ONE, _POLLING_RATE = 0.1, 5000, 0.8, 100
# These come with the tick and with scheduling, and say nothing of a device.
_HOUSEKEEPING = re.compile(r".*(timer|tick|twd|IPI).*|TIMER|HRTIMER|SCHED|RCU")
_IN_A_SOFTIRQ = functions_called("do_softirq", "handle_softirqs")


def _is_a_devices(activity: Activity) -> bool:
    return activity.kind in INTERRUPTS and not _HOUSEKEEPING.fullmatch(activity.name)


def _storms(evidence: Evidence) -> Measured:
    evidence.needs_events("softirq_exit|irq_handler_exit|irq_softirq_exit", "interrupts")
    trace, findings, figures = evidence.trace, [], []
    slices = trace.slices[mask(trace.activities, _is_a_devices)[trace.slices.activity]]
    for rows in group(slices.activity).members():
        own, (kind, name, _) = slices[rows], trace.activities[slices.activity[rows[0]]]
        share, rate = int(own.duration.sum()) / evidence.length, evidence.rate(len(own))
        name = f"{'softirq' if kind == SOFT_INTERRUPT else 'interrupt'} {name}"
        figures.append((share, f"{name}: {rate:,.0f} a second, {percent(share)}"))
        if share < _STORM_SHARE and rate < _STORM_RATE:
            continue
        cpu = int(np.bincount(own.cpu).argmax())
        text = (
            f"{name} ran {len(own):,} times in {duration(evidence.length)} "
            f"and took {duration(int(own.duration.sum()))}, mostly on CPU {cpu}"
        )
        finding = Finding("Interrupts", text, 1.2 + share / 2, preset="sched")
        # Over the loopback device, a sender raises and runs the softirq itself, and no interrupt comes before.
        interrupts = int(mask(trace.activities, lambda each: each.kind != SOFT_INTERRUPT)[slices.activity].sum())
        for sender in evidence.subjects.ranked(by_thread(own.thread), with_the_kernel=False)[:1]:
            if kind == SOFT_INTERRUPT and sender.weight >= _RAISED_BY_ONE * len(own) > 10 * interrupts:
                code = evidence.code_of(sender.threads, _IN_A_SOFTIRQ)
                finding = evidence.finding(
                    "Interrupts", f"{text}, raised by {sender.name}", finding.harm, sender, code
                )._replace(preset="cpu")
        findings.append(finding)
    return Measured(max(figures, default=(0, "none"))[1], findings)


def _polling(evidence: Evidence) -> Measured:
    evidence.needs_events("softirq_exit|irq_softirq_exit", "interrupts")
    trace, woken = evidence.trace, evidence.states(State.WOKEN)
    woken = woken[woken.waker == INTERRUPT]
    devices = trace.slices[mask(trace.activities, _is_a_devices)[trace.slices.activity]]
    devices = devices[np.lexsort((devices.time, devices.cpu))]
    around = latest_until(devices.cpu, devices.time, woken.cpu, woken.time)
    woken = woken[(around == NO_ROW) | (value_at(devices.time + devices.duration, around, 0) < woken.time)]
    ranked = evidence.subjects.ranked(by_thread(woken.thread[woken.sleep != State.IO_WAIT]), with_the_kernel=False)
    findings = [
        Finding(
            "Idle",
            f"timers woke {name} {evidence.rate(count):,.0f} times a second",
            0.3,
            name,
            evidence.pids_of(threads),
            preset="idle",
            topic="timers",
        )
        for name, count, threads in ranked[:2]
        if evidence.rate(count) >= _POLLING_RATE
    ]
    return Measured(
        "".join(f"{name} {evidence.rate(count):,.0f} a second" for name, count, _ in ranked[:1]) or "none", findings
    )


POLLING = Check("Idle", "timers", f"they wake one service {_POLLING_RATE} times a second", _polling)
CHECKS = [
    Check(
        "Interrupts",
        "storms",
        f"one takes {percent(_STORM_SHARE)} of a CPU, or fires {_STORM_RATE:,} times a second",
        _storms,
    ),
    POLLING,
]
