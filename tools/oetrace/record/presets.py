"""The table of presets. Each says what it needs, and an engine asks it that and never for its name."""

from dataclasses import dataclass

from oetrace.base.errors import OetraceError

SWITCH, WAKING = "sched/sched_switch", "sched/sched_waking"
SYSTEM_CALLS = ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit")
_SCHEDULING = (SWITCH, WAKING, "sched/sched_wakeup_new", "sched/sched_process_fork")
_INTERRUPTS = ("irq/irq_handler_entry", "irq/irq_handler_exit", "irq/softirq_entry", "irq/softirq_exit")


@dataclass(frozen=True)
class Preset:
    name: str  # Perfetto's config for it is templates/NAME.cfg.
    summary: str
    engines: tuple[str, ...]  # In order of preference.
    tracepoints: tuple[str, ...] = ()
    stacks_at: tuple[str, ...] = ()  # The tracepoints that need a stack.
    samples_stacks: bool = False  # At a frequency. Tracepoints are then only for an engine that has a timeline.
    counts_page_faults: bool = False
    follows_kernel_calls: bool = False
    watches_heap: bool = False

    @property
    def has_stacks(self) -> bool:
        return self.samples_stacks or bool(self.stacks_at)

    @property
    def has_system_calls(self) -> bool:
        return SYSTEM_CALLS[0] in self.tracepoints


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("cpu", "where processor time goes", ("perf", "perfetto"), _SCHEDULING, samples_stacks=True),
        Preset("sched", "who ran and who waited", ("perf", "perfetto", "lttng"), _SCHEDULING),
        Preset(
            "system",
            "sched, with system calls, page faults and interrupts",
            ("perf", "perfetto", "lttng"),
            (*_SCHEDULING, *SYSTEM_CALLS, *_INTERRUPTS),
            counts_page_faults=True,
        ),
        Preset(
            "blocked",
            "where threads wait, and who wakes them",
            ("perf", "perfetto"),
            _SCHEDULING,
            stacks_at=(SWITCH, WAKING),
        ),
        Preset("funcgraph", "calls in the kernel", ("ftrace", "perfetto"), follows_kernel_calls=True),
        Preset("heap", "allocations", ("heaptrack", "lttng", "perfetto"), watches_heap=True),
    )
}


def preset_called(name: str | None) -> Preset:
    if name not in PRESETS:
        wrong = f"there is no preset '{name}'" if name else "name a preset"
        raise OetraceError(f"{wrong}: choose from {', '.join(PRESETS)}")
    return PRESETS[name]
