"""What an incident is about: its first sentence, and the signature by which a fleet groups it."""

import re

from oetrace.base.wording import counted
from oetrace.codecs import incident_file as kinds
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.crashes import CRITICAL, FATAL
from oetrace.model.incidents import Incident
from oetrace.model.kernel_numbers import signal_name
from oetrace.model.markers import MARKER_EVENTS
from oetrace.results.cells import size, thread_label
from oetrace.session import Part
from oetrace.views.crash.result import CrashGroup
from oetrace.views.crash.signatures import signature_from
from oetrace.views.crash.view import place_of, sentence_of
from oetrace.views.incident import pressures, resets
from oetrace.views.incident.moments import event_of, moment_of, written_texts
from oetrace.views.incident.result import Fault

_FAILURES = {
    "timeout": "it ran into a time limit, for its start, its stop or its whole run",
    "watchdog": "it did not ping systemd's watchdog in time",
    "oom-kill": "a process of it was killed for want of memory",
    "start-limit-hit": "it was started too often",
    "protocol": "it did not report its start as its Type= asks",
    "resources": "systemd could not set it up",
    "exit-code": "one of its other commands failed, such as an ExecStartPre=",
    "signal": "a signal ended one of its other commands, such as an ExecStartPre=",
    "core-dump": "one of its other commands crashed, such as an ExecStartPre=",
    "success": "systemd had restarted it before it told how",
}
# With these, systemd's own child exits before it has run the program.
_SYSTEMDS_STATUSES = {
    "200": "enter its WorkingDirectory=",
    "203": "execute its program",
    "209": "open its StandardOutput=",
    "216": "take its Group=",
    "217": "take its User=",
    "226": "set up its namespace",
}
_TASK = re.compile(r"(?m)\] \[ *(\d{1,9})\](?: +\d+){3} +(\d{1,15})(?: +-?\d+){3,} (.+)$")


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
        fault = _in_the_incident(fault_of_crash(name, crashes[0]), crashes[0], incident)
    else:
        if facts.kind == kinds.RESET:
            text, title, remark = resets.explain(part, incident)
        else:
            text, title = _without_a_stack(part, incident)
        # These two kinds have a signature only where a stack gives it, or one crash would be in two groups.
        is_known = facts.kind not in (kinds.CRASH, kinds.OOPS)
        signature = signature_from([title]) if is_known else None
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
        uptime=moment_of(part.whole, facts),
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
        how = _failure(facts)
        return f"{subject} failed: {how}.", f"{subject} failed: {how}"
    if facts.kind == kinds.MARKER:
        return _marker(part, facts), f"The marker '{subject}'"
    if facts.kind == kinds.COMMAND:
        return f"The product asked for this incident: '{subject}'.", f"Asked for: '{re.sub(r'[0-9]+', 'N', subject)}'"
    if facts.kind == kinds.PRESSURE:
        return pressures.explain(facts, part.whole.device.counters)
    count = counted(sum(repeat.times for repeat in incident.repeats), "further fault")
    return f"The device counted {count} in a day, of which it kept no incident.", "Faults that were only counted"


def _failure(facts: IncidentFacts) -> str:
    if facts.status and facts.result == "exit-code":
        meaning = _SYSTEMDS_STATUSES.get(facts.status)
        return f"it exited with status {facts.status}" + (f", as when systemd cannot {meaning}" if meaning else "")
    if facts.status and facts.result in ("signal", "core-dump"):
        return f"it was ended by SIG{facts.status}"
    return _FAILURES.get(facts.result, "systemd did not say how")


def _marker(part: Part, facts: IncidentFacts) -> str:
    row = event_of(part.whole, facts)
    if row is None:
        return f"A program wrote the marker '{facts.subject}'."
    markers = part.whole.matching(MARKER_EVENTS)
    text = written_texts(markers)[markers.rows.tolist().index(row)]
    return f"{thread_label(part.whole.threads[part.whole.events.thread[row]])} wrote the marker '{text}'."


def _in_the_incident(fault: Fault, crash: CrashGroup, incident: Incident) -> Fault:
    """Adds what only the incident knows."""
    facts, text = incident.facts, fault.text
    if facts.kind == kinds.RESET and text.startswith("In "):
        text = f"The kernel went down in {text.removeprefix('In ')}"
    if facts.service and (crash.signal, crash.cause) == ("SIGABRT", "process 1 sent that"):
        where = f"{thread_label(crash.stacks[0].thread)} of {facts.service} in {place_of(crash)}"
        text = f"systemd aborted {where}, as it does when a service misses its WatchdogSec=."
    if facts.kind == kinds.OOM:
        first, stop, rest = text.partition(". ")
        text = f"{first.rstrip('.')}{_largest_beside_the_victim(incident)}{stop or '.'}{rest}"
    return fault._replace(text=text)


def _largest_beside_the_victim(incident: Incident) -> str:
    """By the table of tasks in this kill's report. The kernel may have chosen another for its oom_score_adj."""
    facts = incident.facts
    report = incident.last_messages.partition(f"Killed process {facts.pid} ")[0].rpartition("Killed process ")[2]
    pages = {(int(pid), name): int(rss) for pid, rss, name in _TASK.findall(report)}
    own = next((count for (pid, _), count in pages.items() if pid == facts.pid), None)
    if own is None or max(pages.values()) < 1.5 * own:
        return ""
    pid, name = max(pages, key=pages.__getitem__)
    return f", though {name} ({pid}) held more, {size(pages[pid, name] * facts.page_size)}"
