"""The memory view."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from oetrace.analysis.exits import command_pid, exits_in
from oetrace.analysis.oom import OomKill, oom_kills
from oetrace.analysis.stack_names import StackNames, functions_called
from oetrace.analysis.subjects import Subjects
from oetrace.model.grouping import group, totals
from oetrace.model.table import Column, mask
from oetrace.model.trace import Trace
from oetrace.results.cells import Listing, Moment, TextTable, about, duration, seconds, size, table_of
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import BYTES, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views.memory.blocks import PAGE_ALLOCATIONS, Blocks, objects_in, pages_in

ANONYMOUS, TMPFS, SLAB, PAGE_CACHE, DESCRIPTORS, KERNEL = (
    "anonymous",
    "tmpfs",
    "slab",
    "page cache",
    "descriptors",
    "kernel",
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
_NOUNS = {ANONYMOUS: "anonymous memory", KERNEL: "the kernel's own pages"}
_LEAST_BYTES, _LEAST_DESCRIPTORS, _TOLD = 128 << 10, 10, 3
_WORTH_TELLING_BYTES, _SMALL_PART = 1 << 20, 0.25


class Kept(NamedTuple):
    """What one service or process took at one line, and had not given back."""

    subject: str
    kind: str
    place: str
    size: int
    descriptors: int
    allocated: int
    is_growth: bool  # If not, it is too little, or its owner gave back about as much of what it had before.
    frames: tuple[Frame, ...]


class Period(NamedTuple):
    at: int  # Up to which memory is counted.
    duration: int
    is_peak: bool  # Of a command that has ended.


@dataclass
class MemoryGrowth(Result):
    # The kernel takes its page cache back when it needs the room.
    kept: list[Kept] = rows(lambda row: (not row.is_growth, row.kind == PAGE_CACHE, -row.size))
    oom_kills: list[OomKill] = rows()
    periods: list[Period] = rows()


def _kind_of_page(names: StackNames, stack: int) -> str:
    path = names.kernel(stack)
    return next(
        (kind for kind, pattern in _KINDS.items() if pattern.search(path)),
        ANONYMOUS if _FAULTING.search(path) else KERNEL,
    )


def _moment(part: Part, blocks: Blocks, kills: list[OomKill]) -> tuple[int, bool]:
    """A process that ends gives everything back, so it is judged before that."""
    if kills:
        return part.origin + kills[0].at, False
    if (
        not part.selection.is_focused(part.whole)
        or command_pid(part.whole) not in exits_in(part.trace)
        or not len(blocks)
    ):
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


def _weigh(part: Part) -> Weights:
    trace, names, subjects = part.trace, StackNames(part.symbolizer), Subjects(part.whole)
    (pages, earlier), kills = pages_in(trace), oom_kills(part)
    blocks, has_objects = Blocks.joined([pages, objects := objects_in(trace)]), len(objects) > 0
    is_wanted = part.is_chosen & mask(trace.threads, lambda thread: not thread.is_recorders)
    blocks = blocks[is_wanted[blocks.thread]]
    moment, is_peak = _moment(part, blocks, kills)
    blocks = blocks[blocks.time <= moment]

    # Most stacks keep nothing, and need no names.
    sites, by_line = group(blocks.thread, blocks.stack), defaultdict[tuple[str, str, str], list[Column]](list)
    opens_a_file = cache(lambda caller: part.symbolizer.kernel_function(caller % (1 << 64)) in _OPENING)
    keeping = set(blocks.stack[blocks.end > moment].tolist())
    for members, (thread, stack, caller) in zip(
        sites.members(), sites.keys(blocks.thread, blocks.stack, blocks.caller), strict=True
    ):
        if stack in keeping and not (
            (kind := SLAB if caller else _kind_of_page(names, stack)) == SLAB and has_objects and not caller
        ):
            by_line[subjects.name(thread), kind, names.place(stack)].append(members)

    found, weights = [], defaultdict[str, Counter[tuple[int, int]]](Counter)
    for (subject, kind, place), parts in by_line.items():
        own = blocks[np.concatenate(parts)]
        kept = own[own.end > moment] if is_peak else own[_is_kept(own, moment)]
        if len(kept):
            sizes = totals(kept.size, kept.thread, kept.stack)
            weights[f"[{kind}]"].update(sizes)
            files = sum(map(opens_a_file, kept.caller.tolist())) if kind == SLAB else 0
            frames = names.frames(sizes.most_common(1)[0][0][1])
            kind = DESCRIPTORS if files >= _LEAST_DESCRIPTORS else kind
            found.append(Kept(subject, kind, place, sizes.total(), files, int(own.size.sum()), False, frames))
    earlier = earlier[earlier.time <= moment]
    given_back: Counter[str] = Counter()
    for (thread,), amount in totals(earlier.size, earlier.thread).items() if not is_peak else ():
        given_back[subjects.name(thread)] += amount
    start = trace.extent()[0]
    result = MemoryGrowth(
        kept=_judged(found, given_back),
        oom_kills=kills,
        periods=[Period(moment - part.origin, moment - start, is_peak)],
    )
    return Weights("memory that was taken and not given back", BYTES, Counter(), result, by_leaf=dict(weights))


def _judged(found: list[Kept], given_back: Counter[str]) -> list[Kept]:
    """A cache that replaces old pages by new ones does not grow."""
    pages: Counter[str] = Counter()
    for row in found:
        pages[row.subject] += row.size * (row.kind not in (SLAB, DESCRIPTORS))

    def is_growth(row: Kept) -> bool:
        is_net = row.kind == SLAB or pages[row.subject] - given_back[row.subject] >= max(_LEAST_BYTES, row.size // 2)
        return row.kind == DESCRIPTORS or (row.size >= _LEAST_BYTES and is_net)

    return [row._replace(is_growth=is_growth(row)) for row in found]


def _amount(row: Kept) -> str:
    if row.kind == DESCRIPTORS:
        return f"{row.descriptors} descriptors, with {size(row.size)} of slab"
    return f"{size(row.size)} of {_NOUNS.get(row.kind, row.kind)}"


def _origin(row: Kept) -> str:
    """The kernel does not know who called malloc, only who first touched the page."""
    return f", {'first touched' if row.kind == ANONYMOUS else 'taken'} in {row.place}" if row.place else ""


def _answer(found: MemoryGrowth, profile: Profile) -> Iterator[str]:
    growing, period = [row for row in found.kept if row.is_growth], found.periods[0]
    for kill in found.oom_kills[:1]:
        yield about(
            Moment(kill.at, 0, kill.pid),
            f"The OOM killer ended {kill.victim} at {seconds(kill.at)} s"
            + "".join(f", after {row.subject} had kept {_amount(row)}{_origin(row)}" for row in growing[:1])
            + ("." if growing else "; what had taken the memory is not in the recording."),
        )
    yield from _unexplained(found, profile)
    for row in growing[len(found.oom_kills[:1]) : _TOLD]:
        if period.is_peak:
            yield f"{row.subject} held {_amount(row)} at its peak{_origin(row)}."
        else:
            yield f"{row.subject} kept {_amount(row)} in {duration(period.duration)}{_origin(row)}."
    if not growing and not found.oom_kills:
        yield (
            f"Nothing grew in {duration(period.duration)}: no line kept {size(_LEAST_BYTES)} "
            f"or {_LEAST_DESCRIPTORS} descriptors more than its owner gave back."
        )


def _unexplained(found: MemoryGrowth, profile: Profile) -> Iterator[str]:
    """The kernel's counters are of the whole recording."""
    part = profile.parts[0]
    if len(profile.parts) > 1 or profile.selection.has_range or found.oom_kills:
        return
    trace, subjects, growth = part.whole, Subjects(part.whole), Counter[str]()
    chosen = (trace.threads[index] for index in np.flatnonzero(part.is_chosen).tolist())
    for pid in {thread.pid for thread in chosen if not thread.is_recorders}:
        growth[subjects.name_of_process(pid)] += trace.device.counters.memory_growth(pid)
    for subject, grown in growth.most_common(1):
        explained = sum(row.size for row in found.kept if row.subject == subject and row.kind == ANONYMOUS)
        if grown >= max([_WORTH_TELLING_BYTES, *(row.size for row in found.kept)]) and explained < _SMALL_PART * grown:
            yield (
                f"{subject} grew by {size(grown)} of anonymous memory, "
                f"of which the events explain only {size(explained)}, "
                "as when khugepaged fills huge pages: 'oetrace record heap -p' follows its allocations."
            )


def _pinpoint(found: MemoryGrowth, profile: Profile, kind: str) -> Pinpoint | None:
    for row in found.kept:
        if row.is_growth and kind == "oom" and found.oom_kills:
            return Pinpoint(f"; before the next kill, {row.subject} kept {_amount(row)}{_origin(row)}", row.frames)
        if row.is_growth and row.kind == kind:
            whose = "" if profile.selection.processes else f", mostly through {row.subject}"
            return Pinpoint(whose + _origin(row), row.frames, row.subject)
    return None


def _tables(found: MemoryGrowth, _profile: Profile, limit: int) -> list[TextTable]:
    kept = table_of(
        "Taken and not given back",
        found.kept,
        limit,
        numbers={
            "kept": lambda row: size(row.size),
            "taken in all": lambda row: size(row.allocated),
            "descriptors": lambda row: row.descriptors or "",
        },
        texts={
            "growth": lambda row: "yes" if row.is_growth else "no",
            "kind": lambda row: row.kind,
            "whose": lambda row: row.subject,
            "at": lambda row: row.place,
        },
    )
    kills = table_of(
        "Ended by the OOM killer",
        found.oom_kills,
        limit,
        instance=lambda kill: Moment(kill.at, 0, kill.pid),
        numbers={"at s": lambda kill: seconds(kill.at)},
        texts={"victim": lambda kill: kill.victim, "asked for memory": lambda kill: kill.caller},
    )
    return [kills, kept]


def _listings(found: MemoryGrowth, _profile: Profile, limit: int) -> list[Listing]:
    return [Listing(f"{_amount(row)} of {row.subject}", row.frames) for row in found.kept[:limit] if row.is_growth]


def _has_data(trace: Trace) -> bool:
    return trace.has_recorded(PAGE_ALLOCATIONS) and trace.has_recorded("mm_page_free")


VIEW = View(
    "memory",
    MemoryGrowth,
    _has_data,
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(activity=None),
)
