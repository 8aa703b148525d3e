"""Show a function's weight for each of its lines, with the code that was inlined there."""

import argparse
import sys

from oetrace.base import console
from oetrace.cli import naming
from oetrace.cli.parser import listing
from oetrace.model.selection import Selection
from oetrace.reporting.running import profile_of
from oetrace.results.annotation import annotations_of
from oetrace.session import load
from oetrace.symbolize.library import Library
from oetrace.views import VIEW_SUMMARIES
from oetrace.writers import annotated


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = listing("views", VIEW_SUMMARIES)
    add = parser.add_argument
    add("input", metavar="INPUT", type=naming.input_path, help="as for report")
    add("function", metavar="FUNCTION", nargs="?", help="default: the one that itself took the most")
    add("--asm", action="store_true", help="also for each instruction")
    naming.add_options(parser)
    add("--format", choices=["text", "json"], default="text")
    add(
        "--view",
        metavar="VIEW",
        choices=sorted(VIEW_SUMMARIES),
        help="whose weights to show (default: the one that fits the data)",
    )
    add("--event", metavar="NAME", help="which event's samples to show, where there are several")
    naming.add_process_options(parser)
    naming.add_range_options(parser)


def run(arguments: argparse.Namespace) -> None:
    selection = Selection(
        arguments.event, tuple(arguments.process), arguments.all, start=arguments.start, end=arguments.end
    )
    names = load(arguments.input, Library(arguments.store, arguments.image), arguments.kallsyms)
    profile = profile_of([names], arguments.view, selection)
    annotations = annotations_of(profile, arguments.function)
    write = annotated.as_json if arguments.format == "json" else annotated.as_text
    sys.stdout.buffer.write(write(annotations, profile.unit, arguments.asm).encode(errors="replace"))
    sys.stdout.flush()
    naming.conclude(profile)
    if all(line.source is None for annotation in annotations for line in annotation.lines.values()):
        console.note(
            "No store has its source. 'store add --sources' stores that, and so does SYMBOL_STORE_SOURCES = \"1\"."
        )
