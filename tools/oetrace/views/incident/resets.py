"""Why a device was reset without a panic, and what was going on when its ring ends."""

import re
from typing import NamedTuple

import numpy as np

from oetrace.analysis.owners import is_kernel_thread
from oetrace.analysis.runqueues import Runqueues
from oetrace.analysis.scheduling_delays import explained
from oetrace.analysis.timeline import Timeline
from oetrace.model.code import Mapping, MappingKind, Site
from oetrace.model.grouping import totals
from oetrace.model.incidents import Incident
from oetrace.model.kernel_numbers import signal_name
from oetrace.model.rows import State, States
from oetrace.model.trace import Thread, Trace
from oetrace.results.cells import duration, thread_label
from oetrace.session import Part
from oetrace.views.incident.result import Telling
from oetrace.views.incident.senders import sent_by

_WATCHDOG, _UNEXPLAINED = "watchdog", "unexplained"
_CAUSES = {
    _WATCHDOG: "The watchdog reset the device",
    "overheat": "The device was reset since it overheated, its watchdog's driver says",
    "undervoltage": "The device was reset since its voltage fell, its watchdog's driver says",
    "sysrq": "SysRq reset the device",
    "protection": "The kernel turned the device off to protect its hardware",
    "reboot": "{} had the kernel restart or stop the device, without a shutdown",
    _UNEXPLAINED: "The device was reset or lost its power without a shutdown, and the incident does not say why",
}
# They come before a driver's word, since many a board restarts by letting its watchdog run out.
_BY_MESSAGE = {
    r"softdog: Initiating system reboot": _WATCHDOG,
    r"sysrq: (SysRq : )?(Resetting|Power Off)": "sysrq",
    r"(?i)critical temperature reached|HARDWARE PROTECTION": "protection",
    r"reboot: (Restarting system|Power down|System halted)": "reboot",
}
_FATES = {
    "hog": "kept a CPU",
    "exit": "had ended",
    "killed": "had been ended by a signal",
    "stopped": "had been stopped by a signal",
    "sleep": "had slept",
    "hang": "had been in uninterruptible sleep",
}
_STOPS, _IGNORED = ("SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU"), ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH")
_LAST_LINES, _LONG, _NEARLY_ALL = 12, 10**9, 0.9


class _Unfed(NamedTuple):
    """Why the watchdog was not fed."""

    text: str
    thread: Thread
    fate: str


class _Hold(NamedTuple):
    """A thread that ran on a CPU until the ring's end."""

    thread: Thread
    cpu: int
    words: str


def explain(part: Part, incident: Incident) -> Telling:
    result, last_words = incident.facts.result, "\n".join(incident.last_messages.splitlines()[-_LAST_LINES:])
    if result == "panic":
        return Telling("The kernel panicked, and its record does not say why.", "The kernel panicked", (result,))
    said = (cause for pattern, cause in _BY_MESSAGE.items() if re.search(pattern, last_words))
    cause = next(said, result if result in _CAUSES else _UNEXPLAINED)
    title = _CAUSES[cause].format("A program")
    if not len(part.whole.states):
        remark = "No trace of that boot survived: 'oetrace doctor' says what the device lacks."
        return Telling(f"{title}.", title, (cause,), remark)
    holds = _holds(part)
    remark = "".join(f"When the trace ends, {thread_label(hold.thread)} had {hold.words}." for hold in holds[:1])
    if cause != _WATCHDOG:
        return Telling(f"{_CAUSES[cause].format(_who_rebooted(part.whole))}.", title, (cause,), remark)
    if unfed := _why_unfed(part, holds):
        name = unfed.thread.name.partition("/")[0]  # A kworker has another number on each device.
        text = f"{title} after {unfed.text}."
        return Telling(text, f"{title} after {name} {_FATES[unfed.fate]}", (cause, name, unfed.fate))
    return Telling(f"{title}, and the trace does not show why it was not fed.", title, (cause,), remark)


def _who_rebooted(trace: Trace) -> str:
    printed = trace.matching("console")
    rows = [row for row, text in zip(printed.rows.tolist(), printed.texts("msg"), strict=True) if "reboot: " in text]
    return thread_label(trace.threads[trace.events.thread[rows[-1]]]) if rows else "A program"


def _holds(part: Part) -> list[_Hold]:
    """The longest first. Throttling lets others run for a moment, which does not end one."""
    trace, found = part.whole, []
    runs, end = trace.states[trace.states.state == State.RUNNING], trace.extent()[1]
    for cpu in np.unique(runs.cpu).tolist():
        own = runs[runs.cpu == cpu]
        own = own.sorted(own.time)
        lately = np.minimum(own.duration, np.maximum(0, own.time + own.duration - (end - _LONG)))
        (index,), _ = totals(lately, own.thread).most_common(1)[0]
        mine = own[own.thread == index]
        # A hold may start with any run that is long, and from which on the thread had nearly all of the time.
        shares = np.cumsum(mine.duration[::-1])[::-1] / np.maximum(1, end - mine.time)
        pauses = mine.time[1:] - (mine.time + mine.duration)[:-1]
        last_long_pause = int(np.flatnonzero(pauses > _LONG // 10).max(initial=-1))
        starts = np.flatnonzero((shares >= _NEARLY_ALL) & (np.arange(len(mine)) > last_long_pause))
        thread = trace.threads[index]
        if thread.tid and len(starts) and (length := end - int(mine.time[starts[0]])) >= _LONG:
            began_earlier = bool(mine.time[starts[0]] <= own.time[0])
            words = f"kept CPU {cpu} for {'at least ' * began_earlier}{duration(length)}{_work_of(part, thread)}"
            found.append((length, _Hold(thread, cpu, words)))
    return [hold for _, hold in sorted(found, reverse=True)]


def _work_of(part: Part, thread: Thread) -> str:
    """The function that a kworker is in, by the addresses that the kernel and its modules had in that boot."""
    trace, kernel = part.whole, part.whole.device.kernel
    works = trace.matching("workqueue_execute_(start|end)")
    own = np.flatnonzero(trace.thread_ids()[trace.events.thread[works.rows]] == thread.tid)
    if not len(own) or not trace.kinds[trace.events.kind[works.rows[own[-1]]]].name.endswith("start"):
        return ""
    printed = works.texts("function")[own[-1]]
    if not re.fullmatch(r"0x[0-9a-f]+", printed):
        return ""
    address, mappings = int(printed, 16), [Mapping(MappingKind.KERNEL, "[kernel]", kernel.build_id)]
    mappings += [
        Mapping(MappingKind.KERNEL_MODULE, f"[{name}]", kernel.module_build_ids.get(name))
        for name, sections in kernel.module_sections.items()
        if 0 <= address - sections.get(".text", address + 1) < 64 << 20
    ]
    for mapping in mappings:
        site = trace.sites.add(Site(trace.mappings.add(mapping), address))
        if function := part.symbolizer.site(site).frames[-1].function:
            return f", in the work function {function}"
    return ""


def _last_states(trace: Trace) -> States:
    """Of each thread that still waits when the trace ends, the longest first."""
    states, end = trace.states, trace.extent()[1]
    last = states[(states.time + states.duration >= end) & (trace.thread_ids() != 0)[states.thread]]
    return last.sorted(last.time)


def _why_unfed(part: Part, holds: list[_Hold]) -> _Unfed | None:
    """By what became of the program that fed it last. If that is not known, by any program that was kept waiting."""
    trace, last = part.whole, _last_states(part.whole)
    runqueues = Runqueues(trace)
    feeder, who = _feeder_in(trace, runqueues.timeline)
    for row in np.flatnonzero(last.are_runnable() & (last.duration >= _LONG)).tolist():
        waiter = trace.threads[last.thread[row]]
        if waiter.tid == feeder.tid if feeder else not _is_the_kernels(trace, waiter) and not waiter.is_recorders:
            cpu = explained(part, runqueues, last, row).cpu
            for hold in (hold for hold in holds if hold.cpu == cpu):
                text = (
                    f"{thread_label(hold.thread)} {hold.words}, while {who or thread_label(waiter)} waited for that CPU"
                )
                return _Unfed(text, hold.thread, "hog")
    return _fate_of(part, runqueues.timeline, feeder, who, holds) if feeder else None


def _feeder_in(trace: Trace, timeline: Timeline) -> tuple[Thread | None, str]:
    """Returns it with its words. A script may run a new command for each feeding, which is meant to end."""
    pings = trace.events[trace.matching("watchdog_(ping|start)").rows]
    threads = (trace.threads[index] for index in pings.thread[-64:].tolist())
    feeders = [thread for thread in threads if thread.tid and not _is_the_kernels(trace, thread)]
    if not feeders:
        return None, ""
    last, parents = feeders[-1], trace.device.parents
    parent = parents.get(last.pid, 1)
    siblings = {one.pid for one in feeders if one.name == last.name and parents.get(one.pid) == parent}
    scripts = [thread for thread in trace.threads if thread.tid == parent != 1]
    if len(siblings) > 2 and scripts and _has_exited(trace, timeline, last):
        return scripts[-1], f"{thread_label(scripts[-1])}, whose commands fed it,"
    return last, f"{thread_label(last)}, which fed it,"


def _has_exited(trace: Trace, timeline: Timeline, thread: Thread) -> bool:
    """By itself, and not by a signal."""
    own = timeline.states_of(trace.threads.index(thread))
    return bool((own.following == State.DEAD).any()) and _last_signal(trace, thread) in ("", *_STOPS)


def _is_the_kernels(trace: Trace, thread: Thread) -> bool:
    return is_kernel_thread(trace, thread) or (thread.name == "watchdogd" and thread.tid not in trace.device.parents)


def _fate_of(part: Part, timeline: Timeline, feeder: Thread, who: str, holds: list[_Hold]) -> _Unfed | None:
    trace = part.whole
    own, end = timeline.states_of(trace.threads.index(feeder)), trace.extent()[1]
    if not len(own):
        return None
    row = int(own.time.argmax())
    until, length = int(own.time[row] + own.duration[row]), duration(int(own.duration[row]))
    if own.following[row] == State.DEAD:
        if _has_exited(trace, timeline, feeder):
            return _Unfed(f"{who} {_FATES['exit']}", feeder, "exit")
        sender = sent_by(trace, feeder.pid, "SIGKILL", "SIGTERM", "SIGABRT", "SIGSEGV")
        return _Unfed(f"{who} {_FATES['killed']}{sender}", feeder, "killed")
    for hold in (hold for hold in holds if hold.thread.tid == feeder.tid):
        return _Unfed(f"{who} {hold.words}", feeder, "hog")
    if until < end or own.duration[row] < _LONG:
        return None
    if _last_signal(trace, feeder, since=int(own.time[row]) - _LONG // 10) in _STOPS:
        return _Unfed(f"{who} {_FATES['stopped']}{sent_by(trace, feeder.pid, *_STOPS)} for {length}", feeder, "stopped")
    # A CPU whose interrupts are off lets no timer wake the feeder.
    for hold in (hold for hold in holds if hold.cpu == own.cpu[row] and _is_silent(trace, hold.cpu)):
        text = f"{thread_label(hold.thread)} {hold.words} without an event, while {who} slept on that CPU"
        return _Unfed(text, hold.thread, "hog")
    fate = {State.SLEEPING: "sleep", State.IO_WAIT: "hang"}.get(State(own.state[row]))
    return _Unfed(f"{who} {_FATES[fate]} for {length}", feeder, fate) if fate else None


def _last_signal(trace: Trace, thread: Thread, since: int = 0) -> str:
    """Of those that it did not handle. The kernel turns any that ends it without a core into SIGKILL."""
    found = trace.matching("signal_deliver")
    events = trace.events[found.rows]
    own = found.numbers("sig")[(trace.thread_ids()[events.thread] == thread.tid) & (events.time >= since)]
    return "".join([name for name in map(signal_name, own.tolist()) if name not in _IGNORED][-1:])


def _is_silent(trace: Trace, cpu: int) -> bool:
    return bool(trace.events.time[trace.events.cpu == cpu].max() < trace.extent()[1] - 2 * _LONG)
