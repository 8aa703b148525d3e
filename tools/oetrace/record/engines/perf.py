"""perf, for samples and for tracepoints, keeping the Build ID of everything that was mapped."""

import re
import shlex
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oetrace.base import console
from oetrace.codecs.perf_file import RECORD_LOST, RECORD_MMAP, RECORD_MMAP2, RECORD_SAMPLE, PerfFile
from oetrace.codecs.perf_mmap import Mmap, parse_mmap
from oetrace.record import device as devices
from oetrace.record import tracefs
from oetrace.record.engines import base
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.presets import SYSTEM_CALLS
from oetrace.record.probe import Device
from oetrace.record.request import Request

DEFAULT_FREQUENCY = 999  # Not 1000, which would keep step with the timer tick.
_FIRST_KERNEL_WITH_BUILD_ID_MMAP = (5, 12)
_DEFAULT_BUFFER_BYTES = 512 << 10  # For each CPU.
_HIDDEN_ADDRESSES = Fault(
    "the kernel hides its addresses, so its frames will have no names",
    "record as root, after: sysctl -w kernel.kptr_restrict=1",
    is_fatal=False,
)


def default_unwinding(machine: str) -> str:
    """Compilers keep frame pointers by default only on aarch64."""
    return "fp" if machine.startswith("aarch64") else "dwarf"


class Perf(Engine):
    name, output = "perf", "perf.data"
    starts_the_command = True

    def questions(self, request: Request) -> dict[str, str]:
        options = {"perf build": "perf version --build-options"} if not request.preset.samples_stacks else {}
        return {"perf usage": "perf record -h", "perf registers": "perf record '--user-regs=?'", **options}

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        if "perf" not in device.programs:
            yield Fault("there is no perf", base.add_feature("tracing-minimal"))
        paranoia = device.sysctls.get("perf_event_paranoid")
        allowed = _highest_paranoia(request)
        if paranoia is None:
            yield Fault("the kernel lacks CONFIG_PERF_EVENTS", base.add_kernel_group("perf"))
        elif paranoia > allowed and not device.is_root:
            fix = f"record as root, or run: sysctl -w kernel.perf_event_paranoid={allowed}"
            yield Fault("perf is restricted for this user", fix, is_fatal=False)  # It may have CAP_PERFMON.
        if not request.preset.samples_stacks:
            yield from tracefs.faults(request.preset, device)
            if re.search(r"libtraceevent: \[ *OFF", device.answers["perf build"]):
                fix = 'add to local.conf: PACKAGECONFIG:append:pn-perf = " libtraceevent"'
                yield Fault("perf was built without libtraceevent", fix)
        if request.preset.has_stacks and device.sysctls.get("kptr_restrict", 0) > device.is_root:
            yield _HIDDEN_ADDRESSES

    def script(self, job: Job) -> Script:
        request = job.request
        job.device.facts.command = command = _command(job)
        return Script(
            "perf.sh",
            {
                "command": shlex.join(command),
                "needs_mount": job.device.needs_mount and not request.preset.samples_stacks,
            },
            grows="--max-size" not in command,
            keeps_time=not request.command,
        )

    def examine(self, result: Result) -> str:
        survey, facts = _survey(result.output), result.facts
        noun = "samples" if result.preset.samples_stacks else "events"
        if not survey.samples:
            raise NothingRecordedError(
                f"perf recorded no {noun}: {result.ending or 'what it watched used no CPU time'}"
            )
        if survey.lost:
            console.warn(f"the kernel dropped {survey.lost} records, since perf did not keep up: raise --buffer")
        if result.preset.has_stacks or result.preset.counts_page_faults:
            since = f"{result.folder}/prepared"
            facts.file_build_ids = devices.read_build_ids(result.target, survey.unidentified, since)
        if result.preset.has_stacks:
            devices.read_kernel_build_ids(result.target, facts)
            result.kallsyms = devices.read_kallsyms(result.target)
        return f"{survey.samples} {noun}"


def _highest_paranoia(request: Request) -> int:
    """The value of kernel.perf_event_paranoid that still lets any user record this."""
    if not request.preset.samples_stacks:
        return -1
    return 2 if request.command or request.processes else 0


def _events(request: Request, device: Device) -> list[str]:
    if request.preset.samples_stacks:
        # The timer, not the cycle counter, whose interrupt many boards leave unconnected.
        return ["-e", "cpu-clock", "-F", str(request.frequency or DEFAULT_FREQUENCY)]
    arguments = ["-c", "1"]
    for event in tracefs.events_for(request.preset, device):
        arguments += ["-e", event.replace("/", ":")]
        # Each of perf's own system calls would give it more to write.
        if event in SYSTEM_CALLS:
            arguments.append("--exclude-perf")
    if request.preset.counts_page_faults:
        arguments += ["-e", "page-faults"]
    return arguments


def _buffer_bytes(job: Job, unwind: str) -> int | None:
    """None for perf's own, which holds only 60 stack dumps. But only root may lock more."""
    request, cpus = job.request, job.device.cpus
    size = _DEFAULT_BUFFER_BYTES * cpus
    if request.buffer_bytes or (
        job.device.is_root and (request.ring or not request.preset.samples_stacks or unwind == "dwarf")
    ):
        size = job.buffer_bytes(cpus * (8 << 20 if request.ring or request.preset.has_system_calls else 2 << 20))
    # perf looks at its limit only after writing a whole buffer, and its file is of little use without its end.
    size = min(size, job.limit_bytes // (1 if request.ring else 4))
    return None if size == _DEFAULT_BUFFER_BYTES * cpus else size


def _command(job: Job) -> list[str]:
    request, device, usage = job.request, job.device, job.device.answers["perf usage"]
    unwind = default_unwinding(device.facts.machine) if request.unwind == "auto" else request.unwind
    command = ["perf", "record", "-o", f"{job.folder}/{Perf.output}"]
    if request.ring:
        # The first event gets the mappings and the names of threads, which later samples still need.
        command += ["-e", "dummy/no-overwrite/"]
    command += _events(request, device)
    if "--sample-cpu" in usage:
        command.append("--sample-cpu")
    if request.preset.has_stacks:
        command += ["--call-graph", "fp" if unwind == "fp" else f"dwarf,{request.stack_bytes}"]
        # A leaf function has its caller in the link register alone, which only newer versions of perf keep unasked.
        # Those that have no names for registers can only keep them all.
        if unwind == "fp" and device.facts.machine.startswith("aarch64") and "--user-regs" in usage:
            command.append("--user-regs=lr" if "lr" in device.answers["perf registers"].split() else "--user-regs")
    if size := _buffer_bytes(job, unwind):
        command += ["-m", f"{base.power_of_two_below(max(16 << 10, size // device.cpus)) >> 10}K"]
    if request.ring:
        command.append("--overwrite")
    elif "--max-size" in usage:
        command += ["--max-size", f"{job.limit_bytes >> 10}K"]
    # perf's own search for Build IDs is slow, writes to ~/.debug and misses callers' files.
    command += ["--no-buildid", "--no-buildid-cache"]
    if "buildid-mmap" in usage and device.kernel_at_least(*_FIRST_KERNEL_WITH_BUILD_ID_MMAP):
        command.append("--buildid-mmap")

    # What wakes a thread, or takes its processor, is mostly outside it. So only samples are limited to it.
    if not request.preset.samples_stacks or not (job.pids or request.command):
        command.append("-a")
    elif job.pids:
        command += ["-p", ",".join(map(str, job.pids))]
    if request.command:
        command.append("--")
        if not request.preset.samples_stacks:
            command += ["sh", "-c", 'echo $$ >"$0" && exec "$@"', f"{job.folder}/focus"]
        command += request.command
    elif request.duration:
        # perf starts this once it is recording, so its own start-up is not counted.
        command += ["--", "sleep", request.seconds]
    return command


class _Survey(NamedTuple):
    samples: int
    lost: int
    unidentified: list[Mmap]  # Mapped files that lack a Build ID.


def _survey(path: Path) -> _Survey:
    samples, lost, unidentified = 0, 0, []
    with path.open("rb") as file:
        perf = PerfFile(file, "perf's output")
        for record in perf.records():
            if record[0] == RECORD_SAMPLE:
                samples += 1
                continue
            with suppress(struct.error):  # The report counts damaged records.
                if record[0] == RECORD_LOST:
                    lost += struct.unpack_from(perf.order + "Q", record[2], record[3] + 8)[0]
                elif record[0] in (RECORD_MMAP, RECORD_MMAP2):
                    mapping = parse_mmap(record, perf.order)
                    if mapping.is_code and mapping.is_file and mapping.inode and not mapping.is_kernel:
                        unidentified.append(mapping)
    if perf.damage and samples:
        is_ring = any(attribute.overwrites for attribute in perf.attributes)
        advice = "The report may say why." if is_ring else "Is the device's /tmp full?"
        console.warn(f"perf's output is incomplete: {perf.damage}. {advice}")
    return _Survey(samples, lost, unidentified)
