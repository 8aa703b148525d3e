"""The table of presets. Each says what it needs, and an engine asks it that and never for its name."""

from dataclasses import dataclass

from oetrace.base.errors import OetraceError

SWITCH, WAKING = "sched/sched_switch", "sched/sched_waking"
SYSTEM_CALLS = ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit")
_SCHEDULING = (SWITCH, WAKING, "sched/sched_wakeup_new", "sched/sched_process_fork")
_INTERRUPTS = ("irq/irq_handler_entry", "irq/irq_handler_exit", "irq/softirq_entry", "irq/softirq_exit")
_LOCK_CALLS = ("syscalls/sys_enter_futex", "syscalls/sys_enter_futex_time32")
_FILE_CALLS = tuple(
    f"syscalls/sys_enter_{name}"
    for names in (
        "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile64 copy_file_range",
        "fsync fdatasync sync syncfs msync fallocate ftruncate ftruncate64 getdents64 open openat openat2",
    )
    for name in names.split()
)
# These tell which file a descriptor stands for.
_DESCRIPTOR_CALLS = tuple(
    f"syscalls/sys_enter_{name}" for name in ("close", "close_range", "dup", "dup2", "dup3", "fcntl", "fcntl64")
)
_BLOCK_REQUESTS = ("block/block_rq_issue", "block/block_rq_complete")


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
    samples_beside_tracepoints: bool = False
    names_files: bool = False
    probes_functions: bool = False
    lists_threads: bool = False  # Those of -p, from /proc.
    reads_boot: bool = False
    stops_threads: bool = False  # For a moment, so that each switches out and leaves its stack.
    is_essential: bool = True  # `doctor` fails without it, even if it was not named.

    @property
    def has_stacks(self) -> bool:
        return self.samples_stacks or bool(self.stacks_at) or self.has_probes or self.stops_threads

    @property
    def ends_at_once(self) -> bool:
        return self.reads_boot or self.stops_threads

    @property
    def has_probes(self) -> bool:
        """Where perf is the engine."""
        return self.probes_functions or self.watches_heap

    @property
    def is_of_whole_system(self) -> bool:
        """What wakes a thread, or takes its processor, is mostly outside it."""
        return bool(self.tracepoints) and not self.samples_stacks

    @property
    def has_system_calls(self) -> bool:
        return SYSTEM_CALLS[1] in self.tracepoints


PRESETS = {
    preset.name: preset
    for preset in (
        Preset("cpu", "where processor time goes", ("perf", "perfetto"), _SCHEDULING, samples_stacks=True),
        Preset("sched", "who ran and who waited", ("perf", "perfetto", "lttng"), (*_SCHEDULING, *_INTERRUPTS)),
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
            lists_threads=True,
        ),
        Preset("funcgraph", "calls in the kernel", ("ftrace", "perfetto"), follows_kernel_calls=True),
        Preset("heap", "allocations", ("heaptrack", "lttng", "perfetto", "perf"), watches_heap=True),
        Preset(
            "wall",
            "where the time goes, on the processor and off it",
            ("perf",),
            (*_SCHEDULING, *_LOCK_CALLS),
            stacks_at=(SWITCH, WAKING),
            samples_beside_tracepoints=True,
            lists_threads=True,
            is_essential=False,
        ),
        Preset("calls", "the calls of --function", ("perf",), probes_functions=True, is_essential=False),
        Preset(
            "io",
            "which file or disk is slow",
            ("perf",),
            (
                *_SCHEDULING,
                "sched/sched_process_exec",
                *_FILE_CALLS,
                *_DESCRIPTOR_CALLS,
                SYSTEM_CALLS[1],
                *_BLOCK_REQUESTS,
            ),
            stacks_at=_FILE_CALLS,
            names_files=True,
            is_essential=False,
        ),
        Preset("boot", "what this boot waited for", ("tracefs",), reads_boot=True, is_essential=False),
        Preset(
            "stacks",
            "where each thread of -p is right now",
            ("perf",),
            lists_threads=True,
            stops_threads=True,
            is_essential=False,
        ),
    )
}


def preset_called(name: str | None) -> Preset:
    if name not in PRESETS:
        wrong = f"there is no preset '{name}'" if name else "name a preset"
        raise OetraceError(f"{wrong}: choose from {', '.join(PRESETS)}")
    return PRESETS[name]
