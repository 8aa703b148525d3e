"""Group the incidents, cores and logs of any number of devices and releases by their signatures."""

import argparse
import os
import re
import sys
from contextlib import nullcontext
from pathlib import Path

from oetrace.base import atomic, console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.base.wording import counted
from oetrace.cli import naming
from oetrace.fleet.grouping import Fleet
from oetrace.fleet.outputs import WRITERS
from oetrace.fleet.reading import Symbols
from oetrace.fleet.running import examine
from oetrace.readers.opening import refuse_as_output
from oetrace.symbolize.library import STORE_VARIABLE
from oetrace.writers.query import duckdb_module

_SUFFIXES = {".json": "json", ".parquet": "parquet", ".html": "html", ".htm": "html"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="DIR", nargs="+", help="a directory or s3://BUCKET/PREFIX, with files at any depth")
    naming.add_store_options(parser)
    add("--format", choices=list(WRITERS), help="default: from the name after -o, else text")
    add("-o", "--output", metavar="FILE", type=Path, help="default: standard output")
    add(
        "--devices",
        metavar="RELEASE=COUNT",
        type=_population,
        action="append",
        default=[],
        help="how many devices run a release, for rates; may repeat",
    )
    add("--by-directory", action="store_true", help="take each directory in DIR for one device's cores and logs")
    add("--scheduler", metavar="ADDRESS", help="read the files on that Dask cluster, and not on this machine's cores")


def _population(text: str) -> tuple[str, int]:
    if found := re.fullmatch(r"(.+)=([1-9][0-9]{0,11})", text):
        return found[1], int(found[2])
    raise argparse.ArgumentTypeError(f"'{text}' is not a release with its number of devices, such as 1.4=2500")


def run(arguments: argparse.Namespace) -> None:
    output = None if arguments.output == Path("-") else arguments.output
    name = arguments.format or _SUFFIXES.get(output.suffix.lower() if output else "", "text")
    if name == "parquet":
        duckdb_module()
        if output is None and sys.stdout.isatty():
            raise OetraceError("the parquet format is binary: name a file with -o")
    if output:
        _refuse_among_the_inputs(output, arguments.sources)
    stores = arguments.store or list(filter(None, [os.environ.get(STORE_VARIABLE)]))
    symbols = Symbols(tuple(map(_anywhere, stores)), _anywhere(str(arguments.image or "")))
    with atomic.replacing(output) if output else nullcontext(sys.stdout.buffer) as destination:
        fleet = examine(arguments.sources, symbols, by_directory=arguments.by_directory, scheduler=arguments.scheduler)
        fleet.populations = dict(arguments.devices)
        _check_populations(fleet)
        WRITERS[name](fleet, destination)
        destination.flush()
    for error in fleet.unreadable:
        console.warn(error)
    console.note(f"Read {counted(fleet.files_read, 'new file')} of {fleet.files}.")
    if fleet.unreadable:
        raise CheckFailedError(
            f"{counted(len(fleet.unreadable), 'file')} could not be read, and the report is of the rest"
        )


def _anywhere(location: str) -> str:
    """A Dask worker has another working directory."""
    return os.path.abspath(location) if os.path.exists(location) else location


def _refuse_among_the_inputs(output: Path, sources: list[str]) -> None:
    refuse_as_output(output)
    for source in sources:
        if output.resolve().is_relative_to(Path(source).resolve()):
            raise OetraceError(f"{output} is among the inputs in {source}, where the next run would read it")


def _check_populations(fleet: Fleet) -> None:
    for release, count in fleet.populations.items():
        sightings = (member.sighting for group in fleet.groups for member in group.members)
        seen = len({one.device for one in sightings if one.release == release} - {""})
        if release not in fleet.releases:
            console.warn(f"no file is of the release {release}, which --devices names")
        if seen > count:
            raise OetraceError(f"--devices gives {release} {counted(count, 'device')}, and the files are of {seen}")
