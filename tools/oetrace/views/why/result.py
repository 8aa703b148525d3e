"""Rows of the why view."""

from dataclasses import dataclass
from typing import NamedTuple

from oetrace.results.result import Result, rows
from oetrace.symbolize.frames import Frame

OK, PROBLEM, NOT_CHECKED = "ok", "problem", "not checked"
# The resource and the topic of the finding that nothing holds the processes of -p back.
NO_RESOURCE, ANYTHING = "none", "anything"


class Finding(NamedTuple):
    resource: str
    text: str  # The sentence, without the resource and the last stop.
    harm: float  # Only an order. From 5 on it stops work, from 1 on it slows it, and below that it will hurt later.
    subject: str = ""  # The service or the process.
    pids: tuple[int, ...] = ()  # Those of the subject that had not ended.
    victims: tuple[int, ...] = ()
    place: str = ""
    frames: tuple[Frame, ...] = ()
    preset: str = ""  # Whose recording tells more.
    topic: str = ""  # What to look for in that: a kind of memory or of wait, a command, or a thread.
    check: str = ""
    is_chosen: bool = True  # It is about the processes of -p, if there are any.


class Outcome(NamedTuple):
    resource: str
    check: str
    outcome: str
    figure: str  # Or why it could not be made.
    threshold: str


@dataclass
class Diagnosis(Result):
    findings: list[Finding] = rows(lambda row: (not row.is_chosen, -row.harm))
    checks: list[Outcome] = rows()
