"""The incident view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from oetrace.base.wording import counted
from oetrace.codecs import incident_file as kinds
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.cutting import cut
from oetrace.model.gaps import Silence
from oetrace.model.trace import Trace
from oetrace.results.cells import Listing, TextTable, duration, share, size, table_of
from oetrace.results.profile import Profile
from oetrace.results.view import Page, View
from oetrace.results.weights import INCIDENTS, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.crash import view as crash_view
from oetrace.views.crash.result import Crashes
from oetrace.views.incident import history
from oetrace.views.incident.faults import fault_of, fault_of_crash
from oetrace.views.incident.moments import moment_of
from oetrace.views.incident.result import Fault, LeadUp, Story
from oetrace.views.why import view as why_view
from oetrace.views.why.cpus import CPU
from oetrace.views.why.result import NO_RESOURCE, NOT_CHECKED, Diagnosis, Finding

_OTHER_FAULTS, _FINDINGS = 3, 3
_LAST_SECONDS = 3 * 10**9
_ENDS_A_PROCESS = 8  # The harm of a crash or an OOM kill, which is then the fault itself.
_SHORTEST = 10**8  # In less, one run of any thread is a large share.


def weigh_fault(part: Part) -> tuple[Weights, Story]:
    """All but the time before it."""
    trace, story = part.whole, Story()
    weights = crash_view.VIEW.weigh(part) if trace.crashes else Weights("", INCIDENTS, Counter(), Crashes())
    assert isinstance(weights.result, Crashes)
    story.crashes = weights.result.crashes
    if trace.incident:
        story.incidents, story.repeats = [fault_of(part, trace.incident, story.crashes)], trace.incident.repeats
    elif story.crashes:
        story.incidents = [fault_of_crash(trace.name, story.crashes[0])]
    return weights, story


def _weigh(part: Part) -> Weights:
    weights, story = weigh_fault(part)
    story.lead_ups = list(_lead_ups(part))
    if part.whole.incident:
        story.history = history.trends_in(part.whole.incident.history, part.whole.name)
    return replace(weights, subject="incidents", unit=INCIDENTS, result=replace(story))


def _times_before(part: Part) -> list[Trace]:
    """The last seconds before the fault, and then all from when every CPU's events are there."""
    trace, incident = part.whole, part.whole.incident
    if not len(trace.states) or part.selection.has_range or not incident:
        return [part.trace] if len(part.trace.states) else []
    (first, last), facts = trace.extent(), incident.facts
    end = min(moment_of(trace, facts), last + 1)
    gaps = trace.gaps[(trace.gaps.reason == Silence.LOST) | (trace.gaps.reason == Silence.OVERWRITTEN)]
    start = int((gaps.time + gaps.duration)[gaps.time < end].max(initial=first))
    if facts.kind == kinds.PRESSURE:  # It is long, and the calm before it would water it down.
        start = max(start, end - facts.seconds * 10**9)
    starts = [end - _LAST_SECONDS] * (end - start > 2 * _LAST_SECONDS and facts.kind != kinds.PRESSURE) + [start]
    return [cut(trace, (each - first) / 1e9, (end - first) / 1e9) for each in starts if end - each >= _SHORTEST]


def _lead_ups(part: Part) -> Iterator[LeadUp]:
    """A finding stands with the shortest time that has it."""
    facts, told = part.whole.incident and part.whole.incident.facts, set[tuple[str, str]]()
    for trace in _times_before(part):
        first, last = trace.extent()
        # The start of a ring means nothing to the reader.
        found = why_view.VIEW.weigh(replace(part, trace=trace, fault_time=last if facts else None)).result
        assert isinstance(found, Diagnosis)
        findings = [
            finding
            for finding in found.findings
            if finding.resource != NO_RESOURCE
            and (finding.resource, finding.subject) not in told
            and (facts is None or _bears_on(finding, facts))
        ]
        told.update((finding.resource, finding.subject) for finding in findings)
        yield LeadUp(trace.name, last - first, sum(check.outcome != NOT_CHECKED for check in found.checks), findings)


def _bears_on(finding: Finding, facts: IncidentFacts) -> bool:
    """A busy CPU is no news where memory or the disk is what ran out."""
    if finding.harm >= _ENDS_A_PROCESS:
        return facts.pid not in finding.victims
    if finding.preset == "errors":  # The ring has no statuses, and init starts many a command again and again.
        return bool(facts.subject) and finding.subject in (facts.subject, facts.service)
    is_of_memory_or_io = facts.kind == kinds.OOM or (facts.kind == kinds.PRESSURE and facts.subject != "cpu")
    return finding.resource != CPU or (bool(finding.subject) and not is_of_memory_or_io)


def _answer(found: Story, profile: Profile) -> Iterator[str]:
    if not found.incidents:
        yield "There is no crash or incident to tell of."
        yield from _before(found.lead_ups[:1], "of the trace")
        return
    fault, *others = found.incidents
    devices = {each.device for each in found.incidents} - {""}
    if len(devices) > 1:
        yield f"These are incidents of {len(devices)} devices, which 'oetrace fleet' groups. The gravest: {fault.text}"
    else:
        yield fault.text
    yield from (f"{_relation(other, fault)}: {other.text}" for other in others[:_OTHER_FAULTS])
    yield from _lead_up_sentences(found, fault, profile)
    trends = (trend for trend in found.history if trend.input == fault.input and trend.grows)
    yield from map(history.sentence, list(trends)[:2])


def _relation(other: Fault, fault: Fault) -> str:
    if not (other.boot and other.boot == fault.boot and other.uptime and fault.uptime):
        return f"In {other.input}"
    if abs(fault.uptime - other.uptime) < 10**9:  # systemd tells of failures late, and not in their order.
        return "Within a second of that"
    return f"{duration(abs(fault.uptime - other.uptime))} {'earlier' if other.uptime < fault.uptime else 'later'}"


def _lead_up_sentences(found: Story, fault: Fault, profile: Profile) -> Iterator[str]:
    yield from filter(None, [fault.remark])
    if own := [lead_up for lead_up in found.lead_ups if lead_up.input == fault.input]:
        yield from _before(own, "before")
        return
    traces = {part.whole.name: part.whole for part in profile.parts if not part.whole.incident}
    for lead_up in [each for each in found.lead_ups if each.input in traces][:1]:
        threads = traces[lead_up.input].threads
        if fault.pid and not any(thread.tid == fault.pid and thread.name == fault.subject for thread in threads):
            yield f"{lead_up.input} does not have {fault.subject} ({fault.pid}), so it may be of another time."
        yield from _before([lead_up], f"of {lead_up.input}")


def _before(lead_ups: list[LeadUp], when: str) -> Iterator[str]:
    findings = [(lead_up, finding) for lead_up in lead_ups for finding in lead_up.findings]
    for lead_up, finding in findings[:_FINDINGS]:
        lead = f"In the {duration(lead_up.duration)} {when}" if finding is lead_up.findings[0] else "Also"
        yield f"{lead}, {finding.text}."
    for lead_up in lead_ups[-1:] if not findings else ():
        yield f"In the {duration(lead_up.duration)} {when}, {counted(lead_up.checks, 'check')} found nothing else."


def _tables(found: Story, profile: Profile, limit: int) -> list[TextTable]:
    faults = table_of(
        "Incidents",
        [fault for fault in found.incidents if fault.id],
        limit,
        numbers={"uptime": lambda row: duration(row.uptime) if row.uptime else ""},
        texts={
            "kind": lambda row: row.kind,
            "signature": lambda row: row.signature or "none",
            "release": lambda row: row.release,
            "device": lambda row: row.device,
            "service": lambda row: row.service,
        },
    )
    repeats = table_of(
        "Counted, and not kept",
        found.repeats,
        limit,
        numbers={"times": lambda row: row.times},
        texts={"kind": lambda row: row.kind, "of": lambda row: row.subject},
    )
    trends = table_of(
        "Each service, from its first sample to its last",
        [trend for trend in found.history if trend.input == found.incidents[0].input and not trend.has_ended],
        limit // 2,
        numbers={
            "CPU": lambda row: share(row.cpu, row.duration) if row.duration else "",
            "memory at first": lambda row: size(row.first_memory),
            "at last": lambda row: size(row.memory),
            "descriptors at first": lambda row: row.first_descriptors,
            "at last ": lambda row: row.descriptors,
        },
        texts={"service": lambda row: row.service},
    )
    return [faults, repeats, *crash_view.VIEW.tables(Crashes(crashes=found.crashes), profile, limit), trends]


def _listings(found: Story, profile: Profile, limit: int) -> list[Listing]:
    return crash_view.listings_of(Crashes(crashes=found.crashes), profile, limit) if found.crashes else []


def _headline(found: Story, _profile: Profile) -> str:
    return counted(len(found.incidents), "incident")


def _without_copies(traces: Sequence[Symbolizer]) -> list[Symbolizer]:
    by_id = {names.trace.incident.facts.id if names.trace.incident else id(names): names for names in traces}
    return list(by_id.values())


VIEW = View(
    "incident",
    Story,
    lambda trace: bool(trace.incident or trace.crashes or len(trace.states)),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    headline=_headline,
    distinct=_without_copies,
    page=Page(activity=None, leads_with_stacks=True, fits=lambda trace: trace.incident is not None),
)
