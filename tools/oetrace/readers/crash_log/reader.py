"""Gather a log's frames into stacks, and those into one crash for each report."""

import re
from dataclasses import dataclass, field
from typing import BinaryIO

from oetrace.base.errors import OetraceError
from oetrace.model.crashes import Crash, CrashStack
from oetrace.model.trace import Thread, Trace
from oetrace.readers.crash_log.mentions import Mention, Role
from oetrace.readers.crash_log.scanner import Line, Scanner
from oetrace.readers.lines import line_blocks
from oetrace.readers.source import Source

MAX_FRAMES = 1 << 20
_SIGN = re.compile(rb"\+ ?0x[0-9a-f]+[/)]|\[0x[0-9a-f]+\]|\+[0-9a-f]+\]")
_CAPTION = re.compile(
    r"(?:\bCall [Tt]race|\b[Bb]acktrace:|-> #\d+ \(|\bStack trace of thread|\b(?:[Ff]reed|[Aa]llocated) by |"
    r"\b[Tt]hread T\d+ .*created by|\bPrevious (?:atomic )?(?:read|write)|\b(?:Direct|Indirect) leak).*"
)
# An oops has several headlines. These may follow the one that gives the cause.
_FOLLOW_UP = re.compile(r"Internal error: |Oops|Kernel panic - ")
_END = re.compile(r"---\[ end |\bSUMMARY: ")
_THREADS = (
    re.compile(r"\bPID: (?P<id>\d{1,9}) Comm: (?P<name>.{1,32}?) (?:Kdump|Not tainted|Tainted)"),
    re.compile(r"\btask (?P<name>\S{1,32}):(?P<id>\d{1,9}) blocked"),
    re.compile(r"\bProcess (?P<id>\d{1,9}) \((?P<name>.{1,32}?)\) of user"),
    re.compile(r"(?<![^\s\]>;])(?P<name>\S{1,32})\[(?P<id>\d{1,9})\]:? (?:segfault|unhandled|trap|general)"),
)
_TID = re.compile(r"Stack trace of thread (\d{1,9})")
_UNTITLED, _NO_THREAD = "a stack, for which the log gives no cause", Thread(0, 0, "", "")
_LINES_BETWEEN_STACKS = 3
_PRINTS_WARNINGS = "warn_slowpath_fmt"


def has_stacks(text: bytes) -> bool:
    if not _SIGN.search(text):
        return False
    scanner = Scanner()
    pieces = (line for piece in text.decode(errors="replace").splitlines() for line in scanner.lines_in(piece))
    return any(line.mention for line in pieces)


@dataclass
class _Report:
    headline: str = ""
    thread: Thread = _NO_THREAD
    counter: Mention | None = None
    link_register: Mention | None = None
    stacks: list[tuple[str, list[Mention]]] = field(default_factory=list)  # Each with its caption.
    lines_since_frame: int = 0

    @property
    def has_frames(self) -> bool:
        return any(frames for _, frames in self.stacks)


class _Gatherer:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._report = trace, _Report()

    def add(self, line: Line) -> None:
        if self._starts_another(line):
            self.finish_report()
        report = self._report
        report.headline = report.headline or line.headline
        if report.thread is _NO_THREAD and (found := next(filter(None, (p.search(line.text) for p in _THREADS)), None)):
            report.thread = Thread(int(found["id"]), int(found["id"]), found["name"], found["name"])
        if line.mention:
            self._add_mention(line.mention)
        elif _END.search(line.text):
            self.finish_report()
        elif caption := _CAPTION.search(line.text):
            report.stacks.append((caption[0].rstrip(":"), []))
        report.lines_since_frame = 0 if line.mention else report.lines_since_frame + 1

    def _starts_another(self, line: Line) -> bool:
        report = self._report
        if line.headline:
            has_places = report.has_frames or report.counter or report.link_register
            return bool(has_places) or not _FOLLOW_UP.match(line.headline)
        if line.mention is None or not report.has_frames:
            return False
        # glibc's stacks have neither a headline nor numbers.
        is_glibcs = line.mention.role == Role.FRAME and line.text.endswith("]") and not line.mention.logged.kernel
        is_after_a_gap = report.lines_since_frame > (0 if is_glibcs else _LINES_BETWEEN_STACKS)
        return is_after_a_gap and (is_glibcs or not (report.headline or report.stacks[-1][0]))

    def _add_mention(self, mention: Mention) -> None:
        report = self._report
        if mention.role == Role.ASIDE:
            return
        if mention.role == Role.LINK_REGISTER:
            if not report.has_frames:
                report.link_register = report.link_register or mention
            return
        if mention.role == Role.PROGRAM_COUNTER and not report.has_frames:
            report.counter = report.counter or mention
            return
        if not report.stacks or (mention.role == Role.FIRST_FRAME and report.stacks[-1][1]):
            report.stacks.append(("", []))
        report.stacks[-1][1].append(mention)

    def finish_report(self) -> None:
        report, self._report = self._report, _Report()
        stacks = [(caption, _from_warning(frames)) for caption, frames in report.stacks if frames]
        # lockdep first tells how other locks were taken.
        stacks.sort(key=lambda stack: not stack[0].startswith("Call "))
        # Only under a headline, since x86 repeats the registers after the end of an oops.
        if report.headline and (report.counter or report.link_register):
            caption, frames = stacks[0] if stacks else ("", [])
            if report.counter:
                frames = _from_counter(report.counter, frames)
            if report.link_register:
                frames = _with_skipped_caller(report.link_register, report.counter, frames)
            stacks[:1] = [(caption, frames)]
        if stacks:
            found = [self._stack(report.thread, caption, frames) for caption, frames in stacks]
            self._trace.crashes.append(Crash(report.headline or _UNTITLED, found))

    def _stack(self, thread: Thread, caption: str, frames: list[Mention]) -> CrashStack:
        if tid := _TID.match(caption):
            thread, caption = thread._replace(tid=int(tid[1])), ""
        sites = tuple(frame.site_in(self._trace) for frame in frames)
        return CrashStack(self._trace.threads.add(thread), sites, caption)


def _from_counter(counter: Mention, frames: list[Mention]) -> list[Mention]:
    """What a stack has before the faulting instruction is the code that printed it."""
    places = [frame.place for frame in frames]
    if counter.place in places:
        return frames[places.index(counter.place) :]
    return [counter, *frames]


def _with_skipped_caller(link_register: Mention, counter: Mention | None, frames: list[Mention]) -> list[Mention]:
    """A call trace may skip the caller of code that has made no stack frame."""
    if counter and counter.function == link_register.function:
        return frames  # The register is left from a call that this function made.
    # There is no counter after a call through a null pointer, since no function is at that address.
    depth = 1 if counter else 0
    faulting, callers = frames[:depth], frames[depth:]
    if callers and callers[0].place == link_register.place:
        return frames
    return [*faulting, link_register, *callers]


def _from_warning(frames: list[Mention]) -> list[Mention]:
    """Where a WARN is a call and no trap, as on 32-bit ARM, no register says where the printing code ends."""
    functions = [frame.function for frame in frames[:-1]]
    return frames[functions.index(_PRINTS_WARNINGS) + 1 :] if _PRINTS_WARNINGS in functions else frames


def read_crash_log(file: BinaryIO, source: Source) -> None:
    trace, scanner = source.trace, Scanner()
    gatherer, frames = _Gatherer(trace), 0
    for lines in line_blocks(file, trace.name):
        for line in (line for text in lines for line in scanner.lines_in(text)):
            gatherer.add(line)
            frames += line.mention is not None
        if frames > MAX_FRAMES:
            raise OetraceError(f"{trace.name} has more frames than the limit of {MAX_FRAMES:,}: use 'oetrace decode'")
    gatherer.finish_report()
    trace.has_times = False
