"""Names for file descriptors: those that are open already from /proc, and new ones from a probe in the kernel."""

from collections.abc import Iterator

from oetrace.record.aides import probes
from oetrace.record.aides.probes import Definition
from oetrace.record.engines.base import Aide, Fault, Job, add_kernel_group
from oetrace.record.probe import Device
from oetrace.record.request import Request


def questions(request: Request) -> dict[str, str]:
    # Its second argument starts with the file's name. Newer kernels call it do_file_open.
    finding = "grep -m 1 -E ' T do_fil[pe]_open$' /proc/kallsyms 2>/dev/null"
    return {"opening function": finding} if request.preset.names_files else {}


def _can_probe(device: Device) -> bool:
    return device.has_kprobes and bool(device.answers["opening function"]) and probes.machine_of(device) is not None


def faults(request: Request, device: Device) -> Iterator[Fault]:
    if request.preset.names_files and device.tracefs and not _can_probe(device):
        problem = "the kernel lacks CONFIG_KPROBE_EVENTS, so files that are opened meanwhile will have no names"
        yield Fault(problem, add_kernel_group("probes"), is_fatal=False)


def events(job: Job) -> list[Definition]:
    machine = probes.machine_of(job.device)
    if not (job.request.preset.names_files and machine and _can_probe(job.device)):
        return []
    fetch = f"path=+0(+0({probes.register(machine, probes.FIRST_ARGUMENTS[machine][1])})):string"
    function = job.device.answers["opening function"].split()[-1]
    return [Definition(f"{probes.group_of(job)}/opening", False, function, [fetch], has_stack=False)]


def aides(job: Job) -> list[Aide]:
    return [Aide("files", {})] if job.request.preset.names_files else []
