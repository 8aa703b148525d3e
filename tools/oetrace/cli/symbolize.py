"""Name addresses of one ELF file: for each, the function and FILE:LINE of every frame, innermost first."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Iterator
from functools import cache

from oetrace.base import console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.model.code import Location
from oetrace.store.manifest import parse_build_id
from oetrace.symbolize.library import STORE_VARIABLE, Library
from oetrace.symbolize.missing import MissingError
from oetrace.symbolize.twins import folding_note

_ADDRESS = re.compile(r"(?:0[xX])?[0-9a-fA-F]{1,16}")
_MAX_WORD = 64
_UNKNOWN = "??\n??:0\n"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("build_id", metavar="BUILD_ID")
    add("addresses", metavar="ADDRESS", nargs="*", help="ELF virtual addresses in hex (default: from standard input)")
    add("--store", metavar="STORE", action="append", default=[], help=f"may repeat (default: ${STORE_VARIABLE})")


def run(arguments: argparse.Namespace) -> None:
    gc.disable()  # What is made either lives to the end or has no cycle, so looking for garbage only takes time.
    library = Library(arguments.store)
    try:
        binary = library.find(parse_build_id(arguments.build_id))
    except MissingError as error:
        if not library.stores:
            raise OetraceError(str(error)) from None  # A fault of usage, and not a search that failed.
        raise
    lines = cache(_lines)
    asked = named = 0
    for words in [arguments.addresses] if arguments.addresses else _batches():
        answers = [binary.locations(_parse(word)) for word in words]
        asked, named = asked + len(answers), named + sum(map(bool, answers))
        sys.stdout.write(
            "".join(["".join(map(lines, found)) + "\n" if found else _UNKNOWN + "\n" for found in answers])
        )
        sys.stdout.flush()
    if named and (limitation := binary.limitation()):
        console.warn(f"lines or inlined functions are missing, since {limitation}")
    for name, twins in binary.folded.items():
        console.note(folding_note(name, twins))
    if named < asked:
        message = f"{asked - named} of {asked} addresses have no name: {binary.why_unnamed()}"
        if not named:
            raise CheckFailedError(message)
        console.warn(message)


def _lines(location: Location) -> str:
    return f"{console.printable(location.function)}\n{console.printable(location.file or '??')}:{location.line or 0}\n"


def _parse(word: str) -> int:
    if not _ADDRESS.fullmatch(word):
        raise OetraceError(f"'{word[:_MAX_WORD]}' is not an address: expected up to 16 hex digits")
    return int(word, 16)


def _batches() -> Iterator[list[str]]:
    """As much as has arrived, so that a script can wait for each answer before it asks again."""
    rest = ""
    while chunk := os.read(sys.stdin.fileno(), 1 << 16):
        text = rest + chunk.decode("utf-8-sig", errors="replace")
        words = text.split()
        rest = words.pop() if words and not text[-1].isspace() and len(words[-1]) < _MAX_WORD else ""
        yield words
    yield rest.split()
