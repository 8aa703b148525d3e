"""The memory view."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from oetrace.analysis.subjects import Subjects
from oetrace.model.trace import Trace
from oetrace.results.cells import Listing, Moment, TextTable, about, duration, seconds, size, table_of
from oetrace.results.profile import Profile
from oetrace.results.view import Page, Pinpoint, View
from oetrace.views.memory.blocks import PAGE_ALLOCATIONS
from oetrace.views.memory.keeping import weigh
from oetrace.views.memory.result import (
    ANONYMOUS,
    DESCRIPTORS,
    KERNEL,
    LEAST_BYTES,
    LEAST_DESCRIPTORS,
    UNKNOWN,
    Kept,
    MemoryGrowth,
)

_NOUNS = {ANONYMOUS: "anonymous memory", KERNEL: "the kernel's own pages", UNKNOWN: "pages of an unknown kind"}
_TOLD, _WORTH_TELLING_BYTES, _SMALL_PART = 3, 1 << 20, 0.25


def _amount(row: Kept) -> str:
    if row.kind == DESCRIPTORS:
        return f"{row.descriptors} descriptors, with {size(row.size)} of slab"
    return f"{size(row.size)} of {_NOUNS.get(row.kind, row.kind)}"


def _origin(row: Kept) -> str:
    """The kernel does not know who called malloc, only who first touched the page."""
    return f", {'first touched' if row.kind == ANONYMOUS else 'taken'} in {row.place}" if row.place else ""


def _answer(found: MemoryGrowth, profile: Profile) -> Iterator[str]:
    growing, period = [row for row in found.kept if row.is_growth], found.periods[0]
    blamed = [row for row in growing if found.oom_kills and not row.is_apart][:1]
    for kill in found.oom_kills[-1:]:
        yield about(
            Moment(kill.at, 0, kill.pid),
            f"The OOM killer ended {kill.victim} at {seconds(kill.at)} s"
            + "".join(f", after {row.subject} had kept {_amount(row)}{_origin(row)}" for row in blamed)
            + ("." if blamed else "; what had taken the memory is not in the recording."),
        )
    yield from _unexplained(found, profile)
    for row in (row for row in growing[:_TOLD] if row not in blamed):
        if period.is_peak:
            yield f"{row.subject} held {_amount(row)} at its peak{_origin(row)}."
        else:
            yield f"{row.subject} kept {_amount(row)} in {duration(period.duration)}{_origin(row)}."
    if not growing and not found.oom_kills:
        yield (
            f"Nothing grew in {duration(period.duration)}: no line kept {size(LEAST_BYTES)} "
            f"or {LEAST_DESCRIPTORS} descriptors more than its owner gave back."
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
        if row.is_growth and kind == "oom" and found.oom_kills and not row.is_apart:
            return Pinpoint(f"; before a later kill, {row.subject} kept {_amount(row)}{_origin(row)}", row.frames)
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
    if trace.has_lost_numbers(PAGE_ALLOCATIONS, "pfn"):
        return False
    return trace.has_recorded(PAGE_ALLOCATIONS) and trace.has_recorded("mm_page_free")


VIEW = View(
    "memory",
    MemoryGrowth,
    _has_data,
    weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(activity=None),
)
