"""Stop a recording at a marker or a delay. The kernel's triggers watch for it, so nothing runs until then."""

import re
from collections.abc import Iterator

from oetrace.codecs.recording import Facts
from oetrace.record.engines.base import Aide, Fault, Job, add_kernel_group
from oetrace.record.probe import Device
from oetrace.record.request import Request

_THREADS_WATCHED = 8192


def is_asked_for(request: Request) -> bool:
    return request.stop_marker is not None or request.stop_delay is not None


def faults(request: Request, device: Device) -> Iterator[Fault]:
    if not is_asked_for(request):
        return
    if not device.is_root:
        yield Fault("only root can have the kernel stop a recording", "record as root")
    elif not device.has_triggers:
        yield Fault("the kernel lacks CONFIG_HIST_TRIGGERS, which stop a recording", add_kernel_group("triggers"))


def _pattern(text: str) -> str:
    """For a filter of tracefs, whose strings have no way to escape their own quotation mark."""
    mark = "'" if '"' in text else '"'
    escaped = re.sub(r"[\\*?\[]", r"\\\g<0>", text)
    return f"{mark}*{escaped}*{mark}"


def aides(job: Job) -> list[Aide]:
    request = job.request
    if not is_asked_for(request):
        return []
    variables = {
        "fault_event": job.folder.rpartition("/")[2].replace("-", "_") + "_fault",
        "marker_pattern": None if request.stop_marker is None else _pattern(request.stop_marker),
        "longest_delay": request.stop_delay,
        "threads_watched": _THREADS_WATCHED,
        "watched_pids": " ".join(map(str, job.pids)),
        "watches_command": bool(request.command),
    }
    return [Aide("stopping", variables)]


def warnings(facts: Facts, side_files: dict[str, bytes]) -> Iterator[str]:
    if re.search(rb"Dropped: [1-9]", side_files.pop("trigger-losses", b"")):
        yield f"--stop-on-delay watched only the first {_THREADS_WATCHED} threads that ran"
    if not facts.has_stopped_itself and (facts.stop_marker is not None or facts.stop_delay is not None):
        yield "the recording ended before the marker or the delay that it was to stop at"
