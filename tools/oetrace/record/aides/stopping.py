"""Stop a recording at a marker or a delay. The kernel's triggers watch for it, so nothing runs until then."""

import re
from collections.abc import Iterator

from oetrace.codecs.recording import Facts
from oetrace.record.aides.probes import group_of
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


def _filter(request: Request) -> str:
    """Only for plain parts of a text: some kernels match no pattern with a wildcard or an escape against a marker."""
    return " && ".join(f'buf ~ "*{part}*"' for part in request.stop_marker_parts)


def aides(job: Job) -> list[Aide]:
    request = job.request
    if not is_asked_for(request):
        return []
    variables = {
        "fault_event": f"{group_of(job)}_fault",
        "marker_filter": _filter(request),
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
