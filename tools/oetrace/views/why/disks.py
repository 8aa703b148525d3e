"""Checks of storage: how busy each disk is, its errors, the room left, and how much is written."""

import re
from collections import Counter

import numpy as np

from oetrace.analysis.locks import DISK
from oetrace.base.wording import counted
from oetrace.model.grouping import numbered
from oetrace.model.kernel_counters import Reading
from oetrace.model.kernel_numbers import error_name
from oetrace.model.rows import Slices, State
from oetrace.model.trace import BLOCK_REQUEST
from oetrace.results.cells import duration, size
from oetrace.views.why.evidence import Check, Evidence, Measured, by_thread, percent
from oetrace.views.why.result import Finding

STORAGE = "Disk"
_BUSY, _FULL, _DAILY_BYTES = 0.5, 0.99, 5 << 30
_DAY_NANOSECONDS, _SECTOR_BYTES, _SECTORS_WRITTEN = 86_400 * 10**9, 512, 8
_WHOLE_DISK = re.compile(r"(sd|vd|hd|xvd)[a-z]+|mmcblk\d+|nvme\d+n\d+|mtdblock\d+")
_NOT_SUPPORTED = 95  # As for a discard, which is no fault.


def _busy_time(requests: Slices) -> int:
    requests = requests.sorted(requests.time)
    ends = np.maximum.accumulate(requests.time + requests.duration)
    return int((ends - np.maximum(requests.time, np.insert(ends[:-1], 0, 0))).sum())


def _use(evidence: Evidence) -> Measured:
    evidence.needs_events("block_rq_complete", "disks")
    trace, findings, figures = evidence.trace, [], []
    requests, waits = trace.slices_of(BLOCK_REQUEST), evidence.states(State.IO_WAIT)
    waiters = evidence.subjects.ranked(by_thread(waits.thread, waits.duration), with_the_kernel=False)
    disks = numbered(track.name for track in trace.tracks)[requests.track]
    for number in np.unique(disks).tolist():
        own = requests[disks == number]
        name, share = trace.tracks[own.track[0]].name, _busy_time(own) / evidence.length
        figures.append((share, f"{name} {percent(share)}"))
        if share < _BUSY:
            continue
        text = (
            f"{name} was busy for {percent(share)} of the time, "
            f"with a median latency of {duration(float(np.median(own.duration)))}"
        )
        finding = Finding(STORAGE, text, 1.5 + share / 2, preset="io")
        issuers = evidence.subjects.ranked(by_thread(own.thread), with_the_kernel=False)
        for name, time, threads in [waiter for waiter in waiters[:1] if waiter.weight >= evidence.length / 10]:
            others = [issuer for issuer in issuers[:1] if issuer.name != name and 2 * issuer.weight > len(own)]
            text += "".join(f"; {issuer.name} sent most requests" for issuer in others)
            victims = evidence.pids_of(
                thread for waiter in waiters if waiter.weight >= evidence.length / 10 for thread in waiter.threads
            )
            text += f"; {name} waited longest, {duration(time)}"
            finding = Finding(
                STORAGE, text, finding.harm, name, evidence.pids_of(threads), victims, preset="wall", topic=DISK
            )
        findings.append(finding)
    return Measured(max(figures, default=(0, "no requests"))[1], findings)


def _errors(evidence: Evidence) -> Measured:
    evidence.needs_events("block_rq_complete", "disks")
    found = evidence.trace.matching("block_rq_complete")
    errors, disks = -found.numbers("error", 0), found.mapped("dev", evidence.trace.device.disk_name, "", object)
    has_failed = (errors > 0) & (errors != _NOT_SUPPORTED) & (found.numbers("nr_sector") > 0)
    failed = Counter(zip(disks[has_failed].tolist(), errors[has_failed].tolist(), strict=True))
    findings = [
        Finding(STORAGE, f"{counted(count, 'request')} to {disk} failed with {error_name(error)}", 6.5, preset="io")
        for (disk, error), count in failed.most_common(1)
    ]
    return Measured(str(failed.total()), findings)


def _room(evidence: Evidence) -> Measured:
    rows = [
        row
        for row in evidence.counters("df").end.rows("df")
        if len(row) > 5 and row[2].isdecimal() and row[3].isdecimal()
    ]
    used = sorted(
        ((int(row[2]) / (int(row[2]) + int(row[3]) or 1), 1024 * int(row[3]), " ".join(row[5:])) for row in rows),
        reverse=True,
    )
    findings = [
        Finding(STORAGE, f"{place} is full, with {size(left)} left", 5.5, preset="writes")
        for share, left, place in used[:1]
        if share >= _FULL
    ]
    return Measured("".join(f"{place} {percent(share)} full" for share, _, place in used[:1]) or "none", findings)


def _outflow(reading: Reading) -> int:
    """What has been written, and what is on its way. That evens out the rounds of write-back."""
    on_disks = sum(
        _SECTOR_BYTES * row[_SECTORS_WRITTEN] for name, row in reading.disks().items() if _WHOLE_DISK.fullmatch(name)
    )
    on_raw_flash = reading.page_bytes * (reading.entry("/proc/vmstat", "nr_written") or 0)
    return (on_disks or on_raw_flash) + (reading.meminfo("Dirty") or 0)


def _wear(evidence: Evidence) -> Measured:
    counters = evidence.counters("/proc/meminfo", halfway=True)
    daily = (
        max(0, counters.steady_growth(_outflow) - evidence.recorders_growth(in_memory=False))
        * _DAY_NANOSECONDS
        // counters.duration
    )
    findings = [
        Finding(STORAGE, f"storage gets {size(daily)} of writes a day at this rate", 0.5, preset="writes", topic="file")
    ]
    return Measured(f"{size(daily)} a day", findings * (daily >= _DAILY_BYTES))


CHECKS = [
    Check(STORAGE, "use", f"busy for {percent(_BUSY)} of the time", _use),
    Check(STORAGE, "errors", "1", _errors),
    Check(STORAGE, "room", f"{percent(_FULL)} full", _room),
    Check(STORAGE, "wear", f"{size(_DAILY_BYTES)} a day, in both halves", _wear),
]
