"""The errors view."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oetrace.analysis.exits import Exit, command_pid, exits_in, is_a_test, services_asked_for
from oetrace.analysis.owners import Owners
from oetrace.analysis.stack_names import StackNames
from oetrace.base.wording import counted
from oetrace.model.table import mask
from oetrace.model.trace import Thread, Trace
from oetrace.results.cells import Listing, Moment, TextTable, about, seconds, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import EVENTS, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views.errors.calls import Call, calls_in
from oetrace.views.errors.ranking import CANDIDATE, ROUTINE, WENT_ON, is_routine, judged, may_be_optional

_MOST_CALLS, _OTHERS_TOLD, _RETRIES = 10_000, 2, 5
_NO_CAUSE = "no failed system call stands out as the cause"


class FailedCall(NamedTuple):
    """Those of one thread that failed alike at one stack. The rest is of the last."""

    program: int  # The PID of the process that ended, or of its own.
    thread: Thread
    call: str
    error: str
    subject: str  # The path or the address.
    place: str
    times: int
    at: int
    verdict: str
    score: float
    frames: tuple[Frame, ...]


class Ending(NamedTuple):
    thread: Thread
    service: str | None
    at: int
    status: int | None
    signal: str
    words: str
    crashed_in: str
    rank: int  # The command, then services, then the rest.


@dataclass
class Failures(Result):
    exits: list[Ending] = rows(lambda row: (row.rank, -row.at))
    unknown_exits: list[Thread] = rows()  # Each may have failed.
    killed: list[Thread] = rows()  # By SIGKILL, which the OOM killer sends, and so does many a healthy script.
    failed_calls: list[FailedCall] = rows(lambda row: (-row.score, row.verdict == ROUTINE, -row.times))


def _has_failed(end: Exit, is_command: bool) -> bool:
    return bool(end.status or end.is_crash) or (is_command and end.status is None)


def _weigh(part: Part) -> Weights:
    trace, names, owners = part.trace, StackNames(part.symbolizer), Owners(part.whole)
    command, asked = command_pid(part.whole), services_asked_for(part.whole)
    is_chosen = (part.is_chosen & ~mask(trace.threads, lambda thread: thread.is_recorders)).tolist()
    if asked is not None and not part.selection.processes:  # systemctl only tells of a service's failure.
        command, is_chosen = None, [owners.service_of(thread.pid) in asked for thread in trace.threads]
    exits = {pid: end for pid, end in exits_in(trace).items() if is_chosen[end.thread]}
    failed = {pid: end for pid, end in exits.items() if _has_failed(end, pid == command)}
    unknown = [trace.threads[end.thread] for end in exits.values() if end.status is None and not end.signal]
    by_program: dict[int, list[Call]] = defaultdict(list)
    programs = _programs(trace, failed)
    for call in calls_in(trace):
        if is_chosen[call.thread]:
            pid = trace.threads[call.thread].pid
            by_program[programs.get(pid, pid)].append(call)

    endings = []
    for pid, end in failed.items():
        thread, service = trace.threads[end.thread], owners.service_of(pid)
        if programs[pid] == pid and (pid == command or not is_a_test(thread.process)):
            rank = 0 if pid == command else 1 if trace.device.parents.get(pid) == 1 or end.is_crash else 2
            endings.append(
                Ending(
                    thread,
                    service,
                    end.time - part.origin,
                    end.status,
                    end.signal,
                    end.words,
                    names.place(end.stack),
                    rank,
                )
            )
    found, weights = [], Counter[tuple[int, int]]()
    for pid, calls in by_program.items():
        weights.update((call.thread, call.stack) for call in calls if call.error)
        telling = [call for call in calls if call.error or call.subject][-_MOST_CALLS:]
        for own, verdict, score in judged(
            telling, [call.time for call in calls if not (call.error and is_routine(call))]
        ):
            index, time, name, error, subject, stack = own[-1]
            verdict = WENT_ON if verdict == CANDIDATE and pid not in failed else verdict
            thread, place, frames = trace.threads[index], names.place(stack), names.frames(stack)
            found.append(
                FailedCall(
                    pid,
                    thread,
                    name,
                    error,
                    subject,
                    place,
                    len(own),
                    time - part.origin,
                    verdict,
                    round(score, 3),
                    frames,
                )
            )
    killed = [trace.threads[end.thread] for pid, end in exits.items() if end.signal == "SIGKILL" and pid not in failed]
    result = Failures(exits=endings, unknown_exits=unknown, killed=killed, failed_calls=found)
    return Weights("failed system calls", EVENTS, weights, result)


def _programs(trace: Trace, failed: dict[int, Exit]) -> dict[int, int]:
    """A script fails because a command in it did. Returns for each of these processes the highest such ancestor."""
    programs = {}
    for pid in failed:
        programs[pid] = pid
        for parent in trace.device.ancestors(pid):
            if parent not in failed:
                break
            programs[pid] = parent
    return programs


def _call_words(row: FailedCall, *, has_time: bool = True) -> str:
    where = f" in {row.place}" if row.place else ""
    whose = f"{row.thread.process}'s " if row.thread.pid != row.program else ""
    subject, again = f" of {row.subject}" if row.subject else "", f" {row.times} times" if row.times > 1 else ""
    when = f"{', last' if again else ''} at {seconds(row.at)} s" if has_time else ""
    return f"{whose}{row.call}{subject} failed with {row.error}{again}{where}{when}"


def _as_cause(ending: Ending, row: FailedCall, *, has_time: bool = True) -> str:
    """Returns what follows the program's end in a sentence."""
    words = _call_words(row, has_time=has_time)
    if may_be_optional(row.call, row.error, row.subject):
        return f", just after {words}, though the recording does not show that it needed that file"
    if ending.signal:
        return f", after {words}"
    return f"{'; if it failed, then' if ending.status is None else ','} most likely since {words}"


def _calls_of(found: Failures, ending: Ending, *verdicts: str) -> list[FailedCall]:
    return [row for row in found.failed_calls if row.program == ending.thread.pid and row.verdict in verdicts]


def _leading(found: Failures, command: str = "") -> Ending | None:
    endings = [row for row in found.exits if command in ("", row.thread.process)]
    with_a_cause = {row.program for row in found.failed_calls if row.verdict == CANDIDATE}
    return min(endings, key=lambda row: (row.rank, row.thread.pid not in with_a_cause), default=None)


def _answer(found: Failures, _profile: Profile) -> Iterator[str]:
    if (ending := _leading(found)) is None:
        yield from _without_a_failure(found)
        return
    name = thread_label(ending.thread) + (f" of {ending.service}" if ending.service else "")
    lead = f"{name} {ending.words}" + (f" in {ending.crashed_in}" if ending.crashed_in else "")
    causes, others = _calls_of(found, ending, CANDIDATE)[:1], _calls_of(found, ending, CANDIDATE, WENT_ON)
    for cause in causes:
        yield about(Moment(cause.at, 0, cause.thread.tid), f"{lead}{_as_cause(ending, cause)}.")
    if not causes:
        own = [row for row in found.failed_calls if row.program == ending.thread.pid]
        last = "".join(f"; the last was when {_call_words(row)}" for row in sorted(own, key=lambda row: -row.at)[:1])
        yield about(Moment(ending.at, 0, ending.thread.tid), f"{lead}, and {_NO_CAUSE}{last}.")
    if others := others[len(causes) :][:_OTHERS_TOLD]:
        yield f"{'Less likely' if causes else 'It went on after these'}: {'; '.join(map(_call_words, others))}."
    if (again := sum(row.thread.process == ending.thread.process for row in found.exits)) > 1:
        yield f"{ending.thread.process} failed {again} times during the recording."


def _without_a_failure(found: Failures) -> Iterator[str]:
    unexpected = [row for row in found.failed_calls if row.verdict == WENT_ON]
    failed = counted(sum(row.times for row in found.failed_calls), "system call")
    if found.killed:
        others = f", like {counted(len(found.killed) - 1, 'other program')}" if found.killed[1:] else ""
        yield (
            f"{thread_label(found.killed[-1])} was ended by SIGKILL{others}; "
            f"the recording does not show who sent that. {failed} failed."
        )
    elif found.unknown_exits:
        yield (
            f"The recording does not show whether a program failed: {counted(len(found.unknown_exits), 'program')} "
            f"ended without a recorded status, the last being {thread_label(found.unknown_exits[-1])}. {failed} failed."
        )
    else:
        yield f"No program failed. {failed} did" + ("." if unexpected else ", and the programs expect each of those.")
    for row in sorted(unexpected, key=lambda row: (row.error == "ENOENT", -row.times))[:1]:
        yield about(Moment(row.at, 0, row.thread.tid), f"{thread_label(row.thread)} went on after {_call_words(row)}.")


def _pinpoint(found: Failures, profile: Profile, command: str) -> Pinpoint | None:
    """Its times would be those of another recording than the finding's."""
    if ending := _leading(found, command):
        for cause in _calls_of(found, ending, CANDIDATE)[:1]:
            return Pinpoint(_as_cause(ending, cause, has_time=False), cause.frames, ending.service or "")
        return Pinpoint(f", and {_NO_CAUSE}", ())
    retried = [row for row in found.failed_calls if row.verdict == WENT_ON and row.times >= _RETRIES]
    if row := max(retried if profile.selection.processes else [], key=lambda row: row.times, default=None):
        lock = ", as when another process holds a lock" if row.error == "EAGAIN" else ""
        return Pinpoint(f"; but {_call_words(row, has_time=False)}{lock}", row.frames)
    return None


def _tables(found: Failures, _profile: Profile, limit: int) -> list[TextTable]:
    exits = table_of(
        "Programs that failed",
        found.exits,
        limit,
        instance=lambda row: Moment(row.at, 0, row.thread.tid),
        numbers={"at s": lambda row: seconds(row.at)},
        texts={
            "program": lambda row: thread_label(row.thread),
            "service": lambda row: row.service or "",
            "end": lambda row: row.words,
        },
    )
    calls = table_of(
        "Failed calls, the likeliest cause first",
        sorted(found.failed_calls, key=lambda row: row.verdict != CANDIDATE),
        limit,
        worst=lambda row: Moment(row.at, 0, row.thread.tid),
        numbers={"times": lambda row: row.times, "last at s": lambda row: seconds(row.at)},
        texts={
            "verdict": lambda row: row.verdict,
            "call": lambda row: row.call,
            "error": lambda row: row.error,
            "of": lambda row: row.subject,
            "at": lambda row: row.place,
            "thread": lambda row: thread_label(row.thread),
        },
    )
    return [exits, calls]


def _listings(found: Failures, _profile: Profile, limit: int) -> list[Listing]:
    causes = [row for row in found.failed_calls if row.verdict == CANDIDATE and row.frames]
    return [
        Listing(f"{row.call} with {row.error}, in {thread_label(row.thread)}", row.frames) for row in causes[:limit]
    ]


VIEW = View(
    "errors",
    Failures,
    lambda trace: any(kind.name == "sys_exit" for kind in trace.kinds),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(fits=lambda trace: trace.provenance.facts.recipe == "errors"),
)
