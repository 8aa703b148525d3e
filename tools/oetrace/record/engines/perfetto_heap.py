"""heapprofd, as this layer's tracebox has it: one daemon, to which a preloaded library connects."""

from collections.abc import Iterator

from oetrace.record import runpath
from oetrace.record.engines import base
from oetrace.record.engines.base import Fault, Job
from oetrace.record.probe import Device
from oetrace.record.request import Request
from oetrace.record.shell import Variables

_LIBRARY = "libheapprofd_glibc_preload.so"
_DORMANT_MAPPING = "/memfd:heapprofd-doorbell"


def is_installed(device: Device) -> bool:
    return "heapprofd" in device.answers["tracebox usage"] and device.library(_LIBRARY) is not None


def faults(request: Request, device: Device) -> Iterator[Fault]:
    if not is_installed(device):
        yield Fault(
            "this Perfetto has no heapprofd, which only meta-tracing's tracebox has, and only with glibc",
            base.add_feature("tracing-perfetto"),
            is_fatal=request.config is None,  # The rest of the user's own config may still be of use.
        )
    elif request.processes and not device.is_root:
        yield Fault("this user may not wake the profiler in a running process", "record as root")


def dormancy_faults(job: Job) -> Iterator[Fault]:
    """Each process of -p must have been started with the library."""
    script = "".join(f"grep -qF {_DORMANT_MAPPING} /proc/{pid}/maps || echo {pid}\n" for pid in job.pids)
    lacking = job.target.run(script).decode().split() if job.pids else []
    if lacking:
        yield Fault(
            f"process {', '.join(lacking)} was not started with heapprofd's dormant library",
            f"add its service to TRACING_HEAP_SERVICES, or start it with LD_PRELOAD={job.device.library(_LIBRARY)} "
            "PERFETTO_HEAPPROFD_DORMANT=1",
        )


def socket(job: Job) -> str:
    """A service may run as another user, or have a /tmp of its own."""
    if job.request.command or not job.device.is_root:
        return f"{job.folder}/heapprofd"
    return f"/run/{job.folder.rpartition('/')[2]}.heapprofd"


def preloading(job: Job) -> Variables:
    libraries = [str(job.device.library(_LIBRARY))]
    return runpath.preloading(job.target, job.device.answers["command"], libraries, wraps_dlopen=False)
