"""The incident view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from oetrace.base.wording import counted
from oetrace.codecs import incident_file as kinds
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
from oetrace.views.incident.faults import fault_of, fault_of_crash, marker_event
from oetrace.views.incident.result import Fault, LeadUp, Story
from oetrace.views.why import view as why_view
from oetrace.views.why.result import NO_RESOURCE, NOT_CHECKED, Diagnosis

_OTHER_FAULTS, _FINDINGS = 3, 3
_SHORTEST = 10**8  # In less, one run of any thread is a large share.


def weigh_fault(part: Part) -> tuple[Weights, Story, str]:
    """All but the time before it. The text is a remark on the end of the trace."""
    trace, story, remark = part.whole, Story(), ""
    weights = crash_view.VIEW.weigh(part) if trace.crashes else Weights("", INCIDENTS, Counter(), Crashes())
    assert isinstance(weights.result, Crashes)
    story.crashes = weights.result.crashes
    if trace.incident:
        fault, remark = fault_of(part, trace.incident, story.crashes)
        story.incidents, story.repeats = [fault], trace.incident.repeats
    elif story.crashes:
        story.incidents = [fault_of_crash(trace.name, story.crashes[0])]
    return weights, story, remark


def _weigh(part: Part) -> Weights:
    weights, story, remark = weigh_fault(part)
    story.lead_ups = [_lead_up(part)._replace(remark=remark)]
    if part.whole.incident:
        story.history = history.trends_in(part.whole.incident.history, part.whole.name)
    return replace(weights, subject="incidents", unit=INCIDENTS, result=replace(story))


def _time_before(part: Part) -> Trace | None:
    """From when every CPU's events are there, until the fault."""
    trace, incident = part.whole, part.whole.incident
    if not len(trace.states) or part.selection.has_range or not incident:
        return part.trace if len(part.trace.states) else None
    (first, last), facts = trace.extent(), incident.facts
    marker = marker_event(part, facts) if facts.kind == kinds.MARKER else None
    end = min(facts.at or last, last) if marker is None else int(trace.events.time[marker])
    gaps = trace.gaps[(trace.gaps.reason == Silence.LOST) | (trace.gaps.reason == Silence.OVERWRITTEN)]
    start = int((gaps.time + gaps.duration)[gaps.time < end].max(initial=first))
    return cut(trace, (start - first) / 1e9, (end + 1 - first) / 1e9) if end - start >= _SHORTEST else None


def _lead_up(part: Part) -> LeadUp:
    trace, facts = _time_before(part), part.whole.incident and part.whole.incident.facts
    if trace is None:
        return LeadUp(part.whole.name, 0, 0, [])
    found = why_view.VIEW.weigh(replace(part, trace=trace)).result
    assert isinstance(found, Diagnosis)
    # The fault itself is no finding about the time before it.
    findings = [
        finding
        for finding in found.findings
        if finding.resource != NO_RESOURCE and not (facts and finding.harm >= 8 and facts.pid in finding.victims)
    ]
    first, last = trace.extent()
    return LeadUp(trace.name, last - first, sum(check.outcome != NOT_CHECKED for check in found.checks), findings)


def _answer(found: Story, profile: Profile) -> Iterator[str]:
    if not found.incidents:
        yield "There is no crash or incident to tell of."
        yield from _before(found.lead_ups[0], "of the trace")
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
    return f"{duration(abs(fault.uptime - other.uptime))} {'earlier' if other.uptime < fault.uptime else 'later'}"


def _lead_up_sentences(found: Story, fault: Fault, profile: Profile) -> Iterator[str]:
    own = next(lead_up for lead_up in found.lead_ups if lead_up.input == fault.input)
    yield from filter(None, [own.remark])
    if own.duration:
        yield from _before(own, "before")
        return
    traces = {part.whole.name: part.whole for part in profile.parts if not part.whole.incident}
    for lead_up in [each for each in found.lead_ups if each.duration and each.input in traces][:1]:
        threads = traces[lead_up.input].threads
        if fault.pid and not any(thread.tid == fault.pid and thread.name == fault.subject for thread in threads):
            yield f"{lead_up.input} does not have {fault.subject} ({fault.pid}), so it may be of another time."
        yield from _before(lead_up, f"of {lead_up.input}")


def _before(lead_up: LeadUp, when: str) -> Iterator[str]:
    during = f"In the {duration(lead_up.duration)} {when}"
    for number, finding in enumerate(lead_up.findings[:_FINDINGS]):
        yield f"{'Also' if number else during}, {finding.text}."
    if not lead_up.findings:
        yield f"{during}, none of {counted(lead_up.checks, 'check')} finds a problem."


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
        [trend for trend in found.history if trend.input == found.incidents[0].input],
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
