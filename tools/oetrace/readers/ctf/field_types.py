"""The types of CTF's fields, and how each is read. Positions and alignments are in bits."""

import struct
from dataclasses import dataclass, field
from typing import Literal

from oetrace.model.fields import Value

Order = Literal["little", "big"]


class DamagedError(Exception):
    """A field does not fit its packet, or refers to one that is not there."""


@dataclass
class Cursor:
    packet: bytes
    position: int
    end: int
    order: Order  # The trace's.
    numbers: dict[str, int] = field(default_factory=dict)  # Read so far. Lengths and tags refer to them by name.
    labels: dict[str, str] = field(default_factory=dict)  # Likewise, of enumerations.
    places: dict[str, tuple[int, "Integer"]] = field(default_factory=dict)  # Where the latest of each name was.

    def align(self, alignment: int) -> None:
        self.position += -self.position % alignment

    def take(self, bits: int) -> bytes:
        """The bytes that these bits lie in."""
        start, self.position = self.position, self.position + bits
        if self.position > self.end:
            raise DamagedError
        return self.packet[start // 8 : (self.position + 7) // 8]


class Type:
    alignment = 8

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        """Into `values`. The fields of a structure count as the event's own."""
        raise NotImplementedError


@dataclass
class Integer(Type):
    size: int
    alignment: int
    is_signed: bool = False
    order: Order | None = None
    is_hexadecimal: bool = False
    is_character: bool = False
    labels: list[tuple[int, int, str]] = field(default_factory=list)  # Of an enumeration: the lowest, the highest.

    def number(self, cursor: Cursor) -> int:
        cursor.align(self.alignment)
        before, order = cursor.position % 8, self.order or cursor.order
        number = int.from_bytes(cursor.take(self.size), order)
        number = number >> (before if order == "little" else -cursor.position % 8) & ((1 << self.size) - 1)
        return number - (1 << self.size) if self.is_signed and number >> (self.size - 1) else number

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        number = values[name] = cursor.numbers[name] = self.number(cursor)
        cursor.places[name] = cursor.position - self.size, self
        if self.labels:
            cursor.labels[name] = next((label for low, high, label in self.labels if low <= number <= high), "")


@dataclass
class Float(Type):
    bits: Integer

    def __post_init__(self) -> None:
        self.alignment = self.bits.alignment

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        raw = self.bits.number(cursor).to_bytes(self.bits.size // 8, "little")
        values[name] = f"{struct.unpack('<f' if len(raw) == 4 else '<d', raw)[0]:g}"


class String(Type):
    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        cursor.align(8)
        length = cursor.packet.find(0, cursor.position // 8) - cursor.position // 8
        if length < 0:
            raise DamagedError
        values[name] = cursor.take(8 * length + 8)[:-1].decode(errors="replace")


@dataclass
class Array(Type):
    item: Type
    length: int | str  # Or the name of the field that has it.

    def __post_init__(self) -> None:
        self.alignment = self.item.alignment

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        length = self.length if isinstance(self.length, int) else cursor.numbers.get(self.length, -1)
        cursor.align(self.alignment)
        if not 0 <= length <= cursor.end - cursor.position:
            raise DamagedError
        if isinstance(self.item, Integer) and self.item.is_character and self.item.size == 8:
            values[name] = cursor.take(8 * length).partition(b"\0")[0].decode(errors="replace")
            return
        items: list[Value] = []
        for _ in range(length):
            item: dict[str, Value] = {}
            self.item.read(cursor, name, item)
            items += item.values()
        is_hexadecimal = isinstance(self.item, Integer) and self.item.is_hexadecimal
        values[name] = " ".join(f"0x{item:X}" if is_hexadecimal else str(item) for item in items)


@dataclass
class Structure(Type):
    members: list[tuple[str, Type]] = field(default_factory=list)
    alignment: int = 1

    def __post_init__(self) -> None:
        self.alignment = max([self.alignment, *(member.alignment for _, member in self.members)])

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        cursor.align(self.alignment)
        for member_name, member in self.members:
            member.read(cursor, member_name, values)

    def values(self, cursor: Cursor) -> dict[str, Value]:
        values: dict[str, Value] = {}
        self.read(cursor, "", values)
        return values


@dataclass
class Variant(Type):
    options: dict[str, Type]
    tag: str  # The name of the enumeration that chooses.
    alignment: int = 1

    def read(self, cursor: Cursor, name: str, values: dict[str, Value]) -> None:
        option = self.options.get(cursor.labels.get(self.tag, "").removeprefix("_"))
        if option is None:
            raise DamagedError
        option.read(cursor, name, values)
