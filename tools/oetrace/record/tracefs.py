"""What the engines that use the kernel's tracefs have in common."""

from collections.abc import Iterator

from oetrace.record.engines.base import Fault, add_kernel_group
from oetrace.record.presets import SWITCH, SYSTEM_CALLS, WAKING, Preset
from oetrace.record.probe import Device
from oetrace.record.request import Request


def events_for(preset: Preset, device: Device | None) -> list[str]:
    """Those that the device has."""
    events = list(preset.tracepoints)
    if device and WAKING in events and WAKING not in device.events:
        events.append("sched/sched_wakeup")  # Before Linux 4.3.
    return [event for event in events if device is None or event in device.events]


def faults(preset: Preset, device: Device) -> Iterator[Fault]:
    group = "function-graph" if preset.follows_kernel_calls else "perf"
    if not device.has_tracefs:
        yield Fault("the kernel has no tracefs (CONFIG_FTRACE)", add_kernel_group(group))
    elif device.tracefs is None:
        yield Fault("this user may not use tracefs", "record as root")
    elif preset.follows_kernel_calls:
        if "function_graph" not in device.tracers:
            yield Fault("the kernel lacks CONFIG_FUNCTION_GRAPH_TRACER", add_kernel_group(group))
        elif device.sysctls.get("ftrace_enabled") == 0:
            yield Fault("function tracing is switched off", "run: sysctl -w kernel.ftrace_enabled=1")
        elif device.graph_is_in_use:
            yield in_use(device, "the function_graph tracer is on")
    elif SWITCH not in device.events:
        yield Fault("the kernel has no tracepoints (CONFIG_EVENT_TRACING)", add_kernel_group(group))
    elif preset.has_system_calls and SYSTEM_CALLS[0] not in device.events and not preset.names_files:
        yield Fault("the kernel has no events for system calls", add_kernel_group(group), is_fatal=False)
    elif any(map(_is_named_call, preset.tracepoints)) and not any(map(_is_named_call, device.events)):
        loss = "" if preset.names_files else ", so locks will be told apart only by their callers"
        yield Fault(f"the kernel lacks CONFIG_FTRACE_SYSCALLS{loss}", add_kernel_group("ftrace"), preset.names_files)


def _is_named_call(event: str) -> bool:
    return event.startswith("syscalls/")


def missing_events(request: Request, device: Device) -> Iterator[Fault]:
    if request.tracepoints and device.tracefs is None:
        yield Fault("tracepoints need tracefs, which this user cannot reach", "record as root")
    for event in request.tracepoints:
        if event not in device.events:
            yield Fault(f"the kernel has no tracepoint {event.replace('/', ':')}", "'perf list' there shows all")


def in_use(device: Device, use: str) -> Fault:
    return Fault(
        f"someone else is using the kernel's tracer ({use}), and it is left alone",
        f"after them, run: cd {device.tracefs}; echo nop > current_tracer; echo 0 > events/enable; echo > trace",
    )
