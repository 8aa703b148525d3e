"""What the engines that use the kernel's tracefs have in common."""

from collections.abc import Iterator

from oetrace.record.engines.base import Fault, add_kernel_group
from oetrace.record.probe import Device

_SCHEDULING = ("sched/sched_switch", "sched/sched_waking", "sched/sched_wakeup_new", "sched/sched_process_fork")
_SYSTEM_CALLS = ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit")
_INTERRUPTS = ("irq/irq_handler_entry", "irq/irq_handler_exit", "irq/softirq_entry", "irq/softirq_exit")
# A shell function: add FILE FUNCTION
ADD_FUNCTION = """
add() {
    echo "$2" 2>/dev/null >>"$1" && return
    echo "the kernel has no function '$2' that can be traced: available_filter_functions in tracefs lists them"
    return 1
}
"""


def events_for(recipe: str, device: Device | None) -> list[str]:
    """Those that the device has."""
    events = [*_SCHEDULING, *_SYSTEM_CALLS, *_INTERRUPTS] if recipe == "system" else list(_SCHEDULING)
    if device and "sched/sched_waking" not in device.events:
        events.append("sched/sched_wakeup")  # Before Linux 4.3.
    return [event for event in events if device is None or event in device.events]


def mount(device: Device) -> str:
    """A line for `prepare`."""
    if not device.needs_mount:
        return ":"
    return f"undo_later 'umount {device.tracefs}' && mount -t tracefs tracefs {device.tracefs} || return"


def faults(recipe: str, device: Device) -> Iterator[Fault]:
    group = "function-graph" if recipe == "funcgraph" else "perf"
    if not device.has_tracefs:
        yield Fault("the kernel has no tracefs (CONFIG_FTRACE)", add_kernel_group(group))
    elif device.tracefs is None:
        yield Fault("this user may not use tracefs", "record as root")
    elif recipe == "funcgraph":
        if "function_graph" not in device.tracers:
            yield Fault("the kernel lacks CONFIG_FUNCTION_GRAPH_TRACER", add_kernel_group(group))
        elif device.sysctls.get("ftrace_enabled") == 0:
            yield Fault("function tracing is switched off", "run: sysctl -w kernel.ftrace_enabled=1")
        elif device.graph_is_in_use:
            yield in_use(device, "the function_graph tracer is on")
    elif "sched/sched_switch" not in device.events:
        yield Fault("the kernel has no tracepoints (CONFIG_EVENT_TRACING)", add_kernel_group(group))
    elif recipe == "system" and _SYSTEM_CALLS[0] not in device.events:
        yield Fault("the kernel has no events for system calls", add_kernel_group(group), is_fatal=False)


def in_use(device: Device, use: str) -> Fault:
    return Fault(
        f"someone else is using the kernel's tracer ({use}), and it is left alone",
        f"after them, run: cd {device.tracefs}; echo nop > current_tracer; echo 0 > events/enable; echo > trace",
    )
