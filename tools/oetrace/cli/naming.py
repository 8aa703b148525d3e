"""What the commands that name frames share: their options, and the last words on standard error."""

import argparse
from pathlib import Path

from oetrace.base import console
from oetrace.symbolize.library import STORE_VARIABLE
from oetrace.views.profile import Profile


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--store",
        metavar="STORE",
        action="append",
        default=[],
        help=f"a folder, an export or a debuginfod URL; may repeat (default: ${STORE_VARIABLE})",
    )
    add("--image", metavar="MANIFEST", type=Path, help="the image that ran, for a recording without Build IDs")
    add("--kallsyms", metavar="FILE", type=Path, help="/proc/kallsyms of the same boot, for a kernel in no store")


def conclude(profile: Profile, prefix: str = "") -> None:
    for warning in profile.warnings:
        console.warn(prefix + warning)
    console.note(prefix + profile.coverage.summary())
    for line in profile.coverage.explanations():
        console.note(f"  {line}")
