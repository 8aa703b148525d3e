"""A Linux core file: its threads' registers, its mapped files and its memory. It is mapped, and never read whole."""

import mmap
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import BinaryIO, NamedTuple

from oetrace import arch
from oetrace.base.errors import OetraceError
from oetrace.binaries import elf as elves
from oetrace.binaries.elf import ElfError, ElfFile, Segment, string_at

MAX_THREADS, MAX_MAPPINGS, MAX_NOTE_BYTES = 10_000, 65_533, 256 << 20
MAGIC_BYTES = 18  # So many tell a core.
AT_LOADER, AT_ENTRY, AT_VDSO = 7, 9, 33
_CORE_TYPES = (b"\4\0", b"\0\4")  # In either byte order.
_NT_STATUS, _NT_PROCESS, _NT_AUXILIARY, _NT_SIGNAL, _NT_FILES = 1, 3, 6, 0x53494749, 0x46494C45
_ABORT_MESSAGE = b"OETRACE", 1
_HEAD_BYTES = 1 << 16
_NAME_BYTES, _COMMAND_BYTES = 16, 80


class CoreThread(NamedTuple):
    tid: int
    signal: int
    registers: dict[int, int]  # By perf's numbers.
    blocked: int  # A bit for each signal, from 1 on.


class SignalInfo(NamedTuple):
    """A siginfo_t. The signal and the code say which of the other fields holds."""

    signal: int
    code: int
    address: int = 0
    sender: int = 0
    system_call: int = 0


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


def looks_like_core(head: bytes) -> bool:
    return head.startswith(elves.MAGIC) and head[16:MAGIC_BYTES] in _CORE_TYPES


def mapped(file: BinaryIO, name: str) -> "Core":
    """It can be read until it is closed, even if the file is closed first."""
    elf = ElfFile(file, name)
    try:
        return Core(elf, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except struct.error:
        raise OetraceError(f"{name} is damaged: one of its notes is too short") from None


def opened(file: BinaryIO, name: str) -> "closing[Core]":
    return closing(mapped(file, name))


class Core:
    def __init__(self, elf: ElfFile, content: mmap.mmap) -> None:
        architecture = arch.BY_MACHINE.get(elf.machine)
        if architecture is None or architecture.bits != elf.bits:
            raise OetraceError(f"{elf.name} is not a core of {arch.titles('or')}")
        if len(elf.segments) > MAX_MAPPINGS + 1:
            raise OetraceError(f"{elf.name} has more mappings than the limit of {MAX_MAPPINGS:,}")
        self.architecture, self.order = architecture, elf.order
        self.size, self.whole_size = elf.size, max((s.offset + s.file_size for s in elf.segments), default=0)
        self.segments = sorted((s for s in elf.segments if s.type == elves.PT_LOAD), key=lambda s: s.address)
        self.threads: list[CoreThread] = []  # The one that got the signal is first.
        self.files: list[MappedFile] = []  # By address.
        self.auxiliary: dict[int, int] = {}
        self.signal_info: SignalInfo | None = None
        self.pid, self.program, self.command = 0, "", ""
        self.is_by_a_debugger = False
        self.abort_message = ""  # glibc's, where the black box has cut out the memory that held it.
        self._content, self._word = content, "Q" if elf.bits == 64 else "I"
        self._starts = [segment.address for segment in self.segments]
        self._read_notes(elf)

    def close(self) -> None:
        self._content.close()

    def _read_notes(self, elf: ElfFile) -> None:
        areas = [segment for segment in elf.segments if segment.type == elves.PT_NOTE]
        if sum(area.file_size for area in areas) > MAX_NOTE_BYTES:
            raise OetraceError(f"{elf.name} has more notes than the limit of {MAX_NOTE_BYTES >> 20} MiB")
        readers = {
            _NT_STATUS: self._read_thread,
            _NT_PROCESS: self._read_process,
            _NT_AUXILIARY: self._read_auxiliary,
            _NT_SIGNAL: self._read_signal,
            _NT_FILES: self._read_files,
        }
        for area in areas:
            notes = self._content[area.offset : area.offset + area.file_size]
            for owner, kind, note in elves.notes_in(notes, self.order):
                if owner == b"CORE" and kind in readers:
                    readers[kind](note)
                if (owner, kind) == _ABORT_MESSAGE:
                    self.abort_message = note.decode(errors="replace").strip()
                if len(self.threads) > MAX_THREADS:
                    raise OetraceError(f"{elf.name} has more threads than the limit of {MAX_THREADS:,}")
                if not (owner or kind):
                    break  # Zeros, where a write did not reach the disk.
        if not self.threads:
            raise OetraceError(f"{elf.name} is cut short or damaged: it has no thread's registers")

    def _read_thread(self, note: bytes) -> None:
        numbers = self.architecture.registers.in_core
        layout = f"{self.order}12xh2x2{self._word}i12x8{self._word}{len(numbers)}{self._word}"
        signal, _, blocked, tid, *rest = struct.unpack_from(layout, note)
        values = zip(numbers, rest[-len(numbers) :], strict=True)
        registers = {number: value for number, value in values if number is not None}
        self.threads.append(CoreThread(tid, signal, registers, blocked))

    def _read_process(self, note: bytes) -> None:
        """Its fields are counted from the end, since user IDs have two sizes."""
        self.is_by_a_debugger = not self.threads  # GDB starts with this note, and the kernel with a thread's.
        layout = struct.Struct(f"{self.order}i12x{_NAME_BYTES}s{_COMMAND_BYTES}s")
        self.pid, program, command = layout.unpack(note[-layout.size :])
        self.program, self.command = string_at(program, 0), string_at(command, 0).strip()

    def _read_auxiliary(self, note: bytes) -> None:
        self.auxiliary = dict(struct.iter_unpack(f"{self.order}2{self._word}", note))

    def _read_signal(self, note: bytes) -> None:
        self.signal_info = self.signal_info or self.signal_info_in(note)

    def signal_info_in(self, content: bytes) -> SignalInfo:
        start = 16 if self.architecture.bits == 64 else 12
        signal, code = struct.unpack_from(f"{self.order}i4xi", content)
        address, system_call = struct.unpack_from(f"{self.order}{self._word}i", content, start)
        (sender,) = struct.unpack_from(f"{self.order}i", content, start)
        return SignalInfo(signal, code, address, sender, system_call)

    def _read_files(self, note: bytes) -> None:
        word_bytes = self.architecture.word_bytes
        count, page_bytes = struct.unpack_from(f"{self.order}2{self._word}", note)
        count = min(count, MAX_MAPPINGS)
        names_start = (2 + 3 * count) * word_bytes
        places = struct.iter_unpack(f"{self.order}3{self._word}", note[2 * word_bytes : names_start])
        # Linux 6.12 before 6.12.19, and later ones with core_sort_vma, list them by size.
        self.files = sorted(
            MappedFile(start, end, page * page_bytes, path.decode(errors="replace"))
            for (start, end, page), path in zip(places, note[names_start:].split(b"\0", count), strict=False)
            if start < end
        )

    def segment_at(self, address: int) -> Segment | None:
        index = bisect_right(self._starts, address)
        segment = self.segments[index - 1] if index else None
        return segment if segment and address < segment.address + segment.memory_size else None

    def writable_from(self, address: int) -> Segment | None:
        """The first such segment that has the address, or lies above it."""
        return next((s for s in self.segments if s.flags & elves.PF_W and address < s.address + s.memory_size), None)

    def mapping_start(self, segment: Segment) -> int:
        """A core that was cut down has a further segment for each piece of a mapping that it kept."""
        while below := self.segment_at(segment.address - 1):
            if below.flags != segment.flags or below.file_size == below.memory_size:
                break
            segment = below
        return segment.address

    def is_writable(self, address: int) -> bool:
        segment = self.segment_at(address)
        return bool(segment and segment.flags & elves.PF_W)

    def is_cut_off(self, segment: Segment | None) -> bool:
        """Whether the file ends before all that was to be written of it."""
        return bool(segment and segment.file_size and segment.offset + segment.file_size > self.size)

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes, where the core lacks the rest."""
        segment = self.segment_at(address)
        if segment is None:
            return b""
        inside = address - segment.address
        return self._content[segment.offset + inside : segment.offset + min(inside + size, segment.file_size)]

    def places_of(self, word: int) -> Iterator[int]:
        """Each address in writable memory that holds it."""
        wanted = struct.pack(self.order + self._word, word)
        for segment in (
            segment for segment in self.segments if segment.flags & elves.PF_W and segment.offset < self.size
        ):
            position, end = segment.offset - 1, min(segment.offset + segment.file_size, self.size)
            while (position := self._content.find(wanted, position + 1, end)) >= 0:
                yield segment.address + position - segment.offset

    def build_id_at(self, address: int) -> str | None:
        """Of the ELF file whose first page lies there."""
        with suppress(ElfError):
            head = ElfFile.from_bytes(self.read(address, _HEAD_BYTES), "")
            return self._moved_build_id(head, address) or head.build_id
        return None

    def _moved_build_id(self, head: ElfFile, address: int) -> str | None:
        """patchelf may move the notes into a last, writable segment, which a core has too."""
        bias = address - next((s.address - s.offset for s in head.segments if s.type == elves.PT_LOAD), 0)
        for note in (s for s in head.segments if s.type == elves.PT_NOTE and s.offset >= head.size):
            notes = self.read(bias + note.address, min(note.file_size, _HEAD_BYTES))
            if build_id := elves.build_id_in_notes(notes, self.order):
                return build_id
        return None

    def code_files(self) -> Iterator[tuple[MappedFile, str | None]]:
        """With the Build ID of each. GDB's gcore leaves out the segments that would tell code from data."""
        heads: dict[str, int] = {}
        for file in self.files:
            if not file.offset:
                heads[file.path] = file.start
            segment = self.segment_at(file.start)
            if segment is None or segment.flags & elves.PF_X:
                yield file, self.build_id_at(heads[file.path]) if file.path in heads else None
