"""The address spaces of all processes. Each begins with a fork or an exec, and is filled when it is first asked for."""

from collections import abc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from oetrace.codecs.perf_file import RECORD_COMM, RECORD_FORK
from oetrace.codecs.perf_mmap import Mmap, code_in_side_files
from oetrace.model.address_space import AddressSpace, Region
from oetrace.model.code import Loaded, Mapping, MappingKind
from oetrace.model.grouping import distinct
from oetrace.model.sorting import NO_ROW, History, stable_order
from oetrace.model.table import Column, Table, column, each_row
from oetrace.model.trace import Trace
from oetrace.readers.perf.header import BuildIdTable
from oetrace.readers.perf.mappings import Mappings
from oetrace.readers.perf.mmaps import data_files_in, mmaps_in
from oetrace.readers.perf.moved_text import MovedText, gap_before
from oetrace.readers.perf.processes import MISC_EXEC
from oetrace.readers.perf.side_records import SideRecords
from oetrace.readers.side.generated_code import Listings, generated_mapping

_BEFORE_ALL = -2


@dataclass(eq=False)
class _Beginnings(Table):
    pid: Column = column(np.int32)
    order: Column = column(np.int64, default=_BEFORE_ALL)  # Among all changes.
    time: Column = column(np.int64)
    is_fork: Column = column(bool)
    parent_pid: Column = column(np.int32)

    def in_order(self) -> tuple["_Beginnings", History]:
        ordered = self[np.lexsort((self.order, self.pid))]
        return ordered, History(ordered.pid, ordered.order)


def _beginnings(changes: SideRecords, pids: Column, orders: Column) -> tuple[_Beginnings, History]:
    """A process that maps something, or forks, before it is seen to begin was there from the start."""
    rows, pid, parent = changes.rows, changes.numbers(0, "i4"), changes.numbers(4, "i4")
    is_marked = rows.misc & MISC_EXEC != 0
    is_fork = (rows.kind == RECORD_FORK) & ~is_marked & (rows.time != 0) & (pid != parent)
    seen = _Beginnings.of(pid=pid, order=np.arange(len(rows)), time=rows.time, is_fork=is_fork, parent_pid=parent)
    seen, history = seen[is_fork | ((rows.kind == RECORD_COMM) & is_marked)].in_order()
    pids, orders = np.append(pids, parent[is_fork]), np.append(orders, np.flatnonzero(is_fork))
    earlier = _Beginnings.of(pid=distinct(pids[history.latest_until(pids, orders) == NO_ROW]))
    return _Beginnings.joined([earlier, seen]).in_order()


def _signed(addresses: Column) -> Column:
    """Returns them in the same order, as numbers that a `History` takes."""
    return np.asarray(addresses ^ np.uint64(1 << 63)).view(np.int64)


class AddressSpaces:
    """They are numbered, and NO_ROW is the empty one of a process that no record tells of."""

    def __init__(self, trace: Trace, changes: SideRecords, table: BuildIdTable, side_files: dict[str, bytes]) -> None:
        self._trace, self._listings = trace, Listings(side_files)
        listed = code_in_side_files(side_files)
        mmaps, self._models = mmaps_in(changes, listed)
        self._mappings = Mappings(trace, table, self._models[len(listed) :])
        self._mapping_of_model = cache(lambda model: self._mappings.of(self._models[model]))
        for model in distinct(mmaps.model[mmaps.is_code]):
            if not self._models[model].is_generated:
                trace.mappings.add(self._mapping_of_model(model))
        trace.device.mapped_files = data_files_in(mmaps, self._models)

        self._beginnings, by_order = _beginnings(changes, mmaps.pid, mmaps.order)
        began = self._beginnings
        self._by_time = History(began.pid, began.time)
        self._parent = np.where(began.is_fork, by_order.latest_until(began.parent_pid, began.order), NO_ROW)
        space = by_order.latest_until(mmaps.pid, mmaps.order)
        order = stable_order(space)
        self._mmaps, self._space = mmaps[order], space[order]
        self._changes = History(self._space, self._mmaps.time)
        self._filled = {NO_ROW: (AddressSpace(trace), MovedText(trace, [], is_from_exec=False))}
        self.bits = self._word_sizes()

    def at(self, pids: Column, times: Column) -> Column:
        return self._by_time.holding_at(pids, times)

    def changes_at(self, spaces: Column, times: Column) -> Column:
        """In one space, each address has the same site at two times for which this is the same."""
        return self._changes.latest_until(spaces, times)

    def stretches_at(self, spaces: Column, addresses: Column) -> Column:
        """In one space, no mapping begins or ends between two addresses for which this is the same."""
        return self._edges.latest_until(self._families[spaces], _signed(addresses)).astype(np.uint64)

    @cached_property
    def _families(self) -> Column:
        """For each space, the first of those that it was forked from."""
        roots = np.append(np.where(self._parent == NO_ROW, np.arange(len(self._parent)), self._parent), NO_ROW)
        while (roots != roots[roots]).any():
            roots = roots[roots]
        return roots

    @cached_property
    def _edges(self) -> History:
        sizes = np.array([mmap.size for mmap in self._models], np.uint64)[self._mmaps.model]
        edges = _signed(np.append(self._mmaps.start, self._mmaps.start + sizes))
        families = np.tile(self._families[self._space], 2)
        order = np.lexsort((edges, families))
        return History(families[order], edges[order])

    def __getitem__(self, number: int) -> AddressSpace:
        return (self._filled.get(number) or self._fill_with_ancestors(number))[0]

    def loaded(self, number: int) -> list[Loaded]:
        return self._fill_with_ancestors(number)[1].loaded

    def last_of_each(self) -> dict[int, int]:
        """Returns their numbers by PID."""
        return dict(zip(self._beginnings.pid.tolist(), range(len(self._beginnings)), strict=True))

    def _word_sizes(self) -> Column:
        """Returns 32 or 64 for each, or 0 where nothing is mapped."""
        code, bits = self._mmaps.is_code, np.zeros(len(self._beginnings) + 1, np.int8)
        of_models = np.array([64 if (mmap.start + mmap.size - 1) >> 32 else 32 for mmap in self._models], np.int8)
        np.maximum.at(bits, self._space[code], of_models[self._mmaps.model[code]])
        found, children = bits.tolist(), stable_order(self._beginnings.order)
        for child, parent in each_row(children, self._parent[children]):
            found[child] = max(found[child], found[parent])
        return np.array(found, np.int8)

    @cached_property
    def _records(self) -> list[list[tuple[int, int, int, bool]]]:
        """For each space, the time, start, model and `is_code` of each of its mmaps."""
        rows = list(each_row(self._mmaps.time, self._mmaps.start, self._mmaps.model, self._mmaps.is_code))
        bounds = np.searchsorted(self._space, np.arange(len(self._beginnings) + 1))
        return [rows[start:end] for start, end in each_row(bounds[:-1], bounds[1:])]

    def _fill_with_ancestors(self, number: int) -> tuple[AddressSpace, MovedText]:
        unfilled, ancestor = [], number
        while ancestor not in self._filled:
            unfilled.append(ancestor)
            ancestor = self._parent.item(ancestor)
        for child in reversed(unfilled):
            self._filled[child] = self._fill(child, ancestor)
            ancestor = child
        return self._filled[number]

    def _fill(self, number: int, parent: int) -> tuple[AddressSpace, MovedText]:
        pid, since = self._beginnings.pid.item(number), self._beginnings.time.item(number)
        if parent == NO_ROW:
            is_from_exec = self._beginnings.order.item(number) != _BEFORE_ALL
            space, text = AddressSpace(self._trace), MovedText(self._trace, [], is_from_exec=is_from_exec)
        else:
            parents_space, parents_text = self._filled[parent]
            space, text = AddressSpace(self._trace, parents_space, since), parents_text.forked_at(since)
        recent: list[Mmap] = []
        for time, start, model, is_code in self._records[number]:
            mmap = Mmap(pid, start, *self._models[model][2:])
            if (gap := gap_before(mmap, recent[-2:])) and not self._is_listed(gap):
                space.add(self._region(time, gap, self._mappings.of(gap), text))
            if is_code:
                space.add(self._region(time, mmap, self._mapping_of_model(model), text))
            recent.append(mmap)
        return space, text

    def _region(self, time: int, mmap: Mmap, mapping: Mapping, text: MovedText) -> Region:
        is_file, offset = mapping.kind == MappingKind.FILE, mapping.offset
        if mapping.is_generated and (under := text.code_under(mmap)) and not self._is_listed(mmap):
            mapping, offset = text.in_place_of(under, mmap, mapping)
        if self._is_for_the_perf_map(mmap, mapping):
            # Its sites have the addresses in memory, as the process's own list of functions does.
            mapping, offset = generated_mapping(mmap.pid), mmap.start
        index = self._trace.mappings.add(mapping)
        if is_file:
            text.loaded.append(Loaded(time, mmap.start, index))
        return Region(time, mmap.start, mmap.start + mmap.size, index, mmap.start - offset)

    def _is_for_the_perf_map(self, mmap: Mmap, mapping: Mapping) -> bool:
        """A memfd with a Build ID is a library that was loaded from memory, unless the process lists code in it."""
        if not (mmap.pid in self._listings.pids and mmap.is_generated):
            return False
        return self._is_listed(mmap) or not (mapping.build_id or mapping.replaces)

    def _is_listed(self, mmap: Mmap) -> bool:
        return self._listings.has_code_in(mmap.pid, mmap.start, mmap.size)


class LoadedByPid(abc.Mapping[int, list[Loaded]]):
    def __init__(self, spaces: AddressSpaces) -> None:
        self._spaces, self._last = spaces, spaces.last_of_each()

    def __getitem__(self, pid: int) -> list[Loaded]:
        return self._spaces.loaded(self._last[pid])

    def __iter__(self) -> Iterator[int]:
        return iter(self._last)

    def __len__(self) -> int:
        return len(self._last)
