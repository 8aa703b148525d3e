"""Lines and inlined functions, from a cache that symbolic builds once for each Build ID.

The cache is read here and not through symbolic's binding, which takes several times as long for each address.
"""

import io
import mmap
import posixpath
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import cache
from pathlib import Path

from oetrace import atomic, console
from oetrace.caching import cache_folder
from oetrace.elf import ET_REL, PT_LOAD, SHF_EXECINSTR, ElfError, ElfFile
from oetrace.model import Location
from oetrace.symbolize.demangle import readable
from oetrace.symbolize.relocate import linked_copy

_VERSION = 9
_HEADER = struct.Struct("=4sI36x5I16x")
_NONE = 0xFFFFFFFF
_FILE_WORDS, _FUNCTION_WORDS, _LOCATION_WORDS = 6, 4, 4
_unpack_location = struct.Struct(f"={_LOCATION_WORDS}I").unpack_from
_MAX_INLINE_DEPTH = 1024
_SLOW_BYTES = 32 << 20
# A mapping holds a file descriptor, and a trace may touch a thousand small libraries.
_MAPPED_BYTES = 4 << 20


class LineTable:
    """After the header come tables of files, functions, locations and the addresses at which ranges start."""

    def __init__(self, data: bytes | mmap.mmap, base: int) -> None:
        magic, version, files, functions, locations, ranges, string_bytes = _HEADER.unpack_from(data)
        view, position, tables = memoryview(data), _HEADER.size, []
        for words in (files * _FILE_WORDS, functions * _FUNCTION_WORDS, locations * _LOCATION_WORDS, ranges):
            tables.append(view[position : position + 4 * words])
            position = (position + 4 * words + 7) & ~7
        if (magic, version) != (b"SYMC", _VERSION) or position + string_bytes != len(data):
            raise ValueError(f"it is not a whole symcache of version {_VERSION}")
        self._locations = tables.pop(2)
        self._files, self._functions, self._ranges = (table.cast("I") for table in tables)
        self._strings = view[position:]
        self._base = base
        self._first_range = locations - ranges  # The last locations are those of the ranges.
        self._name = cache(self._read_name)
        self._path = cache(self._read_path)

    def at(self, address: int) -> list[Location]:
        """Innermost first. A function whose name the DWARF does not hold has the name ''."""
        index = bisect_right(self._ranges, address - self._base) - 1
        index = self._first_range + index if index >= 0 else _NONE
        found: list[Location] = []
        while index != _NONE and len(found) < _MAX_INLINE_DEPTH:
            file, line, function, index = _unpack_location(self._locations, 4 * _LOCATION_WORDS * index)
            if function == _NONE:
                break
            # As Location() does, without its Python frame.
            found.append(tuple.__new__(Location, (self._name(function), self._path(file), line or None)))
        return found

    def _read_name(self, function: int) -> str:
        name = self._string(self._functions[_FUNCTION_WORDS * function])
        return "" if name in ("?", "<unknown>") else readable(name)

    def _read_path(self, file: int) -> str | None:
        if file == _NONE:
            return None
        parts = list(map(self._string, self._files[_FILE_WORDS * file : _FILE_WORDS * file + 3]))
        return posixpath.normpath(posixpath.join(*parts)) if parts[2] else None

    def _string(self, offset: int) -> str:
        if offset == _NONE:
            return ""
        length = shift = 0
        while True:
            byte = self._strings[offset]
            length, shift, offset = length | (byte & 0x7F) << shift, shift + 7, offset + 1
            if byte < 0x80:
                return str(self._strings[offset : offset + length], "utf-8", "replace")


def line_table(path: Path, build_id: str) -> LineTable:
    """Raises ElfError if the DWARF cannot be read."""
    with ElfFile.open(path) as elf:
        base = next((segment.address for segment in elf.segments if segment.type == PT_LOAD), 0)
        # With the size, since a store may swap a file for a better one of the same build.
        cached = cache_folder() / f"{build_id}-{elf.size}.symcache{_VERSION}"
        with suppress(OSError, ValueError, struct.error), cached.open("rb") as file:
            is_large = cached.stat().st_size > _MAPPED_BYTES
            return LineTable(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read(), base)
        if elf.size > _SLOW_BYTES:
            console.note(f"Indexing {elf.size >> 20} MiB of DWARF for {build_id}. This is done once.")
        data = _build(linked_copy(elf) if elf.type == ET_REL else _without_symbols(elf))
    with suppress(OSError):  # Without a cache it is only slower.
        cached.parent.mkdir(parents=True, exist_ok=True)
        with atomic.replacing(cached, sync=True) as destination:
            destination.write(data)
    return LineTable(data, base)


def _without_symbols(elf: ElfFile) -> bytes:
    """symbolic guesses at symbols' sizes, and lets a Thumb symbol cut into DWARF. But it skips those outside code."""
    table = elf.read(elf.sections_offset, len(elf.sections) * elf.section_header_size)
    rows = elf.section_layout.iter_unpack(table)
    headers = [elf.section_layout.pack(name, kind, flags & ~SHF_EXECINSTR, *rest) for name, kind, flags, *rest in rows]
    end = elf.sections_offset + len(table)
    return b"".join([elf.read(0, elf.sections_offset), *headers, elf.read(end, elf.size - end)])


def _build(content: bytes) -> bytes:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError
    from symbolic.symcache import SymCache

    result = io.BytesIO()
    try:
        file = next(Archive.from_bytes(content).iter_objects())
        SymCache.from_object(file).dump_into(result)  # type: ignore[no-untyped-call]
    except SymbolicError as error:
        raise ElfError(f"its DWARF cannot be read: {str(error).splitlines()[0]}") from None
    return result.getvalue()
