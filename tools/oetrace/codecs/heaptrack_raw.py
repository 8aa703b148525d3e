"""The lines of heaptrack's raw output that name files, which the recorder and the host's reader share."""

import os
from typing import NamedTuple

MAIN_PROGRAM, ALL_UNLOADED = "x", "-"
_FIRST_FORMAT_WITH_LENGTHS = 3


class Module(NamedTuple):
    path: str  # Or MAIN_PROGRAM or ALL_UNLOADED.
    base: int
    segments: list[tuple[int, int]]  # The ELF virtual address and the size of each.


def format_of(line: bytes) -> int:
    """From the first line, `v VERSION FORMAT`."""
    words = line.split()
    return int(words[2], 16) if len(words) > 2 else 0


def path_in(line: bytes, version: int) -> tuple[str, bytes]:
    """Of an `x` or `m` line, with what follows it. Raises ValueError if the line is damaged."""
    if version < _FIRST_FORMAT_WITH_LENGTHS:
        path, _, rest = line[2:].rstrip(b"\r\n").partition(b" ")
        return os.fsdecode(path), rest
    digits, _, rest = line[2:].partition(b" ")
    length = int(digits, 16)
    return os.fsdecode(rest[:length]), rest[length:]


def module_in(line: bytes, version: int) -> Module:
    path, rest = path_in(line, version)
    base, *numbers = [int(word, 16) for word in rest.split()] or [0]
    return Module(path, base, list(zip(numbers[::2], numbers[1::2], strict=True)))
