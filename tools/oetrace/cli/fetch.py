"""Copy the incidents of a device's black box, and print the path of each new one."""

import argparse
from pathlib import Path

from oetrace.base import console
from oetrace.base.wording import counted
from oetrace.cli import connecting
from oetrace.record import blackbox


def configure(parser: argparse.ArgumentParser) -> None:
    connecting.add_options(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", type=Path, required=True, help="where they go; it may hold other devices' too")
    add("--remove", action="store_true", help="remove each from the device, once its copy has been checked")


def run(arguments: argparse.Namespace) -> None:
    fetched = []
    with connecting.connect(arguments) as target:
        for each in blackbox.fetch(target, arguments.output, removes=arguments.remove):
            fetched.append(each)
            if each.is_new:
                print(each.path, flush=True)
    new, removed = sum(each.is_new for each in fetched), sum(each.is_removed for each in fetched)
    kept = f"{removed} removed from it" if arguments.remove else "all are still on it"
    console.note(
        f"{target.name} has {counted(len(fetched), 'incident')}" + (f": {new} new, and {kept}." if fetched else ".")
    )
