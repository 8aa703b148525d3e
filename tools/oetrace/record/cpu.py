"""`oetrace record cpu`: sample call stacks with perf, keeping the Build ID of everything that was mapped."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from oetrace import atomic, console, recording
from oetrace.errors import OetraceError
from oetrace.perfdata.container import RECORD_MMAP, RECORD_MMAP2, RECORD_SAMPLE, PerfFile
from oetrace.perfdata.mmap_record import Mmap, parse_mmap
from oetrace.record import device, session
from oetrace.target.base import Target

_FIRST_KERNEL_WITH_BUILD_ID_MMAP = (5, 12)
MAX_STACK_BYTES = 65528


@dataclass
class CpuRequest:
    command: list[str] = field(default_factory=list)
    processes: list[str] = field(default_factory=list)
    duration: float | None = None
    frequency: int = 999  # Not 1000, which would keep step with the timer tick.
    unwind: str = "auto"
    stack_bytes: int = 8192


@dataclass
class Perf:
    """What the device's perf can do."""

    usage: str
    is_root: bool


def default_unwinding(machine: str) -> str:
    """Compilers keep frame pointers by default only on aarch64."""
    return "fp" if machine.startswith("aarch64") else "dwarf"


def perf_command(request: CpuRequest, facts: recording.Facts, perf: Perf, pids: list[int], data: str) -> list[str]:
    unwind = default_unwinding(facts.machine) if request.unwind == "auto" else request.unwind
    # The timer, not the cycle counter, whose interrupt many boards leave unconnected.
    command = ["perf", "record", "-o", data, "-e", "cpu-clock", "-F", str(request.frequency)]
    if "--sample-cpu" in perf.usage:
        command.append("--sample-cpu")
    command += ["--call-graph", "fp" if unwind == "fp" else f"dwarf,{request.stack_bytes}"]
    if unwind == "dwarf" and perf.is_root:
        command += ["-m", "2M"]  # The default holds only 60 stack dumps, but only root may lock more.
    # perf's own search for Build IDs is slow, writes to ~/.debug and misses callers' files.
    command += ["--no-buildid", "--no-buildid-cache"]
    if "buildid-mmap" in perf.usage and device.kernel_at_least(facts.kernel_release, _FIRST_KERNEL_WITH_BUILD_ID_MMAP):
        command.append("--buildid-mmap")
    if pids:
        command += ["-p", ",".join(map(str, pids))]
    elif not request.command:
        command.append("-a")
    if request.command:
        command += ["--", *request.command]
    elif request.duration:
        # perf starts this once it is sampling, so its own start-up is not counted.
        command += ["--", "sleep", f"{request.duration:f}".rstrip("0").rstrip(".")]
    return command


def record_cpu(target: Target, request: CpuRequest, output: Path) -> int:
    """Write the recording, and return how many samples it holds."""
    facts = recording.Facts(recipe="cpu", engine="perf", command=[])
    device.describe(target, facts)
    perf = _check_programs(target, request)
    pids = device.find_processes(target, request.processes) if request.processes else []

    # The output is opened first: a path that cannot be written should not cost a recording.
    with session.scratch_file(target, "perf.data") as data, atomic.replacing(output, sync=True) as destination:
        facts.command = perf_command(request, facts, perf, pids, data)
        console.note(f"Recording on {target.name}. Ctrl-C stops it and keeps the recording.")
        status = session.run_recorder(target, facts.command, request.duration if request.command else None)
        if not target.run(f"if [ -s {shlex.quote(data)} ]; then echo yes; fi"):
            cause = "it was stopped before it began" if status is None else "its own message above gives the cause"
            raise session.NothingRecordedError(f"perf recorded nothing: {cause}")

        with session.fetched(target, data, output) as perf_data:
            samples, unidentified, order = _survey(perf_data)
            if not samples:
                cause = f"it ended with status {status}" if status else "what it watched used no CPU time"
                raise session.NothingRecordedError(f"perf recorded no samples: {cause}")
            facts.file_build_ids = device.read_build_ids(target, unidentified)
            kallsyms = device.read_kernel(target, facts, order)
            recording.write(destination, facts, kallsyms, perf_data)

    if status:
        console.warn(f"perf or the command ended with status {status}")
    if not re.search(rb"^0*[1-9a-f]", kallsyms, re.MULTILINE):
        console.warn(
            "the kernel hides its addresses: for kernel names, record as root with kernel.kptr_restrict below 2"
        )
    return samples


def _check_programs(target: Target, request: CpuRequest) -> Perf:
    script = "section user; id -u; command -v perf >/dev/null && section perf && perf record -h 2>&1"
    if request.command:
        script += f"\ncommand -v {shlex.quote(request.command[0])} >/dev/null && section command"
    answers = target.sections(script)
    if "perf" not in answers:
        raise OetraceError(f'{target.name} has no perf: add IMAGE_FEATURES += "tracing-minimal" to its image')
    if request.command and "command" not in answers:
        raise OetraceError(f"there is no command '{request.command[0]}' on {target.name}")
    return Perf(answers["perf"].decode(errors="replace"), answers["user"].strip() == b"0")


def _survey(path: Path) -> tuple[int, list[Mmap], str]:
    """The number of samples, the mapped files that lack a Build ID, and the byte order."""
    samples, unidentified = 0, []
    with path.open("rb") as file:
        perf = PerfFile(file, "perf's output")
        for record in perf.records():
            if record[0] == RECORD_SAMPLE:
                samples += 1
            elif record[0] in (RECORD_MMAP, RECORD_MMAP2):
                mapping = parse_mmap(record, perf.order)
                if mapping.is_code and mapping.is_file and mapping.inode and not mapping.is_kernel:
                    unidentified.append(mapping)
    if perf.damage:
        console.warn(f"perf's output is incomplete: {perf.damage}. Is the device's /tmp full?")
    return samples, unidentified, perf.order
