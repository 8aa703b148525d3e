"""Which lines took memory and did not give it back."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from oetrace.analysis.exits import command_pid, exits_in
from oetrace.analysis.oom import OomKill, oom_kills
from oetrace.analysis.stack_names import StackNames, functions_called
from oetrace.analysis.subjects import Subjects
from oetrace.model.grouping import group, totals
from oetrace.model.table import Column, mask
from oetrace.results.weights import BYTES, Weights
from oetrace.session import Part
from oetrace.views.memory.blocks import Blocks, objects_in, pages_in
from oetrace.views.memory.result import (
    ANONYMOUS,
    DESCRIPTORS,
    KERNEL,
    LEAST_BYTES,
    LEAST_DESCRIPTORS,
    PAGE_CACHE,
    SLAB,
    TMPFS,
    UNKNOWN,
    Kept,
    MemoryGrowth,
    Period,
)

# By the kernel's stack, and the first that fits. Page tables and the like are the kernel's.
_KINDS = {
    SLAB: functions_called("allocate_slab", "new_slab", "slab_alloc", "alloc_slab_page", "cache_grow_begin"),
    KERNEL: functions_called(r"p(te|md|ud|4d|gd)_alloc\w*", r"tlb_\w+"),
    TMPFS: functions_called(r"shmem_\w+", r"ramfs_\w+", "simple_write_begin"),
    ANONYMOUS: functions_called(
        r"\w*anon\w*", "wp_page_copy", "do_wp_page", "do_cow_fault", "do_swap_page", r"vma_alloc_\w+", "alloc_pages_vma"
    ),
    PAGE_CACHE: functions_called(r"filemap_\w+", r"page_cache_\w+", "pagecache_get_page"),
}
_FAULTING = functions_called("handle_mm_fault")
_OPENING = ("alloc_empty_file", "__alloc_file", "get_empty_filp")


def _kind_of_page(names: StackNames, stack: int) -> str:
    path = names.kernel(stack)
    if "alloc" not in path:  # It has no stack, or that has no names.
        return UNKNOWN
    otherwise = ANONYMOUS if _FAULTING.search(path) else KERNEL
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(path)), otherwise)


def _moment(part: Part, blocks: Blocks, kills: list[OomKill]) -> tuple[int, bool]:
    """Returns when memory is counted, and whether that is a peak. A process that ends gives everything back."""
    if kills:  # The last victim is the likeliest to have grown within the trace.
        return part.origin + kills[-1].at, False
    has_ended = part.selection.is_focused(part.whole) and command_pid(part.whole) in exits_in(part.trace)
    if not (has_ended and len(blocks)):
        return part.trace.extent()[1], False
    times = np.append(blocks.time, blocks.end)
    order = np.argsort(times, kind="stable")
    return int(times[order[np.cumsum(np.append(blocks.size, -blocks.size)[order]).argmax()]]), True


def _is_kept(blocks: Blocks, moment: int) -> Column:
    """Where a line gives back most of what it takes, its youngest blocks are only in use."""
    is_live = blocks.end > moment
    if 2 * blocks.size[is_live].sum() > blocks.size.sum():
        return np.asarray(is_live)
    return np.asarray(is_live & (moment - blocks.time > 2 * np.percentile((blocks.end - blocks.time)[~is_live], 90)))


def _by_line(
    blocks: Blocks, moment: int, names: StackNames, subjects: Subjects
) -> Iterator[tuple[str, str, str, Blocks]]:
    """Yields the subject, the kind and the place of each line that still has a block, with all of its blocks."""
    keeping, has_objects = set(blocks.stack[blocks.end > moment].tolist()), blocks.caller.any()
    sites, lines = group(blocks.thread, blocks.stack, blocks.caller != 0), defaultdict(list)
    keys = sites.keys(blocks.thread, blocks.stack, blocks.caller != 0)
    for members, (thread, stack, is_an_object) in zip(sites.members(), keys, strict=True):
        if stack not in keeping:  # Most keep nothing, and need no names.
            continue
        kind = SLAB if is_an_object else _kind_of_page(names, stack)
        if is_an_object or kind != SLAB or not has_objects:  # The slab's pages count through its objects.
            lines[subjects.name(thread), kind, names.place(stack)].append(members)
    for (subject, kind, place), parts in lines.items():
        yield subject, kind, place, blocks[np.concatenate(parts)]


def _is_apart(part: Part, kill: OomKill, subjects: Subjects, thread: int) -> bool:
    if not kill.cgroup or subjects.name(thread) == subjects.name_of_process(kill.pid):
        return False
    own = part.whole.device.counters.cgroup_of(part.trace.threads[thread].pid, "memory")
    return not f"{own}/".startswith(f"{kill.cgroup}/")


def weigh(part: Part) -> Weights:
    trace, names, subjects = part.trace, StackNames(part.symbolizer), Subjects(part.whole)
    (pages, earlier), kills = pages_in(trace), oom_kills(part)
    blocks = Blocks.joined([pages, objects_in(trace)])
    # An earlier victim gave back all that it had, which says nothing of its successor.
    earlier_victims = {kill.pid for kill in kills[:-1]}
    counts = mask(trace.threads, lambda thread: not thread.is_recorders and thread.pid not in earlier_victims)
    blocks = blocks[(part.is_chosen & counts)[blocks.thread]]
    moment, is_peak = _moment(part, blocks, kills)
    opens_a_file = cache(lambda caller: part.symbolizer.kernel_function(caller % (1 << 64)) in _OPENING)

    found, weights = [], defaultdict[str, Counter[tuple[int, int]]](Counter)
    for subject, kind, place, own in _by_line(blocks[blocks.time <= moment], moment, names, subjects):
        kept = own[own.end > moment] if is_peak else own[_is_kept(own, moment)]
        if len(kept):
            sizes = totals(kept.size, kept.thread, kept.stack)
            weights[f"[{kind}]"].update(sizes)
            files = sum(map(opens_a_file, kept.caller.tolist())) if kind == SLAB else 0
            frames = names.frames(sizes.most_common(1)[0][0][1])
            kind = DESCRIPTORS if files >= LEAST_DESCRIPTORS else kind
            is_apart = bool(kills) and _is_apart(part, kills[-1], subjects, int(kept.thread[0]))
            found.append(Kept(subject, kind, place, sizes.total(), files, int(own.size.sum()), False, frames, is_apart))

    # An earlier process of a service gave back all that it had, which says nothing of its successor.
    pids = np.array([thread.pid for thread in trace.threads], np.int64)
    is_keeper = np.isin(pids, pids[blocks.thread[(blocks.time <= moment) & (blocks.end > moment)]])
    earlier, given_back = earlier[(earlier.time <= moment) & is_keeper[earlier.thread] & (not is_peak)], Counter[str]()
    for (thread,), amount in totals(earlier.size, earlier.thread).items():
        given_back[subjects.name(thread)] += amount
    period = Period(moment - part.origin, moment - trace.extent()[0], is_peak)
    result = MemoryGrowth(kept=_judged(found, given_back), oom_kills=kills, periods=[period])
    return Weights("memory that was taken and not given back", BYTES, Counter(), result, by_leaf=dict(weights))


def _judged(found: list[Kept], given_back: Counter[str]) -> list[Kept]:
    """A cache that replaces old pages by new ones does not grow."""
    pages: Counter[str] = Counter()
    for row in found:
        pages[row.subject] += row.size * (row.kind not in (SLAB, DESCRIPTORS))

    def is_growth(row: Kept) -> bool:
        is_net = row.kind == SLAB or pages[row.subject] - given_back[row.subject] >= max(LEAST_BYTES, row.size // 2)
        return row.kind == DESCRIPTORS or (row.size >= LEAST_BYTES and is_net)

    return [row._replace(is_growth=is_growth(row)) for row in found]
