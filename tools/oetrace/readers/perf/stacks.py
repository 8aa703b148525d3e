"""The thread and the stack of each sample. A call chain that many samples have is looked up once."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from oetrace.model.address_space import AddressSpace
from oetrace.model.grouping import group
from oetrace.model.table import Column, Interned, each_row
from oetrace.model.trace import Trace
from oetrace.model.unwinding import Unwinder
from oetrace.readers.bulk import Buffer
from oetrace.readers.perf.call_chains import CallChains, RawStack
from oetrace.readers.perf.processes import Processes
from oetrace.readers.perf.samples import Decoded, Layout

_MAX_REMEMBERED = 1 << 19


class Placed(NamedTuple):
    """A column each."""

    thread: Column
    stack: Column
    is_compat: Column


class Stacks:
    def __init__(self, trace: Trace, processes: Processes, unwinder: Unwinder, chains: CallChains) -> None:
        self._trace, self._processes, self._unwinder, self._chains = trace, processes, unwinder, chains
        # An address space, with its version and the kernel's.
        self._versions: Interned[tuple[AddressSpace, int, int]] = Interned()
        self._remembered: dict[Hashable, tuple[int, Hashable]] = {}

    def place(self, layout: Layout, buffer: Buffer, samples: Decoded, times: Column) -> Placed:
        """`times` are those by which mappings are looked up."""
        groups = group(samples.pid, samples.tid, self._processes.moments(times))
        threads, versions, are_compat = [], [], []
        for pid, tid, time in groups.keys(samples.pid, samples.tid, times):
            thread, space = self._processes.thread(pid, tid, time)
            threads.append(thread)
            versions.append(self._versions.add((space, space.version(time), self._processes.kernel.version(time))))
            are_compat.append(0 < space.highest < 1 << 32)
        version, stack = groups.spread(versions), np.empty(len(samples), np.int32)
        dumps, others = np.flatnonzero(samples.has_dump), np.flatnonzero(~samples.has_dump)
        stack[dumps] = self._from_dumps(layout, buffer, samples[dumps], version[dumps], times[dumps])
        without_dumps = samples[others] if len(dumps) else samples
        stack[others] = self._from_chains(layout, buffer, without_dumps, version[others], times[others])
        return Placed(groups.spread(threads), stack, groups.spread(are_compat, bool))

    def _from_dumps(
        self, layout: Layout, buffer: Buffer, samples: Decoded, version: Column, times: Column
    ) -> list[int]:
        stacks, chains = [], buffer.pieces(samples.chain, samples.chain_end)
        rows = each_row(samples.mode, samples.ip, samples.user, version, times)
        for (mode, ip, user, number, time), chain in zip(rows, chains, strict=True):
            raw = RawStack(mode, ip, layout.chain(chain), layout.user_state(buffer.content, user))
            stack, outcome = self._stack(layout, raw, number, time)
            self._unwinder.count(outcome, 1)
            stacks.append(stack)
        return stacks

    def _from_chains(self, layout: Layout, buffer: Buffer, samples: Decoded, version: Column, times: Column) -> Column:
        if len(self._remembered) > _MAX_REMEMBERED:
            self._remembered.clear()
        chain, chains = _numbered(buffer, samples.chain, samples.chain_end)
        user, users = _numbered(buffer, samples.user, samples.user_end)
        groups, stacks = group(samples.mode, samples.ip, chain, user, version), []
        keys = groups.keys(samples.mode, samples.ip, chain, user, version, times)
        for (mode, ip, chain_number, user_number, number, time), count in zip(keys, groups.sizes(), strict=True):
            words, registers = chains[chain_number], users[user_number]
            key = layout, mode, ip, words, registers, number
            if key not in self._remembered:
                raw = RawStack(mode, ip, layout.chain(words), layout.user_state(registers, 0) if registers else None)
                self._remembered[key] = self._stack(layout, raw, number, time)
            stack, outcome = self._remembered[key]
            if outcome is not None:
                self._unwinder.count(outcome, count)
            stacks.append(stack)
        return groups.spread(stacks)

    def _stack(self, layout: Layout, raw: RawStack, version: int, time: int) -> tuple[int, Hashable]:
        sites, outcome = self._chains.sites(layout, raw, self._versions[version][0], time)
        return self._trace.stacks.add(tuple(sites)), outcome


def _numbered(buffer: Buffer, starts: Column, ends: Column) -> tuple[Column, list[bytes]]:
    """The distinct pieces of the buffer, and the number of each row's among them."""
    if (starts == ends).all():
        return np.zeros(len(starts), np.int32), [b""]
    pieces = buffer.pieces(starts, ends)
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    return np.fromiter(map(numbers.__getitem__, pieces), np.int32, len(pieces)), list(numbers)
