"""A trace is a run of packets, each with its length in front. Splitting it here keeps what precedes any damage."""

from collections.abc import Iterator

_PACKET_TAG = 0x0A
_FIXED_BYTES = {1: 8, 5: 4}


class FramingError(Exception):
    """What follows is not a whole packet."""


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            break
        value, position = value | (data[position] & 0x7F) << shift, position + 1
        if data[position - 1] < 0x80:
            return value, position
    raise FramingError


def packets(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Each packet, with the position of its end."""
    position = 0
    while position < len(data):
        size, start = _varint(data, position + 1)
        if data[position] != _PACKET_TAG or start + size > len(data):
            raise FramingError
        position = start + size
        yield data[start:position], position


def _is_message(data: bytes) -> bool:
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        if tag < 8 or tag & 7 not in (0, 1, 2, 5):
            return False
        if tag & 7 in _FIXED_BYTES:
            position += _FIXED_BYTES[tag & 7]
        else:
            value, position = _varint(data, position)
            position += value if tag & 7 else 0
    return position == len(data)


def looks_like_perfetto(head: bytes) -> bool:
    """Traces have no magic number. Text may start with the same byte, and a pprof profile with the same field."""
    end = 0
    try:
        for packet, end in packets(head):  # noqa: B007
            if not _is_message(packet):
                return False
    except FramingError:
        # A first packet that is longer than `head` has a length of three bytes or more, which no text has.
        return head[end] == _PACKET_TAG and (end > 0 or (len(head) > 3 and min(head[1:3]) >= 0x80))
    return True
