"""The errors view."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oetrace.analysis.exits import Exit, command_pid, exits_in, is_a_test
from oetrace.analysis.owners import Owners
from oetrace.analysis.stack_names import StackNames
from oetrace.base.wording import counted
from oetrace.model.trace import Thread, Trace
from oetrace.results.cells import Listing, Moment, TextTable, about, seconds, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import EVENTS, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views.errors.calls import Call, calls_in
from oetrace.views.errors.ranking import CANDIDATE, ROUTINE, WENT_ON, is_routine, judged

_MOST_CALLS, _OTHERS_TOLD = 10_000, 2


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
    failed_calls: list[FailedCall] = rows(lambda row: (-row.score, row.verdict == ROUTINE, -row.times))


def _command(trace: Trace) -> int | None:
    """systemctl only tells of a service's failure."""
    words = trace.provenance.facts.traced_command
    return command_pid(trace) if words and posixpath.basename(words[0]) != "systemctl" else None


def _has_failed(end: Exit, is_command: bool) -> bool:
    return bool(end.status or end.is_crash) or (is_command and end.status is None)


def _weigh(part: Part) -> Weights:
    trace, names, owners, command = part.trace, StackNames(part.symbolizer), Owners(part.whole), _command(part.whole)
    is_about_services = trace.provenance.facts.traced_command and command is None and not part.selection.processes
    is_chosen = [
        bool(chosen or is_about_services)
        and not thread.is_recorders
        and not (is_about_services and thread.process == "systemctl")
        for thread, chosen in zip(trace.threads, part.is_chosen.tolist(), strict=True)
    ]
    failed = {
        pid: end for pid, end in exits_in(trace).items() if is_chosen[end.thread] and _has_failed(end, pid == command)
    }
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
        weights.update((call.thread, call.stack) for call in calls if call.error and call.stack)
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
    return Weights("failed system calls", EVENTS, weights, Failures(exits=endings, failed_calls=found))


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


def _call_words(row: FailedCall) -> str:
    where = f" in {row.place}" if row.place else ""
    whose = f"{row.thread.process}'s " if row.thread.pid != row.program else ""
    again = f" {row.times} times, last" if row.times > 1 else ""
    return (
        f"{whose}{row.call}{f' of {row.subject}' if row.subject else ''} "
        f"failed with {row.error}{again}{where} at {seconds(row.at)} s"
    )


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
        is_unknown = ending.status is None and not ending.signal
        link = (
            "; if it failed, then most likely since"
            if is_unknown
            else ", after"
            if ending.signal
            else ", most likely since"
        )
        yield about(Moment(cause.at, 0, cause.thread.tid), f"{lead}{link} {_call_words(cause)}.")
    if not causes:
        yield about(Moment(ending.at, 0, ending.thread.tid), f"{lead}, and no failed system call explains that.")
    if others := others[len(causes) :][:_OTHERS_TOLD]:
        yield f"{'Less likely' if causes else 'It went on after these'}: {'; '.join(map(_call_words, others))}."
    if (again := sum(row.thread.process == ending.thread.process for row in found.exits)) > 1:
        yield f"{ending.thread.process} failed {again} times during the recording."


def _without_a_failure(found: Failures) -> Iterator[str]:
    unexpected = [row for row in found.failed_calls if row.verdict == WENT_ON]
    failed = counted(sum(row.times for row in found.failed_calls), "system call")
    yield f"No program failed. {failed} did" + ("." if unexpected else ", and the programs expect each of those.")
    for row in sorted(unexpected, key=lambda row: (row.error == "ENOENT", -row.times))[:1]:
        yield about(Moment(row.at, 0, row.thread.tid), f"{thread_label(row.thread)} went on after {_call_words(row)}.")


def _pinpoint(found: Failures, _profile: Profile, command: str) -> Pinpoint | None:
    if (ending := _leading(found, command)) is None:
        return None
    for cause in _calls_of(found, ending, CANDIDATE)[:1]:
        words = _call_words(cause).rpartition(" at ")[0]  # Its time is that of another recording.
        return Pinpoint(f", most likely since {words}", cause.frames, ending.service or "")
    return Pinpoint(", and no failed system call explains that", ())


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
