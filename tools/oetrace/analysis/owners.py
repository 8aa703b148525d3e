"""What a thread belongs to, as its user thinks of it: a service, a process tree, a command or a process."""

import re
from collections import Counter, defaultdict
from functools import cache

import numpy as np

from oetrace.model.cgroups import UNIT, service_in
from oetrace.model.fields import contents_of
from oetrace.model.table import mask
from oetrace.model.trace import RECORDER, Thread, Trace

IDLE = "[idle]"
_INIT, _KTHREADD = 1, 2
# What these start is their user's, and not a part of them.
_LAUNCHER = re.compile(
    r"sshd(-session)?|dropbear|login|a?getty|su|sudo|systemd|crond?|adbd|tmux.*|screen|runsv|telnetd"
)
_KERNEL_THREAD = re.compile(r"(kworker|ksoftirqd|migration|cpuhp|irq|irq_work|ktimers|jbd2)/|rcu|k(compactd|swapd)\d")


def is_kernel_thread(trace: Trace, thread: Thread) -> bool:
    return _KTHREADD in (thread.pid, trace.device.parents.get(thread.pid)) or bool(_KERNEL_THREAD.match(thread.name))


def _longest_names(trace: Trace) -> dict[int, str]:
    """A process is known by the name that it had longest, and not by that of the shell that started it."""
    # Where no state tells how long that was, the number of samples stands in.
    entries, amounts = (
        (trace.states.thread, trace.states.duration) if len(trace.states) else (trace.samples.thread, None)
    )
    lengths: dict[tuple[int, str], float] = defaultdict(float)
    for thread, length in zip(trace.threads, np.bincount(entries, amounts, len(trace.threads)).tolist(), strict=True):
        lengths[thread.pid, thread.process] += length
    return {pid: name for (pid, name), _ in reversed(Counter(lengths).most_common()) if name != RECORDER}


def _services_of_new_processes(trace: Trace) -> dict[int, str]:
    """systemd makes a service's cgroup just before it forks, or moves the new process there."""
    found, made = dict[int, str](), ""
    if not any(kind.name.startswith("cgroup_") for kind in trace.kinds):
        return found
    events = trace.events[trace.matching("cgroup_mkdir|cgroup_attach_task|sched_process_fork").rows]
    is_a_move = mask(trace.kinds, lambda kind: kind.name == "cgroup_attach_task")  # A process can move itself.
    events = events[(trace.thread_ids()[events.thread] == _INIT) | is_a_move[events.kind]]
    for fields in contents_of(trace.kinds, events.kind, events.content):
        unit = str(fields.get("path") or fields.get("dst_path") or made).rpartition("/")[2]
        made, pid = str(fields.get("path", "")), fields.get("child_pid", fields.get("pid"))
        if isinstance(pid, int) and UNIT.fullmatch(unit):
            found[pid] = unit
    return found


class Owners:
    def __init__(self, trace: Trace) -> None:
        self._device = trace.device
        self._names = _longest_names(trace)
        self._recorders = {thread.pid for thread in trace.threads if thread.is_recorders} - self._names.keys()
        self._recorders.update(trace.provenance.facts.recorder_pids)
        self._main_processes = _services_of_new_processes(trace) | {
            service.pid: service.name for service in trace.device.services if service.pid
        }
        self._label_of_process = cache(self._process_label)
        # Thousands of processes may have one parent.
        self._root_above, self._inherited_cgroup = cache(self._find_root_above), cache(self._find_inherited_cgroup)

    def label(self, thread: Thread, grouping: str) -> str:
        """A process that is in no known service stands for its tree."""
        if thread.is_recorders:
            return RECORDER
        if thread.tid == 0 and thread.name.startswith("swapper"):
            return IDLE
        if grouping == "thread":
            return f"{thread.name} ({thread.tid})"
        if grouping == "command" or thread.pid == thread.tid == 0:  # An input without IDs has only names.
            return thread.process
        return self._label_of_process(thread.pid, grouping)

    def _process_label(self, pid: int, grouping: str) -> str:
        if grouping == "service" and (service := self.service_of(pid)):
            return service
        return self.process_label(pid if grouping == "process" else self.root_of(pid))

    def process_label(self, pid: int, name: str = "") -> str:
        name = name or self._name_of(pid)
        return f"{name} ({pid})" if pid else name

    def heaviest_subtree(self, weights: Counter[int], share: float) -> tuple[int, set[int]] | None:
        """Takes weights by PID. Returns the smallest tree that has such a share of them: its root, and its PIDs."""
        of_children: Counter[int] = Counter()
        for pid, weight in weights.items():
            of_children[self._device.parents.get(pid, 0)] += weight
        below, least = weights.copy(), share * weights.total()
        for parent, weight in of_children.items():
            below.update(dict.fromkeys(self._lineage(parent), weight))
        roots = [pid for pid, weight in below.items() if weight >= least]
        if not roots:
            return None
        root = max(roots, key=lambda pid: len(self._lineage(pid)))
        return root, self._device.with_descendants({root})

    def _lineage(self, pid: int) -> list[int]:
        """Returns the process and then its ancestors."""
        return [pid, *self._device.ancestors(pid)] if pid else []

    def _name_of(self, pid: int) -> str:
        return self._names.get(pid) or self._device.counters.name_of(pid)

    def launches(self, pid: int) -> bool:
        return pid in self._recorders or _LAUNCHER.fullmatch(self._name_of(pid)) is not None

    def root_of(self, pid: int) -> int:
        return self._root_above(self._device.parents.get(pid, 0), self._device.counters.process_group_of(pid)) or pid

    def _find_root_above(self, first_parent: int, group: int | None) -> int | None:
        """An interactive shell gives each job a process group, and a script keeps its commands in its own."""
        root = None
        for parent in self._lineage(first_parent):
            parents_group = self._device.counters.process_group_of(parent)
            is_another_job = None not in (group, parents_group) and group != parents_group
            if parent in (_INIT, _KTHREADD) or is_another_job or self.launches(parent) or not self._name_of(parent):
                break
            root, group = parent, parents_group or group
        return root

    def service_of(self, pid: int) -> str | None:
        """A process that lived at neither end of the recording is where its parent is."""
        if pid in self._main_processes:
            return self._main_processes[pid]
        inherited = self._inherited_cgroup(self._device.parents.get(pid, 0))
        cgroup = "" if inherited is None else self._device.counters.cgroup_of(pid) or inherited
        return service_in(cgroup)

    def _find_inherited_cgroup(self, parent: int) -> str | None:
        """Returns None for what a user has launched, which is part of no service."""
        ancestors = [each for each in self._lineage(parent) if each != _INIT]
        if any(self.launches(each) and self._name_of(each) != "systemd" for each in ancestors):
            return None
        return next(filter(None, map(self._device.counters.cgroup_of, ancestors)), "")
