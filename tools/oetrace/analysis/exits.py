"""How the processes of a trace ended."""

import posixpath
import re
from typing import NamedTuple

from oetrace.model.kernel_numbers import signal_name
from oetrace.model.rows import NO_STACK, State
from oetrace.model.table import each_row
from oetrace.model.trace import Trace

_CRASHES = ("SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS")
_TESTS = re.compile(
    r"\[|test|false|[efz]?grep|pgrep|pidof|cmp|diff|which|expr|ping6?|mountpoint|killall|pkill|timeout|flock"
)
_SIGNAL_BITS, _SHELLS_SIGNAL = 0x7F, 128


class Exit(NamedTuple):
    thread: int  # The main thread.
    time: int
    status: int | None = None  # None after a signal, and where the trace does not tell.
    signal: str = ""
    stack: int = NO_STACK  # At which it crashed.

    @property
    def is_crash(self) -> bool:
        return self.signal in _CRASHES

    @property
    def words(self) -> str:
        if self.signal:
            return f"crashed with {self.signal}" if self.is_crash else f"was ended by {self.signal}"
        return (
            "ended with a status that is not in the recording"
            if self.status is None
            else f"exited with status {self.status}"
        )


def exits_in(trace: Trace) -> dict[int, Exit]:
    """Returns them by PID, in order of time."""
    deaths = trace.states[trace.states.following == State.DEAD]
    # Where perf follows only a command, it lets go of that before sched_process_exit.
    ends = trace.events[trace.matching("sched_process_exit|exiting|sys_enter_exit_group").rows]
    exits = {}
    for index, time in [*each_row(deaths.thread, deaths.time + deaths.duration), *each_row(ends.thread, ends.time)]:
        if (thread := trace.threads[index]).pid == thread.tid:
            exits[thread.pid] = Exit(index, time)

    facts = trace.provenance.facts
    pid = command_pid(trace)
    if pid in exits and facts.exit_status is not None and facts.exit_status <= _SHELLS_SIGNAL:
        exits[pid] = exits[pid]._replace(status=facts.exit_status)
    for pid, status, _ in _values(trace, exits, "sys_enter_exit_group", "error_code"):
        exits[pid] = exits[pid]._replace(status=status & 0xFF)
    for pid, number, stack in _values(trace, exits, "signal_deliver", "sig"):
        if signal_name(number) in _CRASHES and exits[pid].status is None:
            exits[pid] = exits[pid]._replace(signal=signal_name(number), stack=stack)
    for pid, status, _ in _values(trace, exits, "exiting", "status"):  # As wait() gives it.
        number = status & _SIGNAL_BITS
        exits[pid] = exits[pid]._replace(
            status=None if number else status >> 8, signal=signal_name(number) if number else ""
        )
    return dict(sorted(exits.items(), key=lambda entry: entry[1].time))


def is_a_test(command: str) -> bool:
    """Whether its exit status is the answer that a script asks for."""
    return _TESTS.fullmatch(command) is not None


def services_asked_for(trace: Trace) -> set[str] | None:
    """Returns the names that a recorded systemctl may have meant. None for any other command."""
    words = trace.provenance.facts.traced_command
    if not words or posixpath.basename(words[0]) != "systemctl":
        return None
    return {f"{word.removesuffix('.service')}.service" for word in words[1:]}


def command_pid(trace: Trace) -> int | None:
    """Of the command that the recorder started."""
    provenance = trace.provenance
    if provenance.launched:
        return provenance.launched[0]
    if provenance.facts.command_pid or not provenance.facts.traced_command or not len(trace.events):
        return provenance.facts.command_pid
    return trace.threads[int(trace.events.thread[0])].pid  # perf recorded nothing else.


def _values(trace: Trace, exits: dict[int, Exit], event: str, field: str) -> list[tuple[int, int, int]]:
    """Returns the PID, that field and the stack of each such event of a process that ended."""
    found = trace.matching(event)
    rows = each_row(trace.events.thread[found.rows], found.numbers(field), trace.events.stack[found.rows])
    return [(pid, value, stack) for index, value, stack in rows if (pid := trace.threads[index].pid) in exits]
