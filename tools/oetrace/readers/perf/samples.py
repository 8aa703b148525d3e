"""The layout of an event's records, which its attribute decides."""

import struct
from typing import NamedTuple

from oetrace.base.errors import OetraceError
from oetrace.codecs.perf_file import Attribute, PerfFile
from oetrace.readers.perf.header import is_raised_by_a_call

_IP, _TID, _TIME, _ADDR, _READ, _CALLCHAIN, _ID, _CPU, _PERIOD, _STREAM_ID, _RAW, _BRANCHES = (
    1 << bit for bit in range(12)
)
_USER_REGISTERS, _USER_STACK, _IDENTIFIER = 1 << 12, 1 << 13, 1 << 16
_READ_ENABLED, _READ_RUNNING, _READ_ID, _READ_GROUP, _READ_LOST = 1, 2, 4, 8, 16
_BRANCH_CALL_STACK, _BRANCH_HW_INDEX, _BRANCH_COUNTERS = 1 << 11, 1 << 17, 1 << 19

_FIXED_FIELDS = (_IDENTIFIER, _IP, _TID, _TIME, _ADDR, _ID, _STREAM_ID, _CPU, _PERIOD)
_TRAILER_FIELDS = (_TID, _TIME, _ID, _STREAM_ID, _CPU, _IDENTIFIER)
_WANTED = {
    _IP: ("Q", ["ip"]),
    _TID: ("ii", ["pid", "tid"]),
    _TIME: ("Q", ["time"]),
    _CPU: ("I4x", ["cpu"]),
    _PERIOD: ("Q", ["period"]),
}


class UserState(NamedTuple):
    """What the kernel copied from a thread for unwinding later."""

    bits: int
    register_mask: int  # Of perf's register numbers, in the order of `registers`.
    registers: tuple[int, ...]
    order: str
    buffer: bytes
    stack_start: int  # In `buffer`.
    stack_size: int
    stack_limit: int  # How much was asked for: 0 in a frame-pointer recording.


class Sample(NamedTuple):
    ip: int
    pid: int
    tid: int
    time: int
    cpu: int
    chain: tuple[int, ...]
    user: UserState | None
    raw: bytes  # A tracepoint's fields.
    period: int  # 0 if it is not known.
    readings: tuple[tuple[int, int], ...]  # With perf's :S, the ID and the running total of each counter in the group.


class Layout:
    def __init__(self, attribute: Attribute, index: int, order: str) -> None:
        self.index = index
        self._attribute = attribute
        self._order = order
        self._type = kind = attribute.sample_type
        self.has_times = bool(kind & _TIME and attribute.sample_id_all)
        self.has_stacks = bool(kind & (_CALLCHAIN | _USER_STACK))
        self.has_callers_in_branches = bool(kind & _BRANCHES and attribute.branch_sample_type & _BRANCH_CALL_STACK)
        self.is_raised_by_a_call = is_raised_by_a_call(attribute)
        self.counts_for_each_thread = attribute.is_inherited
        self._dumps_into_a_ring = bool(kind & _USER_STACK and attribute.overwrites)

        present = [flag for flag in _FIXED_FIELDS if kind & flag]
        self._fixed = struct.Struct(order + "".join(_WANTED.get(flag, ("8x",))[0] for flag in present))
        names = [name for flag in present if flag in _WANTED for name in _WANTED[flag][1]]
        # An absent field reads the zero that `parse` appends.
        self._columns = [names.index(n) if n in names else -1 for n in ("ip", "pid", "tid", "time", "cpu", "period")]
        self._word = struct.Struct(order + "Q").unpack_from
        self._registers = struct.Struct(f"{order}{attribute.user_registers.bit_count()}Q")

        identifier = _IDENTIFIER if kind & _IDENTIFIER else _ID
        self.id_offset = 8 * present.index(identifier) if kind & identifier else None
        self.has_identifier = bool(kind & _IDENTIFIER and attribute.sample_id_all)
        trailer = [flag for flag in _TRAILER_FIELDS if kind & flag]
        self._time_from_end = 8 * (len(trailer) - trailer.index(_TIME)) if self.has_times else 0

    def trailer_time(self, buffer: bytes, end: int) -> int:
        """The time of a record that is not a sample."""
        return int(self._word(buffer, end - self._time_from_end)[0])

    def parse(self, buffer: bytes, position: int, end: int) -> Sample:
        """Raises struct.error if the sample does not fit its record."""
        fields = (*self._fixed.unpack_from(buffer, position), 0)
        position += self._fixed.size
        kind, word = self._type, self._word
        chain, user, raw = (), None, b""
        readings: tuple[tuple[int, int], ...] = ()
        if kind & _READ:
            readings, position = self._readings(buffer, position, end)
        if kind & _CALLCHAIN:
            (length,) = word(buffer, position)
            if position + 8 + 8 * length > end:
                raise struct.error
            chain = struct.unpack_from(f"{self._order}{length}Q", buffer, position + 8)
            position += 8 + 8 * length
        if kind & _RAW:
            (size,) = struct.unpack_from(self._order + "I", buffer, position)
            raw = buffer[position + 4 : min(end, position + 4 + size)]
            position += 4 + size
        if kind & _USER_REGISTERS:
            if kind & _BRANCHES:
                position += self._branches_size(buffer, position)
            user = self._user_state(buffer, position, end)
        if position > end:
            raise struct.error
        ip, pid, tid, time, cpu, period = self._columns
        weight = fields[period] or self._attribute.period
        return Sample(
            fields[ip], fields[pid], fields[tid], fields[time], fields[cpu], chain, user, raw, weight, readings
        )

    def has_damaged_its_ring(self, sample: Sample) -> bool:
        """For registers without a stack, the kernel writes a word too many. That erases the record before it.

        Some kernels take such a sample of each process that has given up its memory in order to end.
        """
        return self._dumps_into_a_ring and sample.user is not None and not sample.user.stack_limit

    def _readings(self, buffer: bytes, position: int, end: int) -> tuple[tuple[tuple[int, int], ...], int]:
        """With the position after them."""
        flags = self._attribute.read_format
        times = (flags & (_READ_ENABLED | _READ_RUNNING)).bit_count()
        each = 1 + (flags & (_READ_ID | _READ_LOST)).bit_count()
        length = 1 + times + each * self._word(buffer, position)[0] if flags & _READ_GROUP else times + each
        if position + 8 * length > end:
            raise struct.error
        words = struct.unpack_from(f"{self._order}{length}Q", buffer, position)
        if not flags & _READ_ID:
            readings = []
        elif flags & _READ_GROUP:
            readings = [(words[first + 1], words[first]) for first in range(1 + times, length, each)]
        else:
            readings = [(words[1 + times], words[0])]
        return tuple(readings), position + 8 * length

    def _branches_size(self, buffer: bytes, position: int) -> int:
        flags = self._attribute.branch_sample_type
        each = 32 if flags & _BRANCH_COUNTERS else 24
        return (16 if flags & _BRANCH_HW_INDEX else 8) + each * int(self._word(buffer, position)[0])

    def _user_state(self, buffer: bytes, position: int, end: int) -> UserState | None:
        (abi,) = self._word(buffer, position)
        if not abi:
            return None  # A kernel thread.
        registers = self._registers.unpack_from(buffer, position + 8)
        position += 8 + self._registers.size
        size = limit = 0
        if self._type & _USER_STACK:
            (limit,) = self._word(buffer, position)
            position += 8
            size = min(limit, self._word(buffer, position + limit)[0]) if limit else 0
        if position + limit > end:
            raise struct.error
        mask = self._attribute.user_registers
        return UserState(32 if abi == 1 else 64, mask, registers, self._order, buffer, position, size, limit)


class Layouts:
    """Finds the event that a record belongs to."""

    def __init__(self, file: PerfFile) -> None:
        if not file.attributes:
            raise OetraceError(f"{file.name} is cut short or damaged: it does not say which events it holds")
        self.all = [Layout(attribute, index, file.order) for index, attribute in enumerate(file.attributes)]
        self.has_times = all(layout.has_times for layout in self.all)
        self._first = self.all[0]
        self.by_id = {n: layout for layout, a in zip(self.all, file.attributes, strict=True) for n in a.ids}
        self._id_offset = self._first.id_offset if len(self.all) > 1 else None
        self._word = struct.Struct(file.order + "Q").unpack_from

    def of_sample(self, buffer: bytes, body: int) -> Layout:
        if self._id_offset is None:
            return self._first
        return self.by_id.get(self._word(buffer, body + self._id_offset)[0], self._first)

    def time_of(self, buffer: bytes, end: int) -> int:
        """Of a record that is not a sample. Those that perf made up for what was there before have the time 0."""
        layout = self._first
        if layout.has_identifier:
            layout = self.by_id.get(self._word(buffer, end - 8)[0], layout)
        return layout.trailer_time(buffer, end)
