"""The why view."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from oetrace.analysis.running_code import running_stacks
from oetrace.base.wording import counted
from oetrace.model.grouping import totals
from oetrace.model.rows import NO_STACK, State
from oetrace.results.cells import Listing, TextTable, duration, table_of
from oetrace.results.profile import Profile
from oetrace.results.view import Page, View
from oetrace.results.weights import NANOSECONDS, Weights
from oetrace.session import Part
from oetrace.views.why import cpus, disks, heat, interrupts, memory, network, processes
from oetrace.views.why.evidence import Check, Evidence, NoEvidenceError, percent
from oetrace.views.why.result import ANYTHING, NO_RESOURCE, NOT_CHECKED, OK, PROBLEM, Diagnosis, Finding, Outcome

_CHECKS = [check for module in (cpus, memory, disks, interrupts, processes, network, heat) for check in module.CHECKS]
# Running much and waking often come with most other faults, and then say nothing of their own.
_SIDE_EFFECTS = (cpus.USE, interrupts.POLLING)
_TOLD = 4


def _weigh(part: Part) -> Weights:
    evidence, outcomes, found = Evidence(part), [], list[tuple[Check, Finding]]()
    for check in _CHECKS:
        try:
            figure, findings = check.measure(evidence)
            outcome = PROBLEM if findings else OK
        except NoEvidenceError as error:
            figure, findings, outcome = str(error), [], NOT_CHECKED
        outcomes.append(Outcome(check.resource, check.name, outcome, figure, check.threshold))
        found += [(check, finding._replace(check=check.name)) for finding in findings]
    findings = _distinct(found)
    if not part.is_chosen.all():
        findings = _for_the_chosen(evidence, findings)

    runs = evidence.runs[(part.is_chosen & (part.trace.thread_ids() != 0))[evidence.runs.thread]]
    running = totals(runs.duration, runs.thread)
    weights = running_stacks(evidence.samples, running)
    sampled = {thread for thread, _ in weights}
    weights.update({(thread, NO_STACK): time for (thread,), time in running.items() if thread not in sampled})
    return Weights("time on the CPUs", NANOSECONDS, +weights, Diagnosis(findings=findings, checks=outcomes))


def _distinct(found: list[tuple[Check, Finding]]) -> list[Finding]:
    """Of one subject and resource, only the worst."""
    explained = {finding.subject for check, finding in found if check not in _SIDE_EFFECTS}
    victims = {
        pid for check, finding in found if check.name == "runqueues" and finding.subject for pid in finding.victims
    }
    worst: dict[tuple[str, str], Finding] = {}
    for check, finding in sorted(found, key=lambda entry: -entry[1].harm):
        if check not in _SIDE_EFFECTS or (finding.subject not in explained and victims.isdisjoint(finding.pids)):
            worst.setdefault((finding.resource, finding.subject or finding.text), finding)
    return list(worst.values())


def _for_the_chosen(evidence: Evidence, findings: list[Finding]) -> list[Finding]:
    trace, chosen = evidence.trace, np.flatnonzero(evidence.part.is_chosen).tolist()
    pids = {trace.threads[index].pid for index in chosen} or set(trace.provenance.focus)
    findings = [row._replace(is_chosen=not pids.isdisjoint([*row.pids, *row.victims])) for row in findings]
    if any(row.is_chosen for row in findings) or not pids:
        return findings
    states = trace.states[evidence.part.is_chosen[trace.states.thread]]
    name, living = evidence.subjects.name_of_process(min(pids)), tuple(sorted(pids - evidence.subjects.ended_pids))
    running, runnable, blocked = (
        percent(int(states.duration[rows].sum()), evidence.length)
        for rows in (states.state == State.RUNNING, states.are_runnable(), states.state == State.IO_WAIT)
    )
    text = (
        f"No check finds a resource that holds {name} back: "
        f"it ran for {running} of the time, waited {runnable} for a CPU, "
        f"and was {blocked} in uninterruptible sleep"
    )
    return [*findings, Finding(NO_RESOURCE, text, 0, name, living, preset="wall", topic=ANYTHING)]


def _sentence(finding: Finding) -> str:
    if finding.resource == NO_RESOURCE:
        return f"{finding.text}."
    return f"{'' if finding.is_chosen else 'Elsewhere, '}{finding.resource}: {finding.text}."


def _answer(found: Diagnosis, profile: Profile) -> Iterator[str]:
    outcomes = Counter(check.outcome for check in found.checks)
    yield from map(_sentence, found.findings[:_TOLD])
    if not found.findings:
        first, last = profile.parts[0].trace.extent()
        unmade = f", and {outcomes[NOT_CHECKED]} could not be made" if outcomes[NOT_CHECKED] else ""
        yield f"No problem was found in {duration(last - first)}: {counted(outcomes[OK], 'check')} passed{unmade}."
    elif len(found.findings) > _TOLD:
        yield f"The table has {counted(len(found.findings) - _TOLD, 'further finding')}."


def _command(finding: Finding) -> str:
    pids = "".join(f" -p {pid}" for pid in finding.pids[:2])
    return finding.preset and (
        f"oetrace stacks{pids}" if finding.preset == "stacks" else f"oetrace record {finding.preset}{pids}"
    )


def _tables(found: Diagnosis, _profile: Profile, limit: int) -> list[TextTable]:
    findings = table_of(
        "Findings, the worst first",
        [finding for finding in found.findings if finding.resource != NO_RESOURCE],
        limit,
        numbers={},
        texts={
            "resource": lambda row: row.resource,
            "check": lambda row: row.check,
            "whose": lambda row: row.subject,
            "at": lambda row: row.place,
            "for more": _command,
        },
    )
    checks = table_of(
        "Checks",
        found.checks,
        len(found.checks),
        numbers={},
        texts={
            "resource": lambda row: row.resource,
            "check": lambda row: row.check,
            "outcome": lambda row: row.outcome,
            "figure": lambda row: row.figure,
            "a problem if": lambda row: row.threshold,
        },
    )
    return [findings, checks]


def _listings(found: Diagnosis, _profile: Profile, limit: int) -> list[Listing]:
    return [Listing(f"{row.resource}: {row.subject}", row.frames) for row in found.findings[:limit] if row.frames]


VIEW = View(
    "why",
    Diagnosis,
    lambda trace: len(trace.states) > 0,
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    headline=lambda found, _: f"{counted(len(found.checks), 'check')} of the device's resources",
    page=Page(activity=None, fits=lambda trace: trace.provenance.facts.recipe == "why"),
)
