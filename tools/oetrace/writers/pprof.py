"""A gzipped profile for pprof, complete with names, so that pprof looks for no binary."""

import gzip
from collections.abc import Iterator

from oetrace.base.console import printable
from oetrace.messages.pprof import ProfileMessage
from oetrace.model.selection import GROWTH
from oetrace.model.table import Interned
from oetrace.reporting.answers import answer
from oetrace.results.profile import Profile
from oetrace.results.weights import BYTES, CRASHES, EVENTS, INCIDENTS, NANOSECONDS, SAMPLES, THREADS
from oetrace.symbolize.frames import Frame

_SAMPLE_TYPES = {
    CRASHES: ("crashes", "count"),
    INCIDENTS: ("crashes", "count"),
    THREADS: ("threads", "count"),
    SAMPLES: ("samples", "count"),
    NANOSECONDS: ("time", "nanoseconds"),
    EVENTS: ("events", "count"),
}
_HEAP_TYPES = {"peak": "inuse_space", "leaks": "inuse_space", "allocated": "alloc_space", GROWTH: "space_growth"}


def _by_address(frames: tuple[Frame, ...]) -> Iterator[tuple[Frame, ...]]:
    """Leaf first, each function together with those inlined into it."""
    end = len(frames)
    for index in reversed(range(end)):
        if not frames[index].is_inlined:
            yield frames[index:end][::-1]
            end = index


def _columns(profile: Profile) -> dict[tuple[str, str], list[int]]:
    """Each stack's value, by type and unit. pprof shows the last unless told otherwise."""
    weights = profile.stacks.weight.tolist()
    if profile.unit == BYTES:
        measure = GROWTH if profile.selection.between else profile.selection.measure
        return {(_HEAP_TYPES[measure], "bytes"): weights}
    if not profile.weights[0].periods or profile.unit == SAMPLES:
        return {_SAMPLE_TYPES[profile.unit]: weights}
    counts = {} if profile.sample_counts is None else {_SAMPLE_TYPES[SAMPLES]: profile.sample_counts}
    return {**counts, ("cpu", NANOSECONDS) if profile.unit == NANOSECONDS else (profile.unit, "count"): weights}


def render(profile: Profile) -> bytes:
    strings: Interned[str] = Interned()
    locations: Interned[tuple[Frame, ...]] = Interned()
    functions: Interned[tuple[str, str | None]] = Interned()
    mappings: Interned[tuple[str, str | None]] = Interned()
    strings.add("")

    def string(text: str | None) -> int:
        return strings.add(printable(text or ""))

    result = ProfileMessage(comment=map(string, [profile.subject, *profile.sources, *answer(profile)]))
    columns = _columns(profile)
    for kind, unit in columns:
        result.sample_type.add(type=string(kind), unit=string(unit))
    for (thread, frames, _), *values in zip(profile.stacks, *columns.values(), strict=True):
        frames = frames or (Frame(thread.name, None, None, thread.process, None, 0, False, False),)
        labels = {"thread": thread.name, "process": thread.process, "pid": str(thread.pid), "tid": str(thread.tid)}
        result.sample.add(
            location_id=[locations.add(group) + 1 for group in _by_address(frames)],
            value=[min(value, (1 << 63) - 1) for value in values],
            label=[{"key": string(key), "str": string(value)} for key, value in labels.items()],
        )
    for number, group in enumerate(locations, 1):
        lines = [{"function_id": functions.add((f.label, f.file)) + 1, "line": f.line or 0} for f in group]
        mapping = mappings.add((group[0].module, group[0].build_id)) + 1
        result.location.add(id=number, mapping_id=mapping, address=group[0].offset % (1 << 64), line=lines)
    for number, (name, file) in enumerate(functions, 1):
        result.function.add(id=number, name=string(name), filename=string(file))
    named = dict.fromkeys(("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"), True)
    for number, (module, build_id) in enumerate(mappings, 1):
        result.mapping.add(id=number, filename=string(module), build_id=string(build_id), **named)
    result.string_table.extend(text.encode() for text in strings)
    return gzip.compress(result.SerializeToString(), mtime=0)
