"""Probes for the functions that the user named."""

from oetrace.base.errors import OetraceError
from oetrace.codecs.probes import Candidates, Placement
from oetrace.record import device as devices
from oetrace.record.aides.probes import machine_of
from oetrace.record.device_file import real_path
from oetrace.record.engines.base import Job
from oetrace.record.probing import programs


def placement(job: Job) -> Placement:
    request, facts = job.request, job.device.facts
    assert request.find_probes is not None
    paths = [real_path(job.target, path) or path for path in request.probed_files] or list(programs.files_of(job))
    build_ids = devices.read_present_build_ids(job.target, paths)
    if request.probed_files and (lacking := [path for path in paths if path not in build_ids]):
        raise OetraceError(f"{lacking[0]} on {job.device.name} is not there, or is not an ELF file with a Build ID")
    devices.read_kernel_build_ids(job.target, facts)
    kallsyms = b"" if request.probed_files else devices.read_kallsyms(job.target)
    return request.find_probes(Candidates(build_ids, facts.kernel_build_id, kallsyms, machine_of(job.device) or 0))
