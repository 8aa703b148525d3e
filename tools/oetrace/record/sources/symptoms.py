"""The sources of `why`, and of the questions that its findings lead to."""

import posixpath
import shlex

from oetrace.record.options import Options
from oetrace.record.shell import Variables
from oetrace.record.sources.base import Source

_FORK, _EXEC, _EXIT = (f"sched/sched_process_{step}" for step in ("fork", "exec", "exit"))
_SIGNAL, _OOM_KILL = "signal/signal_deliver", "oom/mark_victim"
_CALL_EXIT = "raw_syscalls/sys_exit"
_LOCKING = tuple(f"syscalls/sys_enter_{name}" for name in ("fcntl", "fcntl64", "flock"))
_NEW_SERVICES = (_FORK, "cgroup/cgroup_mkdir", "cgroup/cgroup_attach_task")  # They tell whose a new process is.
_SECONDS_AFTER_SYSTEMCTL = 5
_SLAB_CALLS = ("kmem_cache_alloc", "kmalloc", "kmem_cache_alloc_node", "kmalloc_node")  # The last two went in 6.1.
_ALLOCATIONS = tuple(f"kmem/{name}" for name in ("mm_page_alloc", *_SLAB_CALLS))
_DIRTYING = ("writeback/writeback_dirty_folio", "writeback/writeback_dirty_page")


class _Vitals(Source):
    def variables(self, options: Options) -> Variables:
        # With a command, perf starts that and not our script, so the counters are read around the trace.
        half = f"{options.duration / 2:f}" if options.duration and not options.command else ""
        return {"has_vitals": True, "half_duration": half}


class _WholeSystem(Source):
    def needs_every_process(self, options: Options) -> bool:
        return True


def _runs_systemctl(options: Options) -> bool:
    return [posixpath.basename(word) for word in options.command[:1]] == ["systemctl"]


class _Services(Source):
    """A service is no child of the command that starts it, and may fail or be ready only after that has ended."""

    def needs_every_process(self, options: Options) -> bool:
        return _runs_systemctl(options)

    def variables(self, options: Options) -> Variables:
        if not _runs_systemctl(options):
            return {}
        script = f'"$@"; status=$?; sleep {options.seconds or _SECONDS_AFTER_SYSTEMCTL}; exit $status'
        return {"command": shlex.join(["sh", "-c", script, "sh", *options.command]), "duration": ""}


VITALS = _Vitals(
    "vitals",
    tracepoints=(
        *(f"vmscan/mm_vmscan_{kind}_reclaim_{edge}" for kind in ("direct", "memcg") for edge in ("begin", "end")),
        *(_OOM_KILL, "tcp/tcp_retransmit_skb", "power/cpu_frequency", "power/cpu_frequency_limits"),
        *("thermal/cdev_update", "thermal/thermal_zone_trip"),
    ),
    stacks_at=(_FORK,),
    counters=("cpu-clock/freq=99/I",),
    has_stacks=True,
    seconds=10,
)
EXITS = Source(
    "exits",
    tracepoints=(_FORK, _EXEC, _EXIT, _SIGNAL),
    stacks_at=(_SIGNAL,),
    only_if=((_SIGNAL, "sa_handler == 0"),),  # The default action.
    has_stacks=True,
)
# Memory may be freed by another process than the one that took it.
ALLOCATED_MEMORY = _WholeSystem(
    tracepoints=(
        *_ALLOCATIONS,
        "kmem/mm_page_free",
        "kmem/kmem_cache_free",
        "kmem/kfree",
        _OOM_KILL,
        _EXIT,
        *_NEW_SERVICES,
    ),
    stacks_at=_ALLOCATIONS,
    only_if=(("kmem/kfree", "ptr != 0"),),
    has_stacks=True,
    is_busy=True,
)
FAILURES = Source(
    "failures",
    tracepoints=(_CALL_EXIT, "syscalls/sys_enter_exit_group", "syscalls/sys_enter_ioctl", *_LOCKING),
    stacks_at=_LOCKING,
    stacks_if=((_CALL_EXIT, "ret < 0 && ret > -512 && ret != -11"),),  # Event loops get EAGAIN all the time.
    has_stacks=True,
)
DIRTY_PAGES = _WholeSystem(
    tracepoints=(
        *(*_DIRTYING, "writeback/writeback_single_inode", "block/block_bio_queue", *_NEW_SERVICES),
        *("filemap/mm_filemap_delete_from_page_cache", "ext4/ext4_writepages_result", "f2fs/f2fs_writepages"),
    ),
    stacks_at=_DIRTYING,
    stacks_if=(("block/block_bio_queue", 'rwbs ~ "*W*"'),),
    has_stacks=True,
    names_mapped_files=True,
)
WAKE_UP_SOURCES = Source(
    tracepoints=(
        *("power/cpu_idle", "timer/hrtimer_expire_entry", "timer/hrtimer_expire_exit", "timer/timer_start"),
        *("timer/timer_expire_entry", "workqueue/workqueue_execute_start", "ipi/ipi_entry"),
    ),
    stacks_at=("sched/sched_switch",),
    has_stacks=True,
)
SERVICES = _Services("services", tracepoints=_NEW_SERVICES)
STARTS = Source(tracepoints=(_EXEC, _EXIT, "filemap/mm_filemap_add_to_page_cache"), names_mapped_files=True)
