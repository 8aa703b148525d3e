"""The sources that are no more than a list of the kernel's events."""

from dataclasses import replace

from oetrace.record.sources.base import Source


def _calls(names: str) -> tuple[str, ...]:
    return tuple(f"syscalls/sys_enter_{name}" for name in names.split())


_SWITCH, _WAKING, _CALL_EXIT = "sched/sched_switch", "sched/sched_waking", "raw_syscalls/sys_exit"
_FILE_CALLS = _calls(
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile64 copy_file_range "
    "fsync fdatasync sync syncfs msync fallocate ftruncate ftruncate64 getdents64 open openat openat2"
)
# These tell which file a descriptor stands for.
_DESCRIPTOR_CALLS = _calls("close close_range dup dup2 dup3 fcntl fcntl64")

SCHEDULING = Source(
    tracepoints=(
        *(_SWITCH, _WAKING, "sched/sched_wakeup_new", "sched/sched_process_fork"),
        # A wake-up names the runqueue that a thread was last on, and a migration each later one.
        "sched/sched_migrate_task",
        # Nothing is recorded of a CPU that is offline, or of a device that is suspended.
        *("cpuhp/cpuhp_enter", "cpuhp/cpuhp_exit", "power/suspend_resume"),
    )
)
TIMELINE = replace(SCHEDULING, engines=("perfetto",))  # Beside samples, for an engine that shows both together.
OFF_CPU_STACKS = Source(stacks_at=(_SWITCH, _WAKING), has_stacks=True)
INTERRUPTS = Source(
    tracepoints=("irq/irq_handler_entry", "irq/irq_handler_exit", "irq/softirq_entry", "irq/softirq_exit")
)
SYSTEM_CALLS = Source("system_calls", tracepoints=("raw_syscalls/sys_enter", _CALL_EXIT), is_busy=True)
LOCK_CALLS = Source("lock_calls", tracepoints=_calls("futex futex_time32"))
FILE_CALLS = Source(
    "open_files",
    tracepoints=("sched/sched_process_exec", *_FILE_CALLS, *_DESCRIPTOR_CALLS, _CALL_EXIT),
    stacks_at=_FILE_CALLS,
    has_stacks=True,
    is_busy=True,
)
FILE_NAMES = replace(FILE_CALLS, stacks_at=())  # For a preset that only needs to know which file a call was for.
BLOCK_REQUESTS = Source(tracepoints=("block/block_rq_issue", "block/block_rq_complete"))
PAGE_FAULTS = Source(counters=("page-faults",))
SAMPLES = Source(has_stacks=True)  # At a frequency.
