"""Pair each allocation of pages or of a slab object with its free."""

from dataclasses import dataclass

import numpy as np

from oetrace.model.gaps import Silence
from oetrace.model.matching import Matching
from oetrace.model.rows import MAX_TIME
from oetrace.model.sorting import NO_ROW, latest_until, value_at
from oetrace.model.table import Column, Table, column, mask
from oetrace.model.trace import Trace

PAGE_ALLOCATIONS, SLAB_ALLOCATIONS = "mm_page_alloc", "(kmem_cache_alloc|kmalloc)(_node)?"
_LARGEST_ORDER = 20


@dataclass(eq=False)
class Blocks(Table):
    time: Column = column(np.int64)
    end: Column = column(np.int64)  # MAX_TIME if it was not freed.
    thread: Column = column(np.int32)
    stack: Column = column(np.int32)
    size: Column = column(np.int64)
    caller: Column = column(np.int64)  # Of the slab allocator. 0 for pages.
    freed_by: Column = column(np.int32, default=NO_ROW)


def pages_in(trace: Trace) -> tuple[Blocks, Blocks]:
    """Returns what was allocated, and what was freed of the pages from before the trace."""
    found = trace.matching(f"{PAGE_ALLOCATIONS}|mm_page_free")
    sizes = trace.device.counters.end.page_bytes << np.clip(found.numbers("order", 0), 0, _LARGEST_ORDER)
    is_allocation = found.by_kind(lambda kind: kind.name == PAGE_ALLOCATIONS, bool)
    pages = found.numbers("pfn")
    pages[pages == 0xFFFFFFFF] = -1  # An allocation that failed, on a 32-bit kernel.
    blocks, earlier = _paired(trace, found, np.where(pages < 0, 0, pages), sizes, is_allocation)
    return _through_huge_pages(trace, blocks), earlier


def objects_in(trace: Trace) -> Blocks:
    found = trace.matching(f"{SLAB_ALLOCATIONS}|kmem_cache_free|kfree")
    is_allocation = found.by_kind(lambda kind: "alloc" in kind.name, bool)
    return _paired(trace, found, found.numbers("ptr", 0), found.numbers("bytes_alloc", 0), is_allocation)[0]


def _paired(
    trace: Trace, found: Matching, addresses: Column, sizes: Column, is_allocation: Column
) -> tuple[Blocks, Blocks]:
    """Whatever next happens at an address ends the block that was there."""
    events, callers = trace.events[found.rows], found.numbers("call_site", 0)
    lost = trace.gaps[np.isin(trace.gaps.reason, (Silence.LOST, Silence.OVERWRITTEN))]
    order = np.flatnonzero(addresses != 0)
    order = order[np.argsort(addresses[order], kind="stable")]
    has_next = np.append(addresses[order[1:]] == addresses[order[:-1]], False)[: len(order)]
    following = np.where(has_next, np.roll(order, -1), NO_ROW)
    blocks = Blocks.of(
        time=events.time[order],
        end=value_at(events.time, following, MAX_TIME),
        thread=events.thread[order],
        stack=events.stack[order],
        size=sizes[order],
        caller=callers[order],
        freed_by=value_at(events.thread, following, NO_ROW),
    )
    is_known = lost.known_until(blocks.time) >= blocks.end  # Otherwise its free may be among what was lost.
    return blocks[is_allocation[order] & is_known], blocks[~is_allocation[order] & ~np.roll(has_next, 1)]


def _through_huge_pages(trace: Trace, blocks: Blocks) -> Blocks:
    """khugepaged copies pages into a huge one and frees them. They stay their owner's while that one lives."""
    is_khugepaged = mask(trace.threads, lambda thread: thread.name == "khugepaged")
    huge = blocks[is_khugepaged[blocks.thread] & (blocks.size > trace.device.counters.end.page_bytes)]
    huge, blocks = huge.sorted(huge.time), blocks[~is_khugepaged[blocks.thread]]
    moved = np.flatnonzero(value_at(is_khugepaged, blocks.freed_by, False))
    into = latest_until(np.zeros(len(huge), int), huge.time, np.zeros(len(moved), int), blocks.end[moved])
    blocks.end[moved] = np.maximum(blocks.end[moved], value_at(huge.end, into, 0))
    return blocks
