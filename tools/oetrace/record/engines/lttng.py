"""LTTng, from starting its daemon to destroying the session."""

import re
from collections.abc import Iterator

from oetrace.record import runpath
from oetrace.record.engines import base
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request
from oetrace.record.shell import Variables

_MALLOC_WRAPPER = "liblttng-ust-libc-wrapper.so"
_SUBBUFFERS = 8
_SMALLEST_SUBBUFFER_BYTES = 64 << 10


class Lttng(Engine):
    name, output = "lttng", "ctf"

    def questions(self, request: Request) -> dict[str, str]:
        places = "/sys/module/lttng_tracer /proc/lttng /lib/modules/$(uname -r)/modules.dep*"
        return {"lttng modules": f"ls -d {places} 2>/dev/null | grep lttng; grep -lE 'lttng.tracer' {places} 2>&-"}

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        fix = base.add_feature("tracing-lttng")
        if not {"lttng", "lttng-sessiond"} <= device.programs:
            yield Fault("there is no lttng", fix)
        elif request.preset.watches_heap:
            if not device.library(_MALLOC_WRAPPER):
                yield Fault("there is no lttng-ust", fix)
        elif not device.answers["lttng modules"]:
            yield Fault("there is no lttng-modules for this kernel", fix)
        elif not device.is_root:
            yield Fault("LTTng traces the kernel only for root", "record as root")

    def script(self, job: Job) -> Script:
        request, preset, wrapper = job.request, job.request.preset, job.device.library(_MALLOC_WRAPPER)
        variables: Variables = {
            "subbuffers": _SUBBUFFERS,
            "subbuffer_bytes": _subbuffer_bytes(job),
            "is_ring": request.ring,
            "watches_heap": preset.watches_heap,
            "has_system_calls": preset.has_system_calls,
            "counts_page_faults": preset.counts_page_faults,
            "further_events": " ".join(map(_lttng_name, request.tracepoints)),
            "has_user_space": wrapper is not None,
        }
        if preset.watches_heap and wrapper:
            libraries = [wrapper, wrapper.replace("-libc-wrapper", "-dl")]
            variables = {**variables, **runpath.preloading(job.target, job.device.answers["command"], libraries)}
        return Script("lttng.sh", variables, grows=not request.ring)

    def examine(self, result: Result) -> str:
        streams = [path for path in result.output.rglob("*") if path.is_file() and path.parent.name != "index"]
        size = sum(path.stat().st_size for path in streams if path.name != "metadata")
        if not size:
            raise NothingRecordedError(f"LTTng recorded no events: {result.ending or 'no program reported to it'}")
        if not result.facts.ring and (lost := re.search(r"\d+ (events were discarded|packets were lost)", result.log)):
            result.facts.warnings.append(f"{lost[0]}, since LTTng did not keep up: raise --buffer")
        return f"{size >> 10} KiB of events"


def _lttng_name(tracepoint: str) -> str:
    """LTTng puts the group in front, where the kernel's name lacks it."""
    group, _, name = tracepoint.partition("/")
    return name if name.startswith(group) else f"{group}_{name}"


def _subbuffer_bytes(job: Job) -> int:
    request, cpus = job.request, job.device.cpus
    is_busy = request.ring or request.preset.has_system_calls or request.preset.watches_heap
    size = min(job.buffer_bytes(cpus * (8 << 20 if is_busy else 2 << 20)), job.limit_bytes // 2) // cpus
    return base.power_of_two_below(max(_SMALLEST_SUBBUFFER_BYTES, size // _SUBBUFFERS))
