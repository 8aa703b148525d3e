"""Copy a log line by line as it comes, and add the function, file and line after each frame of a stack."""

import argparse
import io
import sys

from oetrace.base import compression, console
from oetrace.base.errors import CheckFailedError
from oetrace.cli import naming
from oetrace.decoding import Decoder
from oetrace.readers.lines import MAX_LINE_LENGTH, refuse_wide_text
from oetrace.symbolize.library import Library


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", nargs="?", default="-", help="default: standard input")
    naming.add_store_options(parser)


def run(arguments: argparse.Namespace) -> None:
    decoder, output = Decoder(Library(arguments.store, arguments.image)), sys.stdout.buffer
    is_piped = arguments.log == "-"
    name = "standard input" if is_piped else arguments.log
    with open(0 if is_piped else name, "rb") as file, compression.decompressed(file, name) as stream:
        refuse_wide_text(stream.peek(2), name)
        # Line ends, and bytes that are no text, come out as they went in.
        log = io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline="")
        while line := log.readline(MAX_LINE_LENGTH):
            output.write(line.encode(errors="surrogateescape"))
            if additions := list(decoder.additions(line)):
                ending = line[len(line.rstrip("\r\n")) :]
                added = "".join(addition + (ending or "\n") for addition in additions)
                output.write((added if ending else f"\n{added}").encode())
            output.flush()
    if decoder.refusal:
        raise CheckFailedError(decoder.refusal)
    if not decoder.decoded:
        raise CheckFailedError(f"none of {decoder.frames} frames was decoded" if decoder.frames else "found no stack")
    console.note(f"Decoded {decoder.decoded} of {decoder.frames} frames.")
