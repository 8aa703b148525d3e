"""What an incident of the black box has beside its trace and its crash."""

from typing import NamedTuple

from oetrace.codecs.incident_file import IncidentFacts


class Usage(NamedTuple):
    """Of one service at one moment. A process that is in no service stands under its name."""

    uptime: int  # These two are in nanoseconds.
    service: str
    cpu: int  # Since its processes started.
    memory: int  # Anonymous and resident, in bytes.
    descriptors: int


class Repeat(NamedTuple):
    """Faults that the device only counted."""

    key: str
    kind: str
    subject: str
    times: int


class Incident(NamedTuple):
    facts: IncidentFacts
    history: bytes  # Lines, which few readers need.
    repeats: list[Repeat]
    last_messages: str  # The kernel's.
