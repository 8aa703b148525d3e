"""Perfetto, as tracebox or as separate programs, with daemons and sockets of our own."""

from collections.abc import Iterator
from dataclasses import replace
from shlex import quote

from oetrace.record import tracefs
from oetrace.record.engines import base, perfetto_config, perfetto_heap, perfetto_output
from oetrace.record.engines.base import Engine, Fault, Job, Result, Script
from oetrace.record.engines.perfetto_config import HEAP, KERNEL_EVENTS, PROCESSES, SAMPLER
from oetrace.record.probe import Device
from oetrace.record.request import Request

_CONFIG = "perfetto.cfg"
# traced_probes leaves these as it set them.
_SETTINGS = (
    *("tracing_on", "buffer_size_kb", "trace_clock", "buffer_percent", "max_graph_depth", "current_tracer"),
    *("set_graph_function", "set_ftrace_filter", "set_event_pid", "options/event-fork", "options/overwrite"),
)

_SHARED = """
export PERFETTO_PRODUCER_SOCK_NAME="$folder/producer" PERFETTO_CONSUMER_SOCK_NAME="$folder/consumer"
# daemon NAME [VARIABLE=VALUE]
daemon() {{
    env ${{2:+"$2"}} {box} "$1" &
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
# traced_perf says nothing when it is ready, and drops stacks for as long as it reads the kernel's symbols.
await_sampler() {{
    tries=0 quiet=0
    while [ $quiet -lt 2 ] && alive "$sampler" && [ $((tries += 1)) -lt 100 ]; do
        case $(ls -l "/proc/$sampler/fd") in
        *kallsyms*) quiet=0 ;;
        *perf_event*) quiet=$((quiet + 1)) ;;
        esac
        nap
    done
}}
"""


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

    def takes_every_process(self, recipe: str) -> bool:
        return recipe != "heap"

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
            yield from tracefs.faults(request.recipe, device)
            if device.main_buffer_use and not (request.recipe == "funcgraph" and device.graph_is_in_use):
                yield tracefs.in_use(device, device.main_buffer_use)

    def config(self, job: Job) -> tuple[str, int | None]:
        """With the function graph's depth, where we have to set that ourselves."""
        return perfetto_config.without_unknown_depth(perfetto_config.config_for(job.request, job), job.device)

    def script(self, job: Job) -> Script:
        device, sources, box = job.device, perfetto_config.sources_for(job.request), _box(job.device)
        # The supervisor keeps the time, since Perfetto's would run while its data sources are still starting.
        config, depth = self.config(replace(job, request=replace(job.request, duration=None)))
        has_sampler = SAMPLER in sources and _can_sample(device)
        has_heapprofd = HEAP in sources and perfetto_heap.is_installed(device)

        steps = ["keep /proc/sys/kernel/kptr_restrict"] if device.is_root else []
        if KERNEL_EVENTS in sources:
            steps += _tracefs_steps(device, config)
        steps += ["daemon traced", "daemon traced_probes", f"offered {PROCESSES}"]
        if has_sampler:
            steps += ["daemon traced_perf", "sampler=$!", f"offered {SAMPLER}"]
        if has_heapprofd:
            perfetto_heap.check_dormant(job)
            steps += [*perfetto_heap.steps(job), f"offered {HEAP}"]
        files = f'-c "$folder/{_CONFIG}" -o "$folder/{self.output}"'
        set_depth = [f"echo {depth} >{device.tracefs}/max_graph_depth"] if depth and KERNEL_EVENTS in sources else []
        # Some versions reset the depth when they start.
        steps += [*set_depth, f'{box} perfetto --background-wait --txt {files} >"$folder/client"', *set_depth]
        if has_sampler:
            steps.append("await_sampler")

        launch = 'read -r client <"$folder/client"; while alive "$client"; do sleep 1; done'
        if job.request.command:
            launch = f"{perfetto_heap.preloading(job) if has_heapprofd else ':'}\n{job.command_or_wait()}"
        return Script(
            prepare="\n".join([tracefs.mount(device), *(f"{step} || return" for step in steps)]),
            launch=launch,
            conclude='read -r client <"$folder/client" && end_process "$client"',
            shared=_SHARED.format(box=box) + tracefs.ADD_FUNCTION,
            files={_CONFIG: config},
            grows=job.request.config is not None,
        )

    def examine(self, result: Result) -> str:
        facts = result.facts
        facts.config = result.target.run(f"cat {quote(result.folder)}/{_CONFIG}").decode(errors="replace")
        sources = perfetto_config.data_sources(facts.config)
        if facts.recipe == "heap" and HEAP in sources:
            perfetto_output.silent_sources(result, [HEAP])  # The other sources only name its processes.
        else:
            facts.warnings += perfetto_output.silent_sources(result, sources)
        if {SAMPLER, HEAP} & set(sources) and "sched_process_fork" not in facts.config:
            facts.focus = []  # Such a config has a scope of its own, and cannot tell the command's children.
        return f"{result.output.stat().st_size >> 10} KiB of trace"


def _tracefs_steps(device: Device, config: str) -> list[str]:
    top = device.tracefs
    steps = [f"keep {top}/{name}" for name in _SETTINGS]
    # Also if traced_probes dies, which would leave the kernel tracing.
    steps.append(f"undo_later 'echo 0 >{top}/events/enable; echo >{top}/trace'")
    # Perfetto 31 takes this switch, which is on from boot, as a sign that someone else is tracing.
    steps.append(f"echo 0 >{top}/tracing_on")
    # For a function that the kernel does not take, Perfetto would write an empty trace. So the kernel is asked first.
    for name in perfetto_config.kernel_functions(config):
        steps += [f"add {top}/set_graph_function {quote(name)}", f"echo >{top}/set_graph_function"]
    return steps
