"""Check what each preset needs of a device, and print the line that fixes what is missing."""

import argparse
import sys
from collections.abc import Callable

from oetrace.base.console import Progress, printable
from oetrace.base.errors import CheckFailedError
from oetrace.binaries.elf import Quality
from oetrace.cli import connecting
from oetrace.cli.parser import listing
from oetrace.record import blackbox, checkup
from oetrace.record.presets import ESSENTIAL, PRESETS, preset_called


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = listing("presets", {name: preset.summary for name, preset in PRESETS.items()})
    parser.add_argument("presets", metavar="PRESET", nargs="*", help=f"default: {' '.join(PRESETS)}")
    connecting.add_options(parser)
    parser.add_argument("--store", action="append", default=[], help="check that it has what runs; may repeat")


def run(arguments: argparse.Namespace) -> None:
    presets = [preset_called(name) for name in dict.fromkeys(arguments.presets or PRESETS)]
    has_symbols = _lookup_in(arguments.store) if arguments.store else None
    with connecting.connect(arguments) as target, Progress(f"Checking {target.name}", is_quick=False):
        device, checks = checkup.examine(target, presets)
        checks += filter(None, [blackbox.examine(target)])
        if has_symbols:
            checks.append(checkup.examine_store(target, has_symbols))

    print(printable(device))
    for check in checks:
        verdict = "no" if not check.has_passed else "partly" if check.unmet else "ok"
        print(printable(f"{verdict:<7}{check.subject:<10}{check.detail}"))
        for unmet in check.unmet:
            print(printable(f"{'':<9}{unmet.problem}"), printable(f"{'':<9}fix: {unmet.fix}"), sep="\n")
    passed = {check.subject for check in checks if check.has_passed}
    lacking = ", ".join(preset.name for preset in presets if preset.name not in passed)
    print(
        f"\nEach preset needs only one engine. {f'None can record {lacking}.' if lacking else 'All of these have one.'}"
    )
    sys.stdout.flush()
    if not arguments.presets:
        passed.update(preset.name for preset in presets if preset not in ESSENTIAL)
    if failed := list(dict.fromkeys(check.subject for check in checks if check.subject not in passed)):
        raise CheckFailedError(f"not ready: {', '.join(failed)}")


def _lookup_in(stores: list[str]) -> Callable[[str], bool]:
    from oetrace.symbolize.library import Library  # The device has the rest of this command, but not this.
    from oetrace.symbolize.missing import MissingError

    library = Library(stores)

    def has_symbols(build_id: str) -> bool:
        try:
            return library.find(build_id).quality >= Quality.SYMTAB
        except MissingError:
            return False

    return has_symbols
