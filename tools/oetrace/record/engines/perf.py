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
from oetrace.record.aides import files, markers, probes, stopping, threads
from oetrace.record.engines import base, perf_command
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.probing import allocator, functions
from oetrace.record.request import Request

_MAX_MAP_BYTES = 32 << 20
_HIDDEN_ADDRESSES = Fault(
    "the kernel hides its addresses, so its frames will have no names",
    "record as root, after: sysctl -w kernel.kptr_restrict=1",
    is_fatal=False,
)


class Perf(Engine):
    name, output = "perf", "perf.data"
    starts_the_command = True

    def questions(self, request: Request) -> dict[str, str]:
        questions = {"perf usage": "perf record -h", "perf registers": "perf record '--user-regs=?'"}
        if _uses_tracefs(request):
            questions["perf build"] = "perf version --build-options"
        return questions | files.questions(request)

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
        if _uses_tracefs(request):
            yield from tracefs.faults(request.preset, device)
            yield from probes.faults(request, device)
            yield from files.faults(request, device)
            if re.search(r"libtraceevent: \[ *OFF", device.answers["perf build"]):
                fix = 'add to local.conf: PACKAGECONFIG:append:pn-perf = " libtraceevent"'
                yield Fault("perf was built without libtraceevent", fix)
        if request.preset.has_stacks and device.sysctls.get("kptr_restrict", 0) > device.is_root:
            yield _HIDDEN_ADDRESSES

    def script(self, job: Job) -> Script:
        request, device, preset = job.request, job.device, job.request.preset
        if preset.has_probes:
            device.facts.probes, warnings = (allocator if preset.watches_heap else functions).placement(job)
            device.facts.warnings += warnings
        defined = [*probes.events(job), *files.events(job)]
        device.facts.command = command = perf_command.command_for(job, Perf.output, defined)
        needs_mount = device.needs_mount and (_uses_tracefs(request) or stopping.is_asked_for(request))
        aides = [*probes.aides(defined), *threads.aides(job), *files.aides(job)]
        if not (preset.watches_heap or preset.stops_threads or (device.needs_mount and not needs_mount)):
            aides += markers.aides(job)
        return Script(
            "perf.sh",
            {"command": shlex.join(command), "needs_mount": needs_mount, "has_child": "--" in command},
            files=threads.files(job),
            grows="--max-size" not in command,
            keeps_time=not request.command,
            aides=aides,
        )

    def examine(self, result: Result) -> str:
        survey, facts = _survey(result.output), result.facts
        noun = "samples" if result.preset.samples_stacks else "events"
        if not (survey.samples or result.preset.stops_threads):
            cause = "no probed function was called" if facts.probes else "what it watched used no CPU time"
            raise NothingRecordedError(f"perf recorded no {noun}: {result.ending or cause}")
        if survey.lost:
            console.warn(f"the kernel dropped {survey.lost} records, since perf did not keep up: raise --buffer")
        if result.preset.has_stacks or result.preset.counts_page_faults:
            since = f"{result.folder}/prepared"
            facts.file_build_ids = devices.read_build_ids(result.target, survey.unidentified, since)
        if result.preset.has_stacks or facts.events:  # Their fields may point to functions.
            devices.read_kernel_build_ids(result.target, facts)
            result.kallsyms = devices.read_kallsyms(result.target)
            _keep_maps(result, survey.generators)
        return f"{survey.samples} {noun}"


def _keep_maps(result: Result, pids: set[int]) -> None:
    """A program that generates code lists its functions in /tmp. Anyone may put a link there, so none is followed."""
    if pids:
        result.target.run(f"""
            for pid in {" ".join(map(str, sorted(pids)))}; do
                for map in /proc/$pid/root/tmp/perf-$pid.map /tmp/perf-$pid.map; do
                    [ -f $map ] && [ ! -h $map ] || continue
                    tail -c {_MAX_MAP_BYTES} $map >{shlex.quote(result.folder)}/side/perf-$pid.map && break
                done
            done 2>/dev/null; :
        """)


def _uses_tracefs(request: Request) -> bool:
    return request.preset.is_of_whole_system or request.preset.has_probes or bool(request.tracepoints)


def _highest_paranoia(request: Request) -> int:
    """The value of kernel.perf_event_paranoid that still lets any user record this."""
    if not request.preset.samples_stacks or request.tracepoints:
        return -1
    return 2 if request.command or request.processes else 0


class _Survey(NamedTuple):
    samples: int
    lost: int
    unidentified: list[Mmap]  # Mapped files that lack a Build ID.
    generators: set[int]  # The processes that had code that is from no file.


def _survey(path: Path) -> _Survey:
    samples, lost, unidentified = 0, 0, []
    generators = set()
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
                    if mapping.is_code and mapping.is_generated:
                        generators.add(mapping.pid)
    if perf.damage and samples:
        is_ring = any(attribute.overwrites for attribute in perf.attributes)
        advice = "The report may say why." if is_ring else "Is the device's /tmp full?"
        console.warn(f"perf's output is incomplete: {perf.damage}. {advice}")
    return _Survey(samples, lost, unidentified, generators)
