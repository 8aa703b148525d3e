"""Perfetto, as tracebox or as separate programs, with daemons and sockets of our own."""

import mmap
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from oetrace import wire
from oetrace.record import tracefs
from oetrace.record.engines import base, perfetto_config
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request

_CONFIG = "perfetto.cfg"
_SAMPLER, _KERNEL_EVENTS, _PROCESSES = "linux.perf", "linux.ftrace", "linux.process_stats"
# The field of a TracePacket that shows a data source at work.
_PACKET_FIELDS = {_KERNEL_EVENTS: 1, "linux.sys_stats": 7, "track_event": 11, "android.heapprofd": 37, _SAMPLER: 66}
_COMPRESSED_FIELD, _BUNDLE_EVENT_FIELD, _BUNDLE_COMPACT_FIELD = 50, 2, 4
_WHY_SILENT = {
    _SAMPLER: "it needs traced_perf, which only a Perfetto built with clang has, and a process that runs",
    _KERNEL_EVENTS: "none of its events occurred, or the kernel lacks them or the functions that it names",
    "android.heapprofd": "no tracebox has heapprofd, so use 'oetrace record heap'",
}
# traced_probes leaves these as it set them.
_SETTINGS = (
    *("tracing_on", "buffer_size_kb", "trace_clock", "buffer_percent", "max_graph_depth", "current_tracer"),
    *("set_graph_function", "set_ftrace_filter", "set_event_pid", "options/event-fork", "options/overwrite"),
)

_SHARED = """
export PERFETTO_PRODUCER_SOCK_NAME="$folder/producer" PERFETTO_CONSUMER_SOCK_NAME="$folder/consumer"
daemon() {{
    {box} "$1" &
    undo_later "end_process $!"
}}
# offered SOURCE: the last daemon that was started has announced it.
offered() {{
    tries=0
    until {box} perfetto --query 2>/dev/null | grep -qF "$1"; do
        alive $! && [ $((tries += 1)) -lt 300 ] || {{ echo "Perfetto's data source $1 did not start"; return 1; }}
        nap
    done
}}
"""


def _box(device: Device) -> str:
    return "tracebox" if "tracebox" in device.programs else ""


def _sources(request: Request) -> list[str]:
    if request.config is not None:
        return perfetto_config.data_sources(request.config)
    return [_KERNEL_EVENTS, *[_SAMPLER] * (request.recipe in ("cpu", "blocked"))]


def _can_sample(device: Device) -> bool:
    return "traced_perf" in (device.answers["tracebox usage"] if _box(device) else device.programs)


class Perfetto(Engine):
    name, output = "perfetto", "trace.perfetto"

    def questions(self, request: Request) -> dict[str, str]:
        return {"tracebox usage": "tracebox", "perfetto version": "tracebox --version || perfetto --version"}

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        sources = _sources(request)
        if not (_box(device) or {"perfetto", "traced", "traced_probes"} <= device.programs):
            yield Fault("there is no Perfetto", base.add_feature("tracing-perfetto"))
            return
        if _SAMPLER in sources and not _can_sample(device):
            yield Fault(
                f"this Perfetto has no traced_perf, so it cannot take call stacks (data source {_SAMPLER})",
                "use --engine perf, or meta-oe's recipe from wrynose on, which builds it with clang",
                # The rest of the user's own config may still be of use.
                is_fatal=request.config is None or set(sources) <= {_SAMPLER, _PROCESSES},
            )
        if _KERNEL_EVENTS in sources:
            yield from tracefs.faults(request.recipe, device)
            if device.main_buffer_use and not (request.recipe == "funcgraph" and device.graph_is_in_use):
                yield tracefs.in_use(device, device.main_buffer_use)

    def config(self, job: Job) -> tuple[str, int | None]:
        """With the function graph's depth, where we have to set that ourselves."""
        size = min(job.buffer_bytes(perfetto_config.DEFAULT_BUFFER_BYTES), job.limit_bytes)
        config = perfetto_config.config_for(job.request, job.device, size, job.pids)
        return perfetto_config.without_unknown_depth(config, job.device)

    def script(self, job: Job) -> Script:
        device, sources, box = job.device, _sources(job.request), _box(job.device)
        # The supervisor keeps the time, since Perfetto's would run while its data sources are still starting.
        config, depth = self.config(replace(job, request=replace(job.request, duration=None)))
        set_depth = [f"echo {depth} >{device.tracefs}/max_graph_depth"] if depth and _KERNEL_EVENTS in sources else []
        steps = [f"keep {device.tracefs}/{name}" for name in _SETTINGS] if _KERNEL_EVENTS in sources else []
        steps += ["keep /proc/sys/kernel/kptr_restrict"] * device.is_root
        if _KERNEL_EVENTS in sources:
            # Also if traced_probes dies, which would leave the kernel tracing.
            steps.append(f"undo_later 'echo 0 >{device.tracefs}/events/enable; echo >{device.tracefs}/trace'")
            # Perfetto 31 takes this switch, which is on from boot, as a sign that someone else is tracing.
            steps.append(f"echo 0 >{device.tracefs}/tracing_on")
        steps += ["daemon traced", "daemon traced_probes", f"offered {_PROCESSES}"]
        if _SAMPLER in sources and _can_sample(device):
            steps += ["daemon traced_perf", f"offered {_SAMPLER}"]
        files = f'-c "$folder/{_CONFIG}" -o "$folder/{self.output}"'
        # Some versions reset the depth when they start.
        steps += [*set_depth, f'{box} perfetto --background-wait --txt {files} >"$folder/client"', *set_depth]
        until_it_ends = 'read -r client <"$folder/client"; while alive "$client"; do sleep 1; done'
        return Script(
            prepare="\n".join([tracefs.mount(device), *(f"{step} || return" for step in steps)]),
            launch=job.command_or_wait() if job.request.command else until_it_ends,
            conclude='read -r client <"$folder/client" && end_process "$client"',
            shared=_SHARED.format(box=box),
            files={_CONFIG: config},
            grows=job.request.config is not None,
        )

    def examine(self, result: Result) -> str:
        """perfetto exits with 0 even if no data source wrote anything."""
        facts = result.facts
        facts.config = result.target.run(f"cat {quote(result.folder)}/{_CONFIG}").decode(errors="replace")
        fields = _packet_fields(result.output)
        checked = [name for name in perfetto_config.data_sources(facts.config) if name in _PACKET_FIELDS]
        silent = [name for name in checked if not fields[_PACKET_FIELDS[name]] and not fields[_COMPRESSED_FIELD]]
        faults = [
            f"the data source {name} wrote nothing: {_WHY_SILENT.get(name, 'nothing offers it')}" for name in silent
        ]
        if silent and silent == checked:
            raise NothingRecordedError("; ".join(faults))
        facts.warnings += faults
        return f"{result.output.stat().st_size >> 10} KiB of trace"


def _packet_fields(path: Path) -> Counter[int]:
    """How many packets have each field. A bundle of kernel events counts only if it holds some."""
    counts: Counter[int] = Counter()
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        suppress(wire.WireError),
    ):
        for _, start, end in wire.fields(data, 0, len(data)):
            for number, inner, inner_end in wire.fields(data, start, end):
                if number == _PACKET_FIELDS[_KERNEL_EVENTS] and not counts[number]:
                    parts = {part for part, first, last in wire.fields(data, inner, inner_end) if last > first}
                    counts[number] += bool(parts & {_BUNDLE_EVENT_FIELD, _BUNDLE_COMPACT_FIELD})
                else:
                    counts[number] += 1
    return counts
