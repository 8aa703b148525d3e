"""What every engine provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from oetrace.base.errors import CheckFailedError
from oetrace.codecs.recording import Facts
from oetrace.record.presets import Preset
from oetrace.record.probe import Device
from oetrace.record.request import Request
from oetrace.record.shell import Variables
from oetrace.record.transports.base import Target


class Fault(NamedTuple):
    problem: str
    fix: str
    is_fatal: bool = True  # Otherwise a recording may be poorer, or may work after all.

    def __str__(self) -> str:
        return f"{self.problem}: {self.fix}"


class NothingRecordedError(CheckFailedError):
    """The recorder left nothing worth keeping."""


@dataclass
class Job:
    """One recording, ready to start."""

    target: Target
    request: Request
    device: Device
    folder: str  # Ours, on the device.
    pids: list[int]
    limit_bytes: int  # For what is written into the folder.

    @property
    def limit_blocks(self) -> int:
        """As `ulimit -f` takes it."""
        return self.limit_bytes // 512

    def buffer_bytes(self, default: int) -> int:
        """For all processors together. The default leaves the device most of its memory."""
        return self.request.buffer_bytes or max(1 << 20, min(default, self.device.memory_bytes // 8))


class Aide(NamedTuple):
    """Does a further job on the device, beside the engine."""

    name: str  # Its script is aides/NAME.sh.
    variables: Variables


@dataclass
class Script:
    """An engine's part of what runs on the device, as supervisor.sh describes it."""

    name: str  # Of its file in this folder.
    variables: Variables
    files: dict[str, str] = field(default_factory=dict)
    grows: bool = False  # Its output has no bound of its own.
    keeps_time: bool = False  # It ends by itself after the duration.
    aides: list[Aide] = field(default_factory=list)


@dataclass
class Result:
    """What is left of a recording on the device, and its copy here."""

    target: Target
    folder: str
    facts: Facts
    preset: Preset
    output: Path
    log: str
    ending: str  # Why it ended, for a message about an empty recording.
    kallsyms: bytes = b""


class Engine(ABC):
    name: str
    output: str  # In the folder on the device, and in the recording.
    starts_the_command = False  # If so, the command notes its own PID in the file "focus".
    leftovers: tuple[str, ...] = ()  # Small files that its script writes beside the output.
    why_nothing = "it was stopped before it began"  # When there is no output, and no message either.

    def questions(self, request: Request) -> dict[str, str]:
        """Shell commands, whose output `Device.answers` will have."""
        return {}

    def takes_every_process(self, preset: Preset) -> bool:
        """Whatever was asked for. The report then picks that out."""
        return preset.is_of_whole_system

    def process_faults(self, job: Job) -> Iterator[Fault]:
        """What keeps it from recording the processes of -p."""
        return iter(())

    def note_leftovers(self, facts: Facts, leftovers: dict[str, str]) -> None:  # noqa: B027
        """Add what those tell to the facts."""

    @abstractmethod
    def faults(self, request: Request, device: Device) -> Iterator[Fault]: ...

    @abstractmethod
    def script(self, job: Job) -> Script: ...

    @abstractmethod
    def examine(self, result: Result) -> str:
        """Add what only the device knows to the facts, and say how much was recorded."""


def add_feature(feature: str) -> str:
    return f'add to local.conf: IMAGE_FEATURES:append = " {feature}"'


def add_kernel_group(group: str) -> str:
    return f'add to local.conf: INHERIT += "tracing", with {group} in TRACING_KERNEL_FEATURES if you set that'


def power_of_two_below(number: int) -> int:
    return 1 << (max(1, number).bit_length() - 1)
