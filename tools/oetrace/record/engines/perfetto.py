"""Perfetto, as tracebox or as separate programs, with daemons and sockets of our own."""

from collections.abc import Iterator
from dataclasses import replace
from shlex import quote

from oetrace.record import tracefs
from oetrace.record.engines import base, perfetto_config, perfetto_heap, perfetto_output
from oetrace.record.engines.base import Engine, Fault, Job, Result, Script
from oetrace.record.engines.perfetto_config import HEAP, KERNEL_EVENTS, PROCESSES, SAMPLER
from oetrace.record.presets import Preset
from oetrace.record.probe import Device
from oetrace.record.request import Request
from oetrace.record.shell import Variables

_CONFIG = "perfetto.cfg"


def _box(device: Device) -> str:
    return "tracebox" if "tracebox" in device.programs else ""


def _can_sample(device: Device) -> bool:
    return "traced_perf" in (device.answers["tracebox usage"] if _box(device) else device.programs)


class Perfetto(Engine):
    name, output = "perfetto", "trace.perfetto"

    def questions(self, request: Request) -> dict[str, str]:
        return {
            "tracebox usage": "tracebox",
            "perfetto version": "tracebox --version || perfetto --version",
            "page size": "grep -m 1 KernelPageSize /proc/self/smaps",
        }

    def takes_every_process(self, preset: Preset) -> bool:
        return not preset.watches_heap

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        sources = perfetto_config.sources_for(request)
        if not (_box(device) or {"perfetto", "traced", "traced_probes"} <= device.programs):
            yield Fault("there is no Perfetto", base.add_feature("tracing-perfetto"))
            return
        if SAMPLER in sources and not _can_sample(device):
            yield Fault(
                f"this Perfetto has no traced_perf, so it cannot take call stacks (data source {SAMPLER})",
                "use --engine perf, or meta-tracing's own tracebox, which tracing-perfetto installs by default",
                # The rest of the user's own config may still be of use.
                is_fatal=request.config is None or set(sources) <= {SAMPLER, PROCESSES},
            )
        if HEAP in sources:
            yield from perfetto_heap.faults(request, device)
        if KERNEL_EVENTS in sources:
            yield from tracefs.faults(request.preset, device)
            if device.main_buffer_use and not (request.preset.follows_kernel_calls and device.graph_is_in_use):
                yield tracefs.in_use(device, device.main_buffer_use)

    def process_faults(self, job: Job) -> Iterator[Fault]:
        if HEAP in perfetto_config.sources_for(job.request) and perfetto_heap.is_installed(job.device):
            yield from perfetto_heap.dormancy_faults(job)

    def config(self, job: Job) -> tuple[str, int | None]:
        """With the function graph's depth, where we have to set that ourselves."""
        return perfetto_config.without_unknown_depth(perfetto_config.config_for(job.request, job), job.device)

    def script(self, job: Job) -> Script:
        device, sources = job.device, perfetto_config.sources_for(job.request)
        # The supervisor keeps the time, since Perfetto's would run while its data sources are still starting.
        config, depth = self.config(replace(job, request=replace(job.request, duration=None)))
        has_heapprofd = HEAP in sources and perfetto_heap.is_installed(device)
        variables: Variables = {
            "box": _box(device),
            "is_root": device.is_root,
            "uses_tracefs": KERNEL_EVENTS in sources,
            "functions": " ".join(perfetto_config.kernel_functions(config)),
            "depth": depth if depth and KERNEL_EVENTS in sources else None,
            "has_sampler": SAMPLER in sources and _can_sample(device),
            "heapprofd_socket": perfetto_heap.socket(job) if has_heapprofd else None,
            **(perfetto_heap.preloading(job) if has_heapprofd and job.request.command else {}),
        }
        return Script("perfetto.sh", variables, files={_CONFIG: config}, grows=job.request.config is not None)

    def examine(self, result: Result) -> str:
        facts = result.facts
        facts.config = result.target.run(f"cat {quote(result.folder)}/{_CONFIG}").decode(errors="replace")
        sources = perfetto_config.data_sources(facts.config)
        if result.preset.watches_heap and HEAP in sources:
            perfetto_output.silent_sources(result, [HEAP])  # The other sources only name its processes.
        else:
            facts.warnings += perfetto_output.silent_sources(result, sources)
        if {SAMPLER, HEAP} & set(sources) and "sched_process_fork" not in facts.config:
            facts.focus = []  # Such a config has a scope of its own, and cannot tell the command's children.
        return f"{result.output.stat().st_size >> 10} KiB of trace"
