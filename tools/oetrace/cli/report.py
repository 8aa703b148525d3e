"""Turn recordings into a table, a flame graph or a file for another viewer. Several inputs are added together."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from oetrace.base import atomic, console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.base.wording import counted
from oetrace.cli import naming
from oetrace.cli.parser import listing
from oetrace.model.selection import GROUPINGS, GROWTH, HEAP_MEASURES, Selection
from oetrace.readers.core_directory import cores_in
from oetrace.readers.opening import refuse_as_output
from oetrace.readers.pprof_files import is_heap_dump
from oetrace.reporting import gate
from oetrace.reporting.running import profile_of
from oetrace.results.diff import Comparison
from oetrace.results.weights import SAMPLES
from oetrace.session import load
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.library import Library
from oetrace.views import VIEW_SUMMARIES
from oetrace.writers.formats import FORMATS, check, format_for, write

# Nearly all that is made lives to the end, so looking for garbage at the usual rate only takes time.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = listing("views", VIEW_SUMMARIES)
    add = parser.add_argument
    add(
        "inputs",
        metavar="INPUT",
        type=naming.input_path,
        nargs="+",
        help="a recording, an incident, a core or a directory of them, a log, "
        "or a trace of perf, Perfetto, pprof, ftrace, trace-cmd, heaptrack or LTTng",
    )
    naming.add_options(parser)
    add("--format", choices=list(FORMATS), help="default: from the name after -o, else text")
    add("-o", "--output", metavar="FILE", type=Path, help="default: standard output")
    add("--view", metavar="VIEW", choices=sorted(VIEW_SUMMARIES), help="default: the one that fits the data")
    add("--event", metavar="NAME", help="which event's samples to show, where there are several")
    naming.add_process_options(parser)
    naming.add_range_options(parser)
    add("--heap", choices=HEAP_MEASURES, help="which bytes to weigh stacks by (default: peak)")
    add(
        "--between",
        metavar=("FROM", "TO"),
        type=float,
        nargs=2,
        help="the heap's growth between two moments, in seconds",
    )
    add("--arguments", action="store_true", help="for a core: the crashed frames' arguments, which may be secrets")
    add("--diff", action="store_true", help="compare two inputs: BEFORE AFTER")
    add("--group-by", choices=GROUPINGS, help="add up the threads of each, in a table and in flame graphs")
    add(
        "--fail-above",
        metavar="LIMIT",
        type=_limit,
        help="exit 1 if the figure is above a budget, such as 100ms or 4MiB; with --diff, if it grew by more: 10%%",
    )
    add("--function", metavar="NAME", help="with --fail-above: judge this function, with what it calls")
    add(
        "--span",
        metavar="NAME",
        help="the span for critical-path; with --diff, compare its median; with a budget, judge its worst",
    )


def _limit(text: str) -> gate.Limit:
    if limit := gate.Limit.parse(text):
        return limit
    raise argparse.ArgumentTypeError(f"'{text}' is not a percentage such as 10%, or a budget such as 100ms or 4MiB")


def run(arguments: argparse.Namespace) -> None:
    output = None if arguments.output == Path("-") else arguments.output
    name = arguments.format or format_for(output)
    inputs, remarks = (arguments.inputs, []) if arguments.diff else _with_cores_of_directories(arguments.inputs)
    _check(name, inputs, output, arguments.diff)
    _check_gate(arguments)
    view = arguments.view or ("spans" if arguments.span else None)
    selection = _selection(arguments)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Python would look through it all once more.
    library = Library(arguments.store, arguments.image)
    # The output is opened first, so that a bad path is refused before the work.
    with _opened(output, private=name == "perfetto") as destination:
        traces, unreadable = _loaded(inputs, library, arguments)
        first = profile_of(traces[:1] if arguments.diff else traces, view, selection)
        first.unreadable = unreadable
        first.warnings += [*remarks, *unreadable]
        profiles, comparison = {"": first}, None
        if arguments.diff:
            profiles = {"before: ": first, "after: ": profile_of(traces[1:], first.view.name, selection)}
            comparison = Comparison.of(first, profiles["after: "], arguments.span)
        with console.Progress(f"Writing the report as {name}"):
            write(name, comparison or first, destination)
        destination.flush()
    if name == "perfetto" and first.weights[0].periods and first.unit != SAMPLES:
        first.warnings.append("Perfetto's flame graphs count samples, and these are not all of one weight")
    for prefix, profile in profiles.items():
        naming.conclude(profile, prefix)
    if unreadable:
        raise CheckFailedError(f"{counted(len(unreadable), 'input')} could not be read, and the report is of the rest")
    if arguments.fail_above and comparison:
        console.note(f"Passed. {gate.judge_growth(comparison, arguments.fail_above, arguments.function)}")
    elif arguments.fail_above:
        console.note(f"Passed. {gate.judge_budget(first, arguments.fail_above, arguments.function, arguments.span)}")


def _check_gate(arguments: argparse.Namespace) -> None:
    limit = arguments.fail_above
    if limit and limit.unit == gate.PERCENT and not arguments.diff:
        raise OetraceError("a percentage after --fail-above is for --diff: give one input a budget, such as 100ms")
    if arguments.view == "critical-path" and not (limit or arguments.diff or arguments.function):
        return
    if (arguments.function and not limit) or (arguments.span and not (limit or arguments.diff)):
        raise OetraceError(
            "--function is for --fail-above, and --span for that, for --diff or for --view critical-path"
        )
    if arguments.span and (arguments.function or arguments.view not in (None, "spans")):
        raise OetraceError("--span goes with neither --function nor another view than spans")


def _with_cores_of_directories(paths: list[Path]) -> tuple[list[Path], list[str]]:
    """A directory without cores stays, since it may be a trace. The second list says what was passed over."""
    inputs, remarks = [], []
    for path in paths:
        cores, others = cores_in(path) if path.is_dir() else ([], 0)
        inputs += cores or [path]
        if cores and others:
            remarks.append(
                f"{path} has {counted(others, 'file')} beside its cores and incidents, and only those were read"
            )
    return inputs, remarks


def _loaded(inputs: list[Path], library: Library, arguments: argparse.Namespace) -> tuple[list[Symbolizer], list[str]]:
    """Returns them with why each other input is unreadable."""
    traces, errors = [], []
    dumps = [path for path in inputs if is_heap_dump(path)] if not arguments.diff else []
    sources: Sequence[Path | list[Path]] = (
        [dumps, *(path for path in inputs if path not in dumps)] if len(dumps) > 1 else inputs
    )
    wants = {"wants_crashes": arguments.view == "crash", "wants_arguments": arguments.arguments}
    for path in sources:
        try:
            traces.append(load(path, library, arguments.kallsyms, **wants))
        except (OetraceError, OSError) as error:
            errors.append(error)
    if errors and (arguments.diff or not traces):
        raise errors[0]
    return traces, [f"{e.filename}: {e.strerror}" if isinstance(e, OSError) else str(e) for e in errors]


def _selection(arguments: argparse.Namespace) -> Selection:
    between = arguments.between and (arguments.between[0], arguments.between[1])
    if (between and arguments.heap) or ((between or arguments.heap) and arguments.view not in (None, "heap")):
        raise OetraceError("give one of --heap and --between, and only for the heap view")
    measure = GROWTH if between else arguments.heap or "peak"
    return Selection(
        arguments.event,
        tuple(arguments.process),
        arguments.all,
        measure,
        between,
        arguments.start,
        arguments.end,
        arguments.group_by,
        arguments.span,
    )


def _check(name: str, inputs: list[Path], output: Path | None, is_diff: bool) -> None:
    if is_diff and len(inputs) != 2:
        raise OetraceError("--diff takes two inputs: BEFORE AFTER")
    check(name, is_comparison=is_diff)
    if name == "perfetto" and len(inputs) != 1:
        raise OetraceError("a Perfetto bundle holds one trace: give one input")
    if FORMATS[name].is_binary and output is None and sys.stdout.isatty():
        raise OetraceError(f"the {name} format is binary: name a file with -o")
    if output and output.is_file() and any(path.exists() and path.samefile(output) for path in inputs):
        raise OetraceError(f"{output} is an input, and the report would overwrite it")
    if output:
        refuse_as_output(output)


def _opened(output: Path | None, private: bool) -> AbstractContextManager[BinaryIO]:
    """A bundle is private, since it may hold a whole trace."""
    return atomic.replacing(output, private=private) if output else nullcontext(sys.stdout.buffer)
