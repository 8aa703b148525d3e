"""The command line of `perf record` for a job."""

import re

from oetrace.record import tracefs
from oetrace.record.aides import threads
from oetrace.record.aides.probes import Definition
from oetrace.record.engines import base
from oetrace.record.engines.base import Job
from oetrace.record.presets import SYSTEM_CALLS
from oetrace.record.probe import Device
from oetrace.record.request import MAX_STACK_BYTES, Request

DEFAULT_FREQUENCY = 999  # Not 1000, which would keep step with the timer tick.
_FIRST_KERNEL_WITH_BUILD_ID_MMAP = (5, 12)
_DEFAULT_BUFFER_BYTES = 512 << 10  # For each CPU.
_WITHOUT_STACK = "/call-graph=no/"
# The timer, not the cycle counter, whose interrupt many boards leave unconnected.
_TIMER = "cpu-clock"


def _unwinding(request: Request, machine: str) -> str:
    """Compilers keep frame pointers by default only on aarch64."""
    if request.unwind != "auto":
        return request.unwind
    return "fp" if machine.startswith("aarch64") and not request.preset.stops_threads else "dwarf"


def _at_frequency(counter: str, frequency: int) -> str:
    """For one among tracepoints, each of which is recorded every time."""
    if re.search(r"[/,](period|freq)=", counter) or counter.startswith("mem:"):
        return counter
    if with_terms := re.fullmatch(r"([^/]+/[^/]+)(/\w*)", counter):
        return f"{with_terms[1]},freq={frequency}{with_terms[2]}"
    name, _, modifiers = counter.partition(":")
    return f"{name}/freq={frequency}/{modifiers}"


def _sampled_events(request: Request) -> list[str]:
    frequency = request.frequency or DEFAULT_FREQUENCY
    if request.tracepoints and not request.frequency:
        events = [_at_frequency(event, frequency) if event in request.counters else event for event in request.events]
        return ["-c", "1", *(word for event in events for word in ("-e", event))]
    return [*(word for event in request.events or [_TIMER] for word in ("-e", event)), "-F", str(frequency)]


def _events(request: Request, device: Device, defined: list[Definition]) -> list[str]:
    preset = request.preset
    if preset.samples_stacks:
        return _sampled_events(request)
    arguments = ["-c", "1"]
    own = tracefs.events_for(preset, device)
    for event in dict.fromkeys([*own, *request.tracepoints]):
        needs_no_stack = preset.stacks_at and event not in (*preset.stacks_at, *request.tracepoints)
        arguments += ["-e", event.replace("/", ":") + (_WITHOUT_STACK if needs_no_stack else "")]
        # Each of perf's own system calls would give it more to write.
        if event in SYSTEM_CALLS or event.startswith("syscalls/"):
            arguments.append("--exclude-perf")
    for definition in defined:
        arguments += ["-e", definition.event.replace("/", ":") + ("" if definition.has_stack else _WITHOUT_STACK)]
    if preset.counts_page_faults:
        arguments += ["-e", "page-faults"]
    if preset.stops_threads:
        arguments += ["-e", "context-switches"]
    for counter in [*([f"{_TIMER}:I"] if preset.samples_beside_tracepoints else []), *request.counters]:
        arguments += ["-e", _at_frequency(counter, request.frequency or DEFAULT_FREQUENCY)]
    return arguments


def _buffer_bytes(job: Job, unwind: str) -> int | None:
    """None for perf's own, which holds only 60 stack dumps. But only root may lock more."""
    request, cpus = job.request, job.device.cpus
    size = _DEFAULT_BUFFER_BYTES * cpus
    if request.buffer_bytes or (
        job.device.is_root and (request.ring or not request.preset.samples_stacks or unwind == "dwarf")
    ):
        preset = request.preset
        is_busy = request.ring or preset.has_system_calls or preset.has_probes or preset.stops_threads
        size = job.buffer_bytes(cpus * (8 << 20 if is_busy else 2 << 20))
    # perf looks at its limit only after writing a whole buffer, and its file is of little use without its end.
    size = min(size, job.limit_bytes // (1 if request.ring else 4))
    return None if size == _DEFAULT_BUFFER_BYTES * cpus else size


def command_for(job: Job, output: str, defined: list[Definition]) -> list[str]:
    request, device, usage = job.request, job.device, job.device.answers["perf usage"]
    unwind = _unwinding(request, device.facts.machine)
    command = ["perf", "record", "-o", f"{job.folder}/{output}"]
    if request.ring:
        # The first event gets the mappings and the names of threads, which later samples still need.
        command += ["-e", "dummy/no-overwrite/"]
    command += _events(request, device, defined)
    if "--sample-cpu" in usage:
        command.append("--sample-cpu")
    if request.preset.has_stacks:
        # There is one dump for each thread, so it may as well be whole.
        stack_bytes = MAX_STACK_BYTES if request.preset.stops_threads else request.stack_bytes
        command += ["--call-graph", "fp" if unwind == "fp" else f"dwarf,{stack_bytes}"]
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

    if request.preset.is_of_whole_system or not (job.pids or request.command):
        command.append("-a")
    elif job.pids:
        command += ["-p", ",".join(map(str, job.pids))]
    if request.command:
        command.append("--")
        if request.preset.is_of_whole_system:
            command += ["sh", "-c", 'echo $$ >"$0" && exec "$@"', f"{job.folder}/focus"]
        command += request.command
    elif request.preset.stops_threads:
        command += ["--", *threads.stopping_command(job)]
    elif request.duration:
        # perf starts this once it is recording, so its own start-up is not counted.
        command += ["--", "sleep", request.seconds]
    return command
