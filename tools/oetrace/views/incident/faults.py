"""What an incident is about: its first sentence, and the signature by which a fleet groups it."""

import hashlib
import re
from collections import Counter
from functools import partial

from oetrace.analysis.owners import service_in
from oetrace.base.wording import counted
from oetrace.codecs import incident_file as kinds
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.crashes import CRITICAL, FATAL
from oetrace.model.incidents import Incident
from oetrace.model.kernel_counters import KernelCounters, Reading
from oetrace.model.kernel_numbers import signal_name
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS
from oetrace.results.cells import size, thread_label
from oetrace.session import Part
from oetrace.views.crash.result import CrashGroup
from oetrace.views.crash.view import place_of, sentence_of
from oetrace.views.incident import resets
from oetrace.views.incident.result import Fault

_FAILURES = {
    "exit-code": "it exited with status {}",
    "signal": "it was ended by SIG{}",
    "core-dump": "it was ended by SIG{}",
    "timeout": "it did not start or stop in time",
    "watchdog": "it did not ping systemd's watchdog in time",
    "oom-kill": "a process of it was killed for want of memory",
    "start-limit-hit": "it was started too often",
    "protocol": "it did not report its start as its Type= asks",
    "resources": "systemd could not set it up",
}
_RESOURCES = {"cpu": "a CPU", "memory": "memory", "io": "I/O"}
# Places in /proc/PID/stat after the name. A script counts with the commands that it ran.
_TICKS, _MAJOR_FAULTS = (11, 12, 13, 14), (9, 10)
_DIGITS = 12


def fault_of_crash(name: str, crash: CrashGroup) -> Fault:
    """For a core or a log. It goes by the kind of incident that the black box would have made."""
    kind = {FATAL: kinds.RESET, CRITICAL: kinds.OOPS}.get(crash.severity, kinds.CRASH)
    kind = kinds.OOM if crash.kind == "oom" and crash.severity != FATAL else kind
    thread, place = crash.stacks[0].thread, place_of(crash) if crash.blamed else ""
    function = f" in {place.partition(' ')[0]}" if place else ""
    if crash.kind == "oom":
        title = f"The OOM killer ended {crash.subject}"
    elif crash.kind:
        title = f"{crash.kind}{function}"
    else:
        title = f"{thread.process} crashed with {crash.signal}{function}"
    return Fault(name, kind, sentence_of(crash), title, crash.signature, thread.process, pid=thread.pid)


def fault_of(part: Part, incident: Incident, crashes: list[CrashGroup]) -> Fault:
    """`crashes` are the incident's, with the gravest first."""
    facts, name, remark = incident.facts, part.whole.name, ""
    if crashes and (facts.kind != kinds.RESET or crashes[0].severity == FATAL):
        fault = fault_of_crash(name, crashes[0])
    else:
        if facts.kind == kinds.RESET:
            text, title, remark = resets.explain(part, incident)
        else:
            text, title = _without_a_stack(part, incident)
        # These two kinds have a signature only where a stack gives it, or one crash would be in two groups.
        is_known = facts.kind not in (kinds.CRASH, kinds.OOPS)
        signature = hashlib.sha256(title.encode(errors="replace")).hexdigest()[:_DIGITS] if is_known else None
        fault = Fault(name, facts.kind, text, title, signature)
    return fault._replace(
        kind=facts.kind,
        subject=facts.subject,
        service=facts.service,
        pid=facts.pid,
        id=facts.id,
        device=facts.device,
        release=facts.release,
        boot=facts.boot,
        time=facts.time,
        uptime=facts.at or part.whole.extent()[1],
        remark=remark,
    )


def _without_a_stack(part: Part, incident: Incident) -> tuple[str, str]:
    """Returns the sentence and the title."""
    facts = incident.facts
    subject, who = facts.subject, f"{facts.subject or 'A program'} ({facts.pid})"
    if facts.kind == kinds.CRASH:
        crashed = f"crashed with {signal_name(facts.signal)}"
        why = "it is not dumpable" if facts.result == "not-dumpable" else "the kernel gave the black box no core of it"
        return f"{who} {crashed}. Where is not known, since {why}.", f"{subject or 'A program'} {crashed}"
    if facts.kind == kinds.OOM:
        return f"The OOM killer ended {who}.", f"The OOM killer ended {subject}"
    if facts.kind == kinds.OOPS:
        return "The kernel oopsed, and the log does not have its report.", "The kernel oopsed"
    if facts.kind == kinds.SERVICE:
        how = _FAILURES.get(facts.result, "systemd did not say how").format(facts.status)
        return f"{subject} failed: {how}.", f"{subject} failed: {how}"
    if facts.kind == kinds.MARKER:
        return f"{_writer_of(part, facts)} wrote the marker '{subject}'.", f"The marker '{subject}'"
    if facts.kind == kinds.COMMAND:
        return f"The product asked for this incident: '{subject}'.", f"Asked for: '{re.sub(r'[0-9]+', 'N', subject)}'"
    if facts.kind == kinds.PRESSURE:
        return _pressure(facts, part.whole.device.counters)
    count = counted(sum(repeat.times for repeat in incident.repeats), "further fault")
    return f"The device counted {count} in a day, of which it kept no incident.", "Faults that were only counted"


def marker_event(part: Part, facts: IncidentFacts) -> int | None:
    """The row of the last that has the incident's text. As in the kernel's filter, ? and * stand for others."""
    trace, pattern = part.whole, re.escape(facts.subject).replace(r"\?", ".").replace(r"\*", ".*")
    markers = trace.matching(MARKER_EVENTS)
    written = zip(markers.rows.tolist(), *map(markers.texts, MARKER_FIELDS), strict=True)
    rows = [
        row for row, *texts in written if trace.events.time[row] <= facts.at and re.search(pattern, " ".join(texts))
    ]
    return rows[-1] if rows else None


def _writer_of(part: Part, facts: IncidentFacts) -> str:
    row = marker_event(part, facts)
    return "A program" if row is None else thread_label(part.whole.threads[part.whole.events.thread[row]])


def _pressure(facts: IncidentFacts, counters: KernelCounters) -> tuple[str, str]:
    resource = _RESOURCES.get(facts.subject, facts.subject)
    text, title = (
        f"Tasks waited for {resource} during {facts.percent} % of {facts.seconds} s",
        f"Pressure on {resource}",
    )
    amounts = Counter[str]()
    for pid in counters.end.pids & counters.start.pids - {1}:
        owner = service_in(counters.cgroup_of(pid) or "") or counters.name_of(pid)
        amounts[owner] += _use_of(counters, pid, facts.subject)
    for owner, amount in amounts.most_common(1):
        if amount > 0 and 2 * amount > amounts.total():
            deed = {"cpu": "used the most CPU time", "memory": "had the most major faults"}.get(facts.subject)
            return (
                f"{text}, in which {owner} {deed or f'read and wrote the most, {size(amount)}'}.",
                f"{title}: {owner}",
            )
    return f"{text}, and no single program accounts for most of its use.", title


def _use_of(counters: KernelCounters, pid: int, resource: str) -> int:
    if resource == "io":
        return counters.bytes_dirtied(pid) + counters.growth_of(f"/proc/{pid}/io", "read_bytes")
    places = _TICKS if resource == "cpu" else _MAJOR_FAULTS
    return sum(counters.growth(partial(Reading.column, path=f"/proc/{pid}/stat", place=place)) for place in places)
