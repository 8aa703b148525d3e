"""Rows of the incident view."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from oetrace.codecs.incident_file import KINDS
from oetrace.model.incidents import Repeat
from oetrace.results.result import Result, rows
from oetrace.views.crash.result import CrashGroup, grouped
from oetrace.views.why.result import Finding


class Fault(NamedTuple):
    """What an incident is about, or the gravest crash in a core or a log."""

    input: str
    kind: str
    text: str  # Its sentences.
    title: str  # The same for every fault with its signature.
    signature: str | None
    subject: str = ""
    service: str = ""
    pid: int = 0
    id: str = ""
    device: str = ""
    release: str = ""
    boot: str = ""
    time: int = 0  # By the device's clock, in seconds since 1970.
    uptime: int = 0
    remark: str = ""  # On the end of a reset's trace, or on who sent a signal.


class Telling(NamedTuple):
    """Of a fault that has no stack."""

    text: str
    title: str
    key: tuple[str, ...] = ()  # With the kind, it makes the signature, which therefore outlasts new wording.
    remark: str = ""


class LeadUp(NamedTuple):
    """What `why` finds in one input's time before its fault."""

    input: str
    duration: int
    checks: int  # That could be made.
    findings: list[Finding]


class Trend(NamedTuple):
    """One service, from its first sample in the history to its last."""

    input: str
    service: str
    duration: int
    cpu: int
    first_memory: int
    memory: int
    first_descriptors: int
    descriptors: int
    grows: str  # "memory" or "descriptors", if that rose steadily.
    has_ended: bool  # It is missing from the last sample.
    samples: list[tuple[int, int, int, int]]  # The uptime, CPU time, memory and descriptors.


@dataclass
class Story(Result):
    incidents: list[Fault] = rows(lambda row: (KINDS.index(row.kind), row.time, row.uptime))
    crashes: list[CrashGroup] = rows()
    lead_ups: list[LeadUp] = rows()
    history: list[Trend] = rows(lambda row: (not row.grows, row.has_ended, -row.memory))
    repeats: list[Repeat] = rows(lambda row: -row.times)

    def plus(self, *others: "Story") -> "Story":
        together = super().plus(*others)
        return replace(together, crashes=grouped(together.crashes))
