"""What every engine provides, beside its script NAME.sh, which device/supervisor.sh describes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oetrace.base.errors import CheckFailedError
from oetrace.codecs import ending
from oetrace.codecs.recording import Facts
from oetrace.record.job import Job
from oetrace.record.request import Request
from oetrace.record.shell import Variables
from oetrace.record.sources.kernel_events import SCHEDULING
from oetrace.record.transports.base import Target


class NothingRecordedError(CheckFailedError):
    """The recorder left nothing worth keeping."""


class Completion(NamedTuple):
    """What Python adds to a plan, once the device has chosen it."""

    variables: Variables
    files: dict[str, str]  # For the folder on the device.


@dataclass
class Result:
    """What is left of a recording on the device, and its copy here."""

    target: Target
    folder: str
    facts: Facts
    output: Path
    log: str
    side_files: dict[str, bytes]
    names_code: bool  # Its addresses need Build IDs and the kernel's symbols.
    kallsyms: bytes = b""
    remarks: list[str] = field(default_factory=list)  # Warnings that need not be kept.

    def cause_or(self, usual_cause: str) -> str:
        """Why it is empty. Of a recording that went wrong, nothing can be said about what happened meanwhile."""
        return next(iter(ending.warnings(self.facts)), usual_cause)


class Engine(ABC):
    name: str
    needs_python = False  # For `complete`, so that a script cannot use it.
    reads_tracefs = True  # It takes the preset's tracepoints from there.

    def takes_every_process(self, request: Request) -> bool:
        """Whatever was asked for, since what wakes or delays a thread is mostly outside it. The report picks it out."""
        needs = (source.needs_every_process(request) for source in request.preset.sources)
        return request.has(SCHEDULING) or any(needs)

    def natural_end(self, request: Request) -> str:
        """What it means if the launched process ends by itself, where there is no command."""
        return ending.SNAPSHOT if request.ends_at_once else ending.ENGINE

    def variables(self, request: Request) -> Variables:
        """For its script."""
        return {}

    def complete(self, request: Request, job: Job, facts: Facts) -> Completion:
        return Completion({}, {})

    def why_nothing(self, result: Result) -> str:
        """When its output is missing or empty, and there is no message either."""
        return "it was stopped before it began"

    @abstractmethod
    def examine(self, result: Result) -> str:
        """Add what only the device knows to the facts, and say how much was recorded."""
