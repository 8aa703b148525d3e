"""What an incident is about: its first sentence, and the signature by which a fleet groups it."""

import re

from oetrace.base.wording import counted
from oetrace.codecs import incident_file as kinds
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.crashes import CRITICAL, FATAL
from oetrace.model.incidents import Incident
from oetrace.model.kernel_numbers import signal_name
from oetrace.model.markers import MARKER_EVENTS
from oetrace.results.cells import thread_label
from oetrace.session import Part
from oetrace.views.crash import logged
from oetrace.views.crash.result import CrashGroup
from oetrace.views.crash.signatures import signature_from, victim_in
from oetrace.views.crash.view import place_of, sentence_of
from oetrace.views.incident import pressures, resets
from oetrace.views.incident.moments import event_of, moment_of, written_texts
from oetrace.views.incident.result import Fault, Telling
from oetrace.views.incident.senders import sent_by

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


def fault_of_crash(name: str, crash: CrashGroup) -> Fault:
    """For a core or a log. It goes by the kind of incident that the black box would have made."""
    kind = {FATAL: kinds.RESET, CRITICAL: kinds.OOPS}.get(crash.severity, kinds.CRASH)
    kind = kinds.OOM if crash.kind == "oom" and crash.severity != FATAL else kind
    thread, place = crash.stacks[0].thread, place_of(crash) if crash.blamed else ""
    function = f" in {place.partition(' ')[0]}" if place else ""
    if crash.kind == "oom" and crash.severity == FATAL:
        title = "The kernel panicked for want of memory"
    elif crash.kind == "oom":
        title = f"The OOM killer ended {victim_in(crash.subject, crash.facts)}"
    elif crash.kind:
        title = f"{crash.kind}{function}"
    else:
        title = f"{thread.process} crashed with {crash.signal}{function}"
    return Fault(name, kind, sentence_of(crash), title, crash.signature, thread.process, pid=thread.pid)


def fault_of(part: Part, incident: Incident, crashes: list[CrashGroup]) -> Fault:
    """`crashes` are the incident's, with the gravest first."""
    facts = incident.facts
    if crashes and (facts.kind != kinds.RESET or crashes[0].severity == FATAL):
        fault = _with_a_stack(part, facts, crashes[0])
    else:
        text, title, key, remark = _without_a_stack(part, incident)
        signature = signature_from([facts.kind, *key]) if key else None
        fault = Fault(part.whole.name, facts.kind, text, title, signature, remark=remark)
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
    )


def _with_a_stack(part: Part, facts: IncidentFacts, crash: CrashGroup) -> Fault:
    """Adds what only the incident knows."""
    fault, sender = fault_of_crash(part.whole.name, crash), crash.facts.get("sender")
    if facts.kind == kinds.RESET:
        text = logged.sentence(crash, lead="The kernel went down in")
        return fault._replace(text=text if crash.blamed or crash.kind == "panic" else f"The kernel went down: {text}")
    if facts.service and (crash.signal, sender) == ("SIGABRT", 1):
        where = f"{thread_label(crash.stacks[0].thread)} of {facts.service} in {place_of(crash)}"
        when = "when a service misses its WatchdogSec=, or when 'systemctl kill' asks for that"
        return fault._replace(text=f"systemd aborted {where}, as it does {when}.")
    if (facts.subject, facts.service, part.whole.device.parents.get(facts.pid)) == ("systemd", "", 1):
        # PID 1 must not die, so systemd forks in its signal handler, and lets the child dump the core.
        own = crash.stacks[0]
        init = own._replace(thread=own.thread._replace(pid=1, tid=1))
        fault = fault._replace(text=sentence_of(crash._replace(stacks=[init])))
    names = [thread.process for thread in part.whole.threads if sender and thread.pid == sender]
    return fault._replace(remark=f"Process {sender} was {names[-1]}.") if names else fault


def _without_a_stack(part: Part, incident: Incident) -> Telling:
    """A crash and an oops have a signature only where a stack gives it, or one fault would be in two groups."""
    facts = incident.facts
    subject, who = facts.subject, f"{facts.subject or 'A program'} ({facts.pid})"
    if facts.kind == kinds.RESET:
        return resets.explain(part, incident)
    if facts.kind == kinds.CRASH:
        crashed = f"crashed with {signal_name(facts.signal)}"
        why = "it is not dumpable" if facts.result == "not-dumpable" else "the kernel gave the black box no core of it"
        sender = sent_by(part.whole, facts.pid, signal_name(facts.signal))
        return Telling(
            f"{who} {crashed}{sender}. Where is not known, since {why}.", f"{subject or 'A program'} {crashed}"
        )
    if facts.kind == kinds.OOM:
        return Telling(f"The OOM killer ended {who}.", f"The OOM killer ended {subject}", (subject,))
    if facts.kind == kinds.OOPS:
        return Telling("The kernel oopsed, and the log does not have its report.", "The kernel oopsed")
    if facts.kind == kinds.SERVICE:
        title = f"{subject} failed: {_failure(facts)}"
        sender = sent_by(part.whole, facts.pid, f"SIG{facts.status}") if facts.result == "signal" else ""
        return Telling(f"{title}{sender}.", title, _key_of_a_failure(facts))
    if facts.kind == kinds.MARKER:
        return Telling(_marker(part, facts), f"The marker '{subject}'", (subject,))
    if facts.kind == kinds.COMMAND:
        pattern = re.sub(r"[0-9]+", "N", subject)
        return Telling(f"The product asked for this incident: '{subject}'.", f"Asked for: '{pattern}'", (pattern,))
    if facts.kind == kinds.PRESSURE:
        return pressures.explain(facts, part.whole.device.counters)
    count = counted(sum(repeat.times for repeat in incident.repeats), "further fault")
    why = f"It could not keep all that it would have: {subject}" if subject else "It took them for repeats"
    return Telling(f"The device counted {count} in a day, without an incident. {why}.", "Faults that were only counted")


def _key_of_a_failure(facts: IncidentFacts) -> tuple[str, ...]:
    """After a timeout, the status only tells how systemd then ended it."""
    if facts.status and facts.result in ("exit-code", "signal", "core-dump"):
        return facts.subject, facts.status
    return facts.subject, facts.result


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
