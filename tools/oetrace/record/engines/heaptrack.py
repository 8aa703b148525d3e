"""heaptrack's preloaded library, writing raw: addresses are named on the host."""

from collections.abc import Iterator
from contextlib import suppress

from oetrace.codecs import heaptrack_raw
from oetrace.record import device as devices
from oetrace.record import runpath
from oetrace.record.engines import base
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request

_LIBRARY = "libheaptrack_preload.so"


class Heaptrack(Engine):
    name, output = "heaptrack", "heaptrack.raw"
    why_nothing = "its library was not loaded, as happens with a program that is static, setuid or of another word size"

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        if not device.library(_LIBRARY):
            yield Fault("there is no heaptrack", base.add_feature("tracing-heap"))

    def script(self, job: Job) -> Script:
        preloading = runpath.preloading(job.target, job.device.answers["command"], [str(job.device.library(_LIBRARY))])
        return Script("heaptrack.sh", preloading, grows=True)

    def examine(self, result: Result) -> str:
        allocations, version, paths = 0, 0, set()
        with result.output.open("rb") as file:
            for line in file:
                if line.startswith(b"+"):
                    allocations += 1
                    continue
                with suppress(ValueError):  # The report counts damaged lines.
                    if line.startswith(b"v "):
                        version = heaptrack_raw.format_of(line)
                    elif line.startswith((b"m ", b"x ")):
                        paths.add(heaptrack_raw.path_in(line, version)[0])
        if not allocations:
            cause = result.ending or "the program does not use malloc, or has an allocator of its own"
            raise NothingRecordedError(f"heaptrack recorded no allocations: {cause}")
        files = sorted(path for path in paths if "/" in path)
        result.facts.file_build_ids = devices.read_unchanged_build_ids(
            result.target, files, f"{result.folder}/prepared"
        )
        return f"{allocations} allocations"
