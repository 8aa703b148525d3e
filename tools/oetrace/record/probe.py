"""What a device can do, found in one round trip and without leaving a trace on it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from shlex import quote

from oetrace.codecs.recording import Facts
from oetrace.record import shell
from oetrace.record.device import kernel_at_least
from oetrace.record.transports.base import Target

_IDENTITY = ("hostname", "machine", "kernel_release", "kernel_version", "os_release", "image_version")


@dataclass
class Device:
    name: str
    facts: Facts
    is_root: bool = False
    cpus: int = 1
    memory_bytes: int = 0  # That a program could take now.
    programs: set[str] = field(default_factory=set)
    libraries: list[str] = field(default_factory=list)
    sysctls: dict[str, int] = field(default_factory=dict)
    scratch: str | None = None  # A folder that can be written to.
    free_bytes: int = 0

    has_tracefs: bool = False
    tracefs: str | None = None  # None where we may not read it.
    needs_mount: bool = False
    tracers: list[str] = field(default_factory=list)
    events: set[str] = field(default_factory=set)  # As GROUP/NAME, of the groups that the presets use.
    has_kprobes: bool = False
    has_uprobes: bool = False
    has_triggers: bool = False
    enabled_events: list[str] = field(default_factory=list)  # In the main buffer, as GROUP:NAME.
    main_buffer_use: str | None = None  # What someone else is doing with the kernel's main trace buffer.
    graph_is_in_use: bool = False

    answers: dict[str, str] = field(default_factory=dict)  # To the engines' own questions.

    def kernel_at_least(self, *version: int) -> bool:
        return kernel_at_least(self.facts.kernel_release, version)

    def library(self, name: str) -> str | None:
        return next((path for path in self.libraries if name in path), None)


def probe(target: Target, questions: dict[str, str], command: list[str], events: Iterable[str] = ()) -> Device:
    """Each of `questions` is a shell command, whose output becomes an answer. `events` are looked for."""
    script = [
        shell.assignments({"further_events": " ".join(events)}),
        shell.script("probe.sh"),
        *(f"section {quote(key)}; {{ {line}; }} 2>&1" for key, line in questions.items()),
    ]
    if command:
        script.append(f"section command; command -v {quote(command[0])}")
    answers = target.sections("\n".join(script))
    said = {key: value.decode(errors="replace").strip() for key, value in answers.items()}

    facts = Facts(recipe="", engine="", command=[])
    note_identity(facts, answers)
    device = Device(target.name, facts, said["user"] == "0", max(1, len(said["cpus"].split())))
    memory = re.search(r"MemAvailable: *(\d+)", said["memory"]) or re.search(r"MemFree: *(\d+)", said["memory"])
    device.memory_bytes = int(memory[1]) << 10 if memory else 0
    device.programs, device.libraries = set(said["programs"].split()), said["libraries"].splitlines()
    device.sysctls = {key[7:]: int(value) for key, value in said.items() if key.startswith("sysctl ") and value}
    device.scratch = said.get("scratch")
    # ramfs has no size, and takes memory.
    free = re.search(r" [1-9]\d* +\d+ +(\d+) +\d+%", said.get("free", ""))
    device.free_bytes = int(free[1]) << 10 if free else device.memory_bytes
    device.answers = {key: said.get(key, "") for key in [*questions, "command"]}
    _note_tracefs(device, said)
    return device


def note_identity(facts: Facts, answers: dict[str, bytes]) -> None:
    for name in _IDENTITY:
        setattr(facts, name, answers.get(name, b"").decode(errors="replace").strip())


def _note_tracefs(device: Device, said: dict[str, str]) -> None:
    device.has_tracefs, device.needs_mount = "has_tracefs" in said or "tracefs" in said, "unmounted" in said
    if "tracefs" not in said:
        return
    device.tracefs, device.has_kprobes = said["tracefs"], "has_kprobes" in said
    device.tracers, device.events = said["tracers"].split(), set(said["events"].split())
    device.has_uprobes, device.has_triggers = "has_uprobes" in said, "has_triggers" in said
    device.enabled_events = said["set_event"].split()
    current = said["current"].split() or ["nop"]
    device.graph_is_in_use = "function_graph" in current
    if current[0] != "nop":
        device.main_buffer_use = f"the {current[0]} tracer is on"
    elif said["enabled"] in ("1", "X"):
        device.main_buffer_use = "events are enabled"
    elif said["first_event"]:
        device.main_buffer_use = "it holds a trace"
