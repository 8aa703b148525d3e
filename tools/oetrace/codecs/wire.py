"""Protobuf's wire format, for looking into a message without its classes, as on the device."""

import mmap
from collections.abc import Iterator

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


class WireError(Exception):
    """What follows is not a whole field."""


def varint(data: bytes | mmap.mmap, position: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            break
        value, position = value | (data[position] & 0x7F) << shift, position + 1
        if data[position - 1] < 0x80:
            return value, position
    raise WireError


def fields(data: bytes | mmap.mmap, position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The number of each field, with where its value starts and ends."""
    while position < end:
        tag, start = varint(data, position)
        if tag & 7 in _FIXED_BYTES:
            position = start + _FIXED_BYTES[tag & 7]
        elif tag & 7 == _VARINT:
            position = varint(data, start)[1]
        elif tag & 7 == _DELIMITED:
            size, start = varint(data, start)
            position = start + size
        else:
            raise WireError
        if tag < 8 or position > end:
            raise WireError
        yield tag >> 3, start, position
