"""Encode very many messages that differ from a few others only in some numbers.

Each is a head, which protobuf's classes encode once, and those numbers. They are padded to one width, so that the
head can hold the length of the whole.
"""

from typing import NamedTuple

import numpy as np

from oetrace.model.table import Column

_NUMBER_BYTES = 9  # Of seven bits each.
_PACKET_FIELD = 1
_VARINT, _WITH_LENGTH = 0, 2


class Numbers(NamedTuple):
    field: int  # Below 16, so that its tag is one byte.
    values: Column


NUMBER_FIELD_BYTES = 1 + _NUMBER_BYTES


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def wrapped(field: int, content: bytes, numbers_to_follow: int = 0) -> bytes:
    """A message as a field of another. With numbers to follow, it is a head."""
    return _varint(field << 3 | _WITH_LENGTH) + _varint(len(content) + numbers_to_follow * NUMBER_FIELD_BYTES) + content


def packet(content: bytes, numbers_to_follow: int = 0) -> bytes:
    """As a trace holds it."""
    return wrapped(_PACKET_FIELD, content, numbers_to_follow)


def encoded(heads: list[bytes], choice: Column, *columns: Numbers) -> bytes:
    """A message for each row of `choice`, which says what head it has."""
    tails = np.empty((len(choice), len(columns), NUMBER_FIELD_BYTES), np.uint8)
    for position, (field, values) in enumerate(columns):
        tails[:, position, 0] = field << 3 | _VARINT
        for byte in range(_NUMBER_BYTES):
            has_more = 0x80 if byte < _NUMBER_BYTES - 1 else 0
            tails[:, position, 1 + byte] = (values >> 7 * byte).astype(np.uint8) & 0x7F | has_more
    pieces = [b""] * (2 * len(choice))
    pieces[::2] = map(heads.__getitem__, choice.tolist())
    pieces[1::2] = tails.reshape(-1).view(f"V{len(columns) * NUMBER_FIELD_BYTES}").tolist()
    return b"".join(pieces)
