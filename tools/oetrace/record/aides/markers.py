"""Keep what programs write to trace_marker. It goes only to the kernel's main buffer, which perf cannot read."""

import re
from collections.abc import Iterator

from oetrace.base import console
from oetrace.codecs.recording import Facts
from oetrace.record.engines.base import Aide, Job

_DEFAULT_BYTES_PER_CPU, _SMALLEST_KB = 2 << 20, 16
_TEXT_BYTES_PER_BUFFER_BYTE = 4


def aides(job: Job) -> list[Aide]:
    request, device = job.request, job.device
    if not (request.has_markers and device.is_root and device.tracefs):
        return []
    if device.main_buffer_use:
        console.warn(
            f"markers are left out, since someone else is using the kernel's tracer ({device.main_buffer_use})"
        )
        return []
    # They get a quarter of what the engine may take.
    memory = job.buffer_bytes(4 * device.cpus * _DEFAULT_BYTES_PER_CPU) // 4
    size = min(memory, job.limit_bytes // 4 // _TEXT_BYTES_PER_BUFFER_BYTE)
    variables = {"markers_kb": max(_SMALLEST_KB, size // device.cpus >> 10), "markers_overwrite": int(request.ring)}
    return [Aide("markers", variables)]


def warnings(facts: Facts, side_files: dict[str, bytes]) -> Iterator[str]:
    lost = sum(map(int, re.findall(rb"(?m)^(?:overrun|dropped events): (\d+)", side_files.pop("marker-losses", b""))))
    if lost and not facts.ring:
        yield f"the kernel dropped {lost} markers once its buffer was full: raise --buffer"
