"""Record for a few seconds, check each resource, and say what is wrong with a device."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from oetrace.analysis.places import place_of
from oetrace.analysis.subjects import Subjects
from oetrace.base import atomic, console
from oetrace.base.errors import OetraceError
from oetrace.cli import connecting, naming
from oetrace.model.selection import Selection
from oetrace.readers.opening import refuse_as_output
from oetrace.record import recorder
from oetrace.record.presets import PRESETS
from oetrace.record.request import Request
from oetrace.reporting.running import profile_of
from oetrace.session import load
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.library import Library
from oetrace.views.why.result import ANYTHING, Diagnosis, Finding
from oetrace.writers.formats import format_for, write

_FORMATS = ("text", "json", "html")
_FINDINGS_FOLLOWED, _LONGEST_SECOND_RECORDING = 3, 5.0


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    connecting.add_options(parser)
    add("-d", "--duration", metavar="SECONDS", type=float, default=10.0, help="of the first recording (default: 10)")
    add(
        "-p",
        "--process",
        metavar="PID|NAME",
        action="append",
        default=[],
        help="say what holds this process back; may repeat",
    )
    naming.add_options(parser)
    add("--format", choices=_FORMATS, help="default: from the name after -o, else text")
    add("-o", "--output", metavar="FILE", type=Path, help="default: standard output")
    add("--keep", metavar="FILE", type=Path, help="also write the recording, and beside it each second one")
    add("--once", action="store_true", help="make no second recording, which may cost more than the first")


def run(arguments: argparse.Namespace) -> None:
    name = arguments.format or format_for(arguments.output)
    if name not in _FORMATS:
        raise OetraceError(f"why writes {', '.join(_FORMATS)}: for {name}, give --keep and then 'oetrace report'")
    if arguments.output:
        refuse_as_output(arguments.output)
    library = Library(arguments.store, arguments.image)
    first = Request(PRESETS["why"], processes=arguments.process, duration=arguments.duration)
    first.check()
    output = atomic.replacing(arguments.output) if arguments.output else nullcontext(sys.stdout.buffer)
    with output as destination, tempfile.TemporaryDirectory() as folder, connecting.connect(arguments) as target:
        kept: Path = arguments.keep or Path(folder, "why.oetrace")

        def recorded(request: Request) -> Symbolizer:
            path = kept if request is first else kept.with_stem(f"{kept.stem}-{request.preset.name}")
            recorder.record(target, request, path)
            names = load(path, library, arguments.kallsyms)
            names.trace.name = str(path) if arguments.keep else target.name
            return names

        profile = profile_of([recorded(first)], "why")
        assert isinstance(profile.result, Diagnosis)
        if not arguments.once:
            profile.warnings += _follow_up(
                profile.result.findings, min(arguments.duration, _LONGEST_SECOND_RECORDING), recorded
            )
        write(name, profile, destination)
        destination.flush()
    naming.conclude(profile)


def _follow_up(findings: list[Finding], seconds: float, recorded: Callable[[Request], Symbolizer]) -> list[str]:
    """Adds the code to those of the first findings that lack it. Returns what went wrong."""
    by_preset: dict[str, list[int]] = {}
    for row, finding in enumerate(findings[:_FINDINGS_FOLLOWED]):
        if finding.topic and finding.is_chosen:
            # A process that only sleeps may be retrying a call that fails.
            for preset in ["errors", finding.preset] if finding.topic == ANYTHING else [finding.preset]:
                by_preset.setdefault(preset, []).append(row)
    warnings = []
    for preset, rows in by_preset.items():
        # Of a service, other processes may be running by now. So most are of the whole system, and the report chooses.
        pids = [
            str(pid)
            for row in rows
            for pid in findings[row].pids
            if preset == "stacks" or findings[row].topic == ANYTHING
        ]
        request = Request(PRESETS[preset], processes=pids)
        request.duration = None if request.ends_at_once else seconds
        console.note(f"Recording {preset} too, to find the code.")
        try:
            request.check()
            second = recorded(request)
            for row in rows:
                findings[row] = _with_code(findings[row], second, preset)
        except OetraceError as error:
            warnings.append(f"the second recording, of {preset}, did not find the code: {error}")
    return warnings


def _with_code(finding: Finding, second: Symbolizer, view: str) -> Finding:
    subjects, threads = Subjects(second.trace), second.trace.threads
    own = (
        thread.pid
        for index, thread in enumerate(threads)
        if thread.pid in finding.pids or subjects.name(index) == finding.subject
    )
    selection = Selection(processes=tuple(map(str, dict.fromkeys(own))) if finding.subject else ())
    profile = profile_of([second], view, selection)
    is_there = selection.processes or not finding.pids
    if not is_there or (code := profile.view.pinpoint(profile.result, profile, finding.topic)) is None:
        remark = "" if finding.topic == ANYTHING else "; a second recording did not show the code"
        return finding._replace(text=finding.text + remark)
    subject = code.subject or finding.subject
    return finding._replace(
        text=finding.text + code.clause, subject=subject, place=place_of(code.frames), frames=code.frames
    )
