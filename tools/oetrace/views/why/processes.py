"""Checks of processes: forks, crashes, crash loops, failed services, and threads that are stuck."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from oetrace.analysis.exits import Exit, exits_in, is_a_test
from oetrace.analysis.locks import DISK
from oetrace.analysis.owners import Owners, is_kernel_thread
from oetrace.model import kernel_numbers
from oetrace.model.grouping import distinct
from oetrace.model.rows import State
from oetrace.model.table import mask
from oetrace.model.trace import Thread
from oetrace.results.cells import duration
from oetrace.views.why.evidence import Check, Evidence, Measured, NoEvidenceError, by_thread
from oetrace.views.why.result import Finding

PROCESSES, STUCK = "Processes", "Stuck"
_FORK_RATE, _RESTARTS, _STUCK_NANOSECONDS = 20, 3, 2 * 10**9
_TERMINAL = 4  # In /proc/PID/stat, after the name.
_GLIBCS_WAIT = "0x2"  # musl's conditions wait on this value too.


def _forks(evidence: Evidence) -> Measured:
    evidence.needs_events("sched_process_fork", "forks")
    forks = evidence.trace.events[evidence.trace.matching("sched_process_fork").rows]
    ranked, findings = evidence.subjects.ranked(by_thread(forks.thread)), []
    for subject in (subject for subject in ranked[:2] if evidence.rate(subject.weight) >= _FORK_RATE):
        code = evidence.names.heaviest(Counter(forks.stack[np.isin(forks.thread, subject.threads)].tolist()).items())
        text = f"{subject.name} started {evidence.rate(subject.weight):,.0f} processes or threads a second"
        findings.append(evidence.finding(PROCESSES, text, 1.1, subject, code)._replace(preset="cpu"))
    return Measured(
        "".join(f"{name} {evidence.rate(count):,.0f} a second" for name, count, _ in ranked[:1]) or "none", findings
    )


def _crashes(evidence: Evidence) -> Measured:
    evidence.needs_events("sched_process_exit", "exits")
    trace, owners, findings = evidence.trace, Owners(evidence.part.whole), []
    by_command: dict[tuple[str, int, str | None], list[Exit]] = defaultdict(list)
    for pid, end in exits_in(trace).items():
        if not trace.threads[end.thread].is_recorders and not is_kernel_thread(trace, trace.threads[end.thread]):
            by_command[
                trace.threads[end.thread].process, trace.device.parents.get(pid, 0), owners.service_of(pid)
            ].append(end)
    most = 0
    for (command, parent, service), ends in by_command.items():
        crashes, pids = [end for end in ends if end.is_crash], [trace.threads[end.thread].pid for end in ends]
        # Without statuses, only init's children count: it starts a daemon again because that has ended.
        failed = crashes or [
            end for end in ends if end.status or (end.status is None and not end.signal and parent == 1)
        ]
        is_loop = len(failed) >= _RESTARTS and len(failed) >= len(ends) - 1 and not is_a_test(command)
        if not (crashes or is_loop) or (command.startswith("(sd-") and not crashes):  # systemd's own helpers.
            continue
        most, last = max(most, len(failed)), failed[-1]
        failed = [end for end in failed if end.words == last.words]
        name = f"{command} of {service}" if service else command
        when = f"{len(failed)} times in {duration(evidence.length)}" if len(failed) > 1 else evidence.when(last.time)
        code = evidence.names.heaviest((end.stack, 1) for end in crashes)
        preset, topic = ("", "") if crashes else ("errors", command)
        text = f"{name} {last.words}, {when}{code.clause}"
        findings.append(
            Finding(
                PROCESSES,
                text,
                8 if crashes else 7,
                service or command,
                (),
                tuple(pids),
                code.place,
                code.frames,
                preset,
                topic,
            )
        )
    return Measured(str(most), findings)


def _services(evidence: Evidence) -> Measured:
    services = evidence.trace.device.services
    if not services:
        raise NoEvidenceError("no list of systemd's services")
    failed = [service.name for service in services if service.has_failed]
    advice = "'oetrace record errors -- systemctl restart {0}' shows why"
    return Measured(
        str(len(failed)),
        [Finding(PROCESSES, f"{name} has failed: {advice.format(name)}", 0.6, name) for name in failed[:2]],
    )


def _asleep_throughout(evidence: Evidence) -> Iterator[tuple[int, int, str]]:
    """Yields the PID, the TID and what it does, of each that did the same at both ends and never ran in between."""
    trace, counters = evidence.trace, evidence.counters()
    ran = {trace.threads[index].tid for index in distinct(evidence.runs.thread)}
    for path in counters.end.paths(r"(/proc/(\d{1,9})/task/(\d{1,9}))/(stat|syscall)"):
        pid, tid, words = int(path[2]), int(path[3]), counters.end.text(path[0]).rpartition(") ")[2].split()
        if tid in ran or path[0] not in counters.start.files or pid not in evidence.processes or len(words) < 4:
            continue
        if path[4] == "syscall":
            if _waits_for_a_mutex(evidence, pid, words):
                yield pid, tid, "waited for a lock"
        elif words[0] == "D" and not is_kernel_thread(trace, Thread(pid, tid, counters.name_of(pid), "")):
            place = counters.end.text(f"{path[1]}/wchan").strip("0")
            yield pid, tid, "been in uninterruptible sleep" + (f", in the kernel's {place}," if place else "")
        elif words[0] in "Tt" and not counters.end.column(path[0], _TERMINAL):  # A shell's job was stopped on purpose.
            yield pid, tid, "been stopped"
    waiting = [
        {row[5] for row in reading.rows("/proc/locks") if row[1:2] == ["->"] and len(row) > 5}
        for reading in (counters.start, counters.end)
    ]
    for pid in (int(word) for word in sorted(waiting[0] & waiting[1]) if word.isdecimal()):
        if pid not in ran:
            yield pid, pid, "waited for a lock on a file"


def _waits_for_a_mutex(evidence: Evidence, pid: int, words: list[str]) -> bool:
    trace = evidence.trace
    names = {
        kernel_numbers.system_calls(trace.device.machine, is_compat).get(
            int(words[0]) if words[0].isdecimal() else -1, ""
        )
        for is_compat in (False, True)
    }
    has_glibc = any(
        trace.mappings[loaded.mapping].name.startswith(("libc.so.6", "libc-2.")) for loaded in trace.loaded.get(pid, ())
    )
    return any(name.startswith("futex") for name in names) and (has_glibc or words[3] != _GLIBCS_WAIT)


def _stuck(evidence: Evidence) -> Measured:
    trace, waits, findings = evidence.trace, evidence.states(State.IO_WAIT), []
    waits = waits[
        ~mask(trace.threads, lambda thread: thread.is_recorders or is_kernel_thread(trace, thread))[waits.thread]
    ]
    longest = int(waits.duration.max(initial=0))
    for pid, tid, what in (
        _asleep_throughout(evidence)
        if evidence.has_counters("recorder") and evidence.length >= _STUCK_NANOSECONDS
        else ()
    ):
        name, longest = evidence.subjects.name_of_process(pid), evidence.length
        text = f"{name if pid == tid else f'a thread of {name}'} has {what} for all {duration(evidence.length)}"
        findings.append(Finding(STUCK, text, 6, name, (pid,), preset="stacks", topic=str(tid)))
    for index in distinct(waits.thread[waits.duration >= _STUCK_NANOSECONDS]):
        name, own = evidence.subjects.name(index), waits.duration[waits.thread == index]
        text = f"{name} was in uninterruptible sleep for up to {duration(int(own.max()))} at a time"
        findings.append(Finding(STUCK, text, 1.4, name, evidence.pids_of([index]), preset="wall", topic=DISK))
    return Measured(duration(longest), findings)


CHECKS = [
    Check(PROCESSES, "forks", f"{_FORK_RATE} a second by one", _forks),
    Check(PROCESSES, "crashes", f"1 crash, or {_RESTARTS} failures of one command in a row", _crashes),
    Check(PROCESSES, "failed services", "1", _services),
    Check(
        STUCK,
        "threads",
        f"{duration(_STUCK_NANOSECONDS)} in uninterruptible sleep; throughout stopped, or at a lock",
        _stuck,
    ),
]
