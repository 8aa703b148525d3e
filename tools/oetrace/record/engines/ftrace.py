"""The kernel's function_graph tracer, driven through tracefs by the shell alone."""

import re
from collections.abc import Iterator

from oetrace.codecs.recording import Facts
from oetrace.record import tracefs
from oetrace.record.aides import markers
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.presets import Preset
from oetrace.record.probe import Device
from oetrace.record.request import Request

# From here on, function_graph can have a buffer of its own, and follows that buffer's PIDs.
_FIRST_KERNEL_WITH_GRAPH_INSTANCES = (6, 11)
_TEXT_BYTES_PER_BUFFER_BYTE = 4
_SMALLEST_BUFFER_KB = 16


def _has_instances(device: Device) -> bool:
    return device.kernel_at_least(*_FIRST_KERNEL_WITH_GRAPH_INSTANCES)


class Ftrace(Engine):
    name, output = "ftrace", "ftrace.txt"
    leftovers = ("statistics", "names")

    def takes_every_process(self, preset: Preset) -> bool:
        return False

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        yield from tracefs.faults(request.preset, device)
        if device.main_buffer_use and not (_has_instances(device) or device.graph_is_in_use):
            yield tracefs.in_use(device, device.main_buffer_use)

    def script(self, job: Job) -> Script:
        request, device = job.request, job.device
        size = min(job.buffer_bytes(16 << 20), job.limit_bytes // _TEXT_BYTES_PER_BUFFER_BYTE)
        instance = f"{device.tracefs}/instances/{job.folder.rpartition('/')[2]}"
        variables = {
            "buffer": instance if _has_instances(device) else device.tracefs,
            "buffer_kb": max(_SMALLEST_BUFFER_KB, size // device.cpus >> 10),
            "overwrite": int(request.ring),
            "depth": request.depth,
            "roots": " ".join(request.roots),
            "filters": " ".join(request.filters + request.roots if request.filters else []),
            "pids": " ".join(map(str, job.pids)),
            "limit_blocks": job.limit_blocks,
        }
        # In the main buffer, markers are a part of the graph.
        return Script("ftrace.sh", variables, aides=markers.aides(job) if _has_instances(device) else [])

    def examine(self, result: Result) -> str:
        with result.output.open("rb") as file:
            calls = sum(b"()" in line for line in file)
        if not calls:
            cause = result.ending or "none of those functions was called, or not by those processes"
            raise NothingRecordedError(f"ftrace recorded no calls: {cause}")
        return f"{calls} calls"

    def note_leftovers(self, facts: Facts, leftovers: dict[str, str]) -> None:
        facts.thread_names = dict(re.findall(r"^(\d+) (.*)$", leftovers["names"], re.MULTILINE))
        losses = "commit overrun|dropped events" if facts.ring else "overrun|commit overrun|dropped events"
        if lost := sum(map(int, re.findall(rf"^(?:{losses}): (\d+)", leftovers["statistics"], re.MULTILINE))):
            facts.warnings.append(
                f"the kernel dropped {lost} events once its buffer was full: "
                "record less with --root, --filter or --depth, or raise --buffer"
            )
