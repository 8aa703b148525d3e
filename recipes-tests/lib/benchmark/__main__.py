"""Measure oetrace beside its peers. Exits with 1 if a row is worse than was recorded, or newly misses its bar."""

import argparse
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmark import cases, cores, fleets, pages, recordings, results, stores
from benchmark.generated import Generated
from benchmark.measure import Row
from oetrace.base import console
from testbed import TestbedError, cache_folder, yocto

_GENERATED = (
    cases.forks,
    cases.readers,
    cases.stacks,
    cases.views,
    cases.symptoms,
    cases.heaps,
    cases.logs,
    cases.small,
)
_REAL: dict[str, Callable[[Path, int], Iterator[Row]]] = {
    "questions": recordings.questions,
    "unwind": recordings.unwinding,
    "symbolize": recordings.symbolizing,
    "cores": cores.against_gdb,
    "fleet": fleets.grouping,
    "add": stores.adding,
    "find": stores.finding,
}
_PARTS = [*(part.__name__ for part in _GENERATED), "page", *_REAL]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--only", choices=[*_PARTS, "harvest"], action="append", help="may repeat")
    add("--seed", type=int, default=1, help="of the generated inputs (default: 1)")
    add("--fresh-seed", dest="seed", action="store_const", const=secrets.randbelow(10**6), help="one by chance")
    add("--runs", type=int, default=3, help="of each command, after one to warm up (default: 3)")
    add("--no-tenfold", action="store_true", help="leave out the inputs of ten times the size")
    add("--json", metavar="FILE", type=Path, help="write the rows there too")
    add("--record", action="store_true", help="keep the rows for this CPU model, and put them into the manual")
    add("--kas", metavar="FILES", help="for --only harvest: the build of these kas files")
    add("--image", default=yocto.TEST_IMAGES[0], help="to harvest (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.record and (arguments.only or arguments.no_tenfold):
        parser.error("--record needs a whole run")
    if ("harvest" in (arguments.only or ())) != bool(arguments.kas):
        parser.error("--only harvest and --kas go together")
    return arguments


def _rows(part: str, arguments: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    runs, generated = max(1, arguments.runs), partial(Generated, seed=arguments.seed)
    if part == "harvest":
        return stores.harvesting(arguments.kas, arguments.image, scratch)
    if part == "page":
        return pages.in_a_browser(generated(scratch), runs)
    if part in _REAL:
        return _REAL[part](scratch, runs)
    tenfold = None if arguments.no_tenfold else generated(scratch / "tenfold", scale=10)
    return cases.measured(getattr(cases, part), generated(scratch), tenfold, runs)


def main() -> None:
    arguments = _arguments()
    run = results.Run.here(arguments.seed, arguments.runs)
    os.environ["XDG_CACHE_HOME"] = str(cache_folder("benchmark", "cache"))
    print(run.table(), end="")
    for part in arguments.only or _PARTS:
        console.note(f"Preparing and measuring: {part}")
        with tempfile.TemporaryDirectory(dir=cache_folder("benchmark")) as scratch:
            for row in _rows(part, arguments, Path(scratch)):
                print(results.line(row), flush=True)
                run.rows.append(row)
    recorded = results.Run.load(run.recorded_path).rows if run.recorded_path.exists() else []
    if arguments.json:
        run.save(arguments.json)
    if arguments.record:
        run.record()
    sys.exit("\n".join(results.faults(run.rows, recorded)) or None)


if __name__ == "__main__":
    try:
        main()
    except TestbedError as error:
        sys.exit(f"benchmark: {error}")
