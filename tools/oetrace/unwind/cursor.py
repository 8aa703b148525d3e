"""Read DWARF's number encodings one after another."""

from typing import Literal

from oetrace.unwind.rules import UnwindError

_SIZES = {2: 2, 3: 4, 4: 8}
_ULEB, _SLEB, _SIGNED, _PC_RELATIVE = 0x01, 0x09, 0x08, 0x10


class Cursor:
    def __init__(self, data: bytes, position: int, order: str, word_bytes: int, address: int = 0) -> None:
        """`address` is where `data` lies in memory."""
        self.data = data
        self.position = position
        self.word_bytes = word_bytes
        self._order: Literal["little", "big"] = "little" if order == "<" else "big"
        self._address = address

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if start < 0 or self.position > len(self.data):
            raise UnwindError
        return self.data[start : self.position]

    def byte(self) -> int:
        return self.take(1)[0]

    def fixed(self, size: int, *, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), self._order, signed=signed)

    def uleb(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise UnwindError

    def sleb(self) -> int:
        start = self.position
        value = self.uleb()
        bits = 7 * (self.position - start)
        return value - (value >> (bits - 1) << bits)

    def block(self) -> bytes:
        return self.take(self.uleb())

    def pointer(self, encoding: int) -> int:
        """In one of .eh_frame's encodings."""
        base = self._address + self.position if encoding & 0x70 == _PC_RELATIVE else 0
        form = encoding & 0x0F
        if form in (_ULEB, _SLEB):
            value = self.uleb() if form == _ULEB else self.sleb()
        else:
            value = self.fixed(_SIZES.get(form & 7, self.word_bytes), signed=bool(form & _SIGNED))
        return (base + value) & ((1 << 8 * self.word_bytes) - 1)
