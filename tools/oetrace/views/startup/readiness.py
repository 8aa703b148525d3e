"""Which programs a report is about, when each began, and when it was ready."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from oetrace.analysis.exits import command_pid, exits_in, services_asked_for
from oetrace.analysis.path_costs import TIMEOUT, WAIT, PathCosts
from oetrace.analysis.places import own_frames
from oetrace.analysis.stack_names import functions_called
from oetrace.analysis.timeline import within
from oetrace.model.markers import MARKER_EVENTS, MARKER_FIELDS
from oetrace.model.rows import INTERRUPT, NO_STACK, State
from oetrace.model.table import each_row
from oetrace.session import Part

MARKER, NOTIFICATION, CHOICE, INPUT, EXIT, NOT_SEEN = "marker", "READY=1", "--to", "wait for input", "exit", "not seen"
_LONG_WAIT_NANOSECONDS = 500_000_000
_MOST_PROGRAMS = 20
_READY = re.compile(r"(\w+: )?([BI]\|\d+\|)?ready\n?")
_STARTERS = re.compile(r".*/systemd-executor|/proc/self/fd/\d+")
_AWAITING_INPUT = functions_called(
    r"do_(sys_)?poll|do_select|do_epoll_\w+|ep_poll|\w*accept4?|\w*(recv|read)(msg|from|v)?|do_futex|io_cqring_wait",
    r"\w*sys_(pause|rt_sigsuspend|rt_sigtimedwait|msgrcv|mq_timedreceive)",
)
_NO_INPUT = re.compile(r"join|getaddrinfo|gethostby|res_\w*(send|query|search)")
_DEEPEST_PLAIN_CALL = 3  # Of frames in the C library. The resolver's own poll() is far deeper.


class Start(NamedTuple):
    thread: int  # That became ready.
    program: int  # The main thread, under the name that it had then.
    start: int
    end: int
    ready_by: str
    stack: int = NO_STACK  # Of the wait for input.


def starts_in(part: Part, costs: PathCosts) -> Iterator[Start]:
    trace, exits = part.whole, exits_in(part.whole)
    for pid, (thread, start) in list(_programs(part).items())[:_MOST_PROGRAMS]:
        start, limit = max(start, part.bounds[0]), exits[pid].time if pid in exits else trace.extent()[1]
        ready = _announced(part, costs, pid, thread, start)
        if part.selection.end is not None and not (ready and ready.end < part.bounds[1]):
            ready = Start(thread, thread, start, min(limit, part.bounds[1]), CHOICE)
        ready = ready or _first_wait_for_input(part, costs, thread, start, limit)
        ready = ready or Start(thread, thread, start, limit, EXIT if pid in exits else NOT_SEEN)
        before = within(costs.timeline.states_of(thread), start, ready.end)
        if len(before):
            yield ready._replace(program=int(before.thread[-1]))


def _programs(part: Part) -> dict[int, tuple[int, int]]:
    """Returns the main thread and the time of the first exec, by PID. Their children count as part of them."""
    trace, found = part.whole, part.whole.matching("sched_process_exec")
    execs: dict[int, tuple[int, int]] = {}
    events = trace.events[found.rows]
    for (index, time), path in zip(each_row(events.thread, events.time), found.texts("filename"), strict=True):
        if not (trace.threads[index].is_recorders or _STARTERS.fullmatch(path)):
            execs.setdefault(trace.threads[index].pid, (index, time))
    command = trace.provenance.facts.traced_command
    services = {service.pid: service.name for service in trace.device.services if service.pid in execs}
    if command and not part.selection.processes and not part.selection.everything:
        asked = services_asked_for(trace)
        named = [pid for pid, name in services.items() if name in (asked or ())]
        return {
            pid: execs[pid] for pid in ([command_pid(trace)] if asked is None else named or services) if pid in execs
        }
    pids = {
        trace.threads[index].pid for index, is_chosen in enumerate(part.is_chosen.tolist()) if is_chosen
    } & execs.keys()
    roots = [pid for pid in execs if pid in pids and pids.isdisjoint(trace.device.ancestors(pid))]
    return {pid: execs[pid] for pid in sorted(roots, key=lambda pid: pid not in services)}


def _announced(part: Part, costs: PathCosts, pid: int, thread: int, start: int) -> Start | None:
    trace, markers = part.whole, part.whole.matching(MARKER_EVENTS)
    family, events = trace.device.with_descendants({pid}), trace.events[markers.rows]
    for (index, time), *texts in zip(
        each_row(events.thread, events.time), *map(markers.texts, MARKER_FIELDS), strict=True
    ):
        if time > start and trace.threads[index].pid in family and any(map(_READY.fullmatch, texts)):
            return Start(index, thread, start, time, MARKER)
    for service in trace.device.services:
        if service.pid == pid and service.time_to_ready is not None and len(states := costs.timeline.states_of(thread)):
            return _notification(part, thread, start, int(states.time[0]) + service.time_to_ready, family)
    return None


def _notification(part: Part, thread: int, start: int, noticed: int, family: set[int]) -> Start:
    """systemd notes it a moment after the message has woken it."""
    trace, states = part.whole, part.whole.states
    of_init = states[(states.state == State.WOKEN) & (trace.thread_ids()[states.thread] == 1) & (states.waker >= 0)]
    of_init = of_init[(of_init.time > max(start, noticed - _LONG_WAIT_NANOSECONDS // 5)) & (of_init.time <= noticed)]
    own = [(time, waker) for time, waker in each_row(of_init.time, of_init.waker) if trace.threads[waker].pid in family]
    time, sender = max(own, default=(noticed, thread))
    return Start(sender, thread, start, time, NOTIFICATION)


def _first_wait_for_input(part: Part, costs: PathCosts, thread: int, start: int, end: int) -> Start | None:
    """The first at a place where the thread stays: its last such place, or one that it comes back to after input."""
    trace, states = part.whole, within(costs.timeline.states_of(thread), start, end)
    sleeps, pid = states[states.state == State.SLEEPING], trace.threads[thread].pid
    waits: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
    for time, length, stack, waker, waker_stack in each_row(
        sleeps.time, sleeps.duration, sleeps.stack, sleeps.waker, sleeps.waker_stack
    ):
        is_for_a_child = waker >= 0 and pid in trace.device.ancestors(trace.threads[waker].pid)
        if not is_for_a_child and _awaits_input(costs, stack):
            kind = costs.kind_of_sleep(stack, State.SLEEPING, waker_stack if waker == INTERRUPT else NO_STACK)
            waits[stack].append((time, length, kind))
    last = int(sleeps.stack[-1]) if len(sleeps) and sleeps.time[-1] + sleeps.duration[-1] >= end else None
    long = [stack for stack, own in waits.items() if sum(length for _, length, _ in own) >= _LONG_WAIT_NANOSECONDS]
    for stack in long:
        has_served = any(
            kind == WAIT and length >= _LONG_WAIT_NANOSECONDS // 5 for _, length, kind in waits[stack][:-1]
        )
        has_given_up = waits[stack][-1][2] == TIMEOUT and stack != int(sleeps.stack[-1])
        if has_served or stack == last or (stack == long[-1] and last is None and not has_given_up):
            return Start(thread, thread, start, waits[stack][0][0], INPUT, stack)
    return None


def _awaits_input(costs: PathCosts, stack: int) -> bool:
    frames = [frame for frame in costs.names.frames(stack) if not (frame.is_kernel or frame.is_inlined)]
    own = own_frames(tuple(frames))
    in_library = frames[frames.index(own[-1]) + 1 :] if own else []
    is_hidden = len(in_library) > _DEEPEST_PLAIN_CALL and not in_library[0].function
    is_lookup = is_hidden or any(_NO_INPUT.search(frame.label) for frame in in_library)
    return not is_lookup and _AWAITING_INPUT.search(costs.names.kernel(stack)) is not None
