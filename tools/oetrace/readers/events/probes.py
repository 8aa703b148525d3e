"""Pair the entries and returns of the recorder's own probes: into calls, or into the changes to a heap."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from oetrace.codecs.probes import Probe
from oetrace.model.fields import Value, contents_of
from oetrace.model.rows import Slices
from oetrace.model.table import Rows, each_row
from oetrace.model.trace import PROBED_CALL, Activity, Trace
from oetrace.readers.events.log import Log
from oetrace.readers.events.threads import Threads
from oetrace.readers.heaps import Blocks

_MAX_DEPTH = 64  # The kernel follows no more returns than this.


class _Hit(NamedTuple):
    time: int
    cpu: int
    tid: int
    stack: int
    probe: Probe
    is_entry: bool
    fields: dict[str, Value]


def add_calls_or_heaps(log: Log, trace: Trace, threads: Threads) -> None:
    if trace.facts.probes:
        (_add_heaps if trace.facts.recipe == "heap" else _add_calls)(_hits(log, trace), trace, threads)


def _hits(log: Log, trace: Trace) -> Iterator[_Hit]:
    probes = {f"{edge}_{n}": probe for n, probe in enumerate(trace.facts.probes) for edge in ("enter", "return")}
    events = log.events[log.matching("|".join(probes)).rows]
    rows = each_row(events.time, events.cpu, events.tid, events.stack, events.kind)
    for (time, cpu, tid, stack, kind), fields in zip(
        rows, contents_of(log.kinds, events.kind, events.content), strict=True
    ):
        name = log.kinds[kind].name
        yield _Hit(time, cpu, max(0, tid), stack, probes[name], name.startswith("enter"), fields)


def _entry_of(hit: _Hit, entered: list[_Hit]) -> _Hit | None:
    """Takes it off the list, with those after it, which were left by a jump or whose returns were lost."""
    for depth in reversed(range(len(entered))):
        if entered[depth].probe is hit.probe:
            entry = entered[depth]
            del entered[depth:]
            return entry
    return None


def _add_calls(hits: Iterator[_Hit], trace: Trace, threads: Threads) -> None:
    rows = Rows(Slices, ("time", "duration", "cpu", "thread", "activity", "stack"))
    entered: dict[int, list[_Hit]] = defaultdict(list)
    entries = 0
    for hit in hits:
        if hit.is_entry:
            entries += 1
            if len(entered[hit.tid]) < _MAX_DEPTH:
                entered[hit.tid].append(hit)
        elif entry := _entry_of(hit, entered[hit.tid]):
            activity = trace.activities.add(Activity(PROBED_CALL, hit.probe.function))
            rows.add(entry.time, hit.time - entry.time, entry.cpu, threads.index(hit.tid), activity, entry.stack)
    if unfinished := entries - len(rows):
        trace.warnings.append(f"{unfinished} of {entries} calls did not return during the recording, and are left out")
    slices = rows.take()
    slices.own = slices.duration
    trace.add_slices(slices)


def _add_heaps(hits: Iterator[_Hit], trace: Trace, threads: Threads) -> None:
    heaps: dict[int, Blocks] = {}
    entered: dict[int, list[_Hit]] = defaultdict(list)
    for hit in hits:
        pid, around = threads.pids.get(hit.tid, hit.tid), entered[hit.tid]
        if pid not in heaps:
            heaps[pid] = Blocks(trace, threads.index(pid), hit.time)
        # The allocator's functions call each other, as realloc does malloc. Only the outermost counts.
        if hit.is_entry:
            if any(outer.probe is hit.probe for outer in around):
                around.clear()  # None calls itself, so a return was lost.
            if not around:
                heaps[pid].free(hit.time, _arguments(hit).get("old", 0))
            if hit.probe.has_return:
                around.append(hit)
        elif (entry := _entry_of(hit, around)) and not around:
            asked, pointer = _arguments(entry), hit.fields.get("result")
            if isinstance(pointer, int) and pointer:
                heaps[pid].allocate(hit.time, pointer, asked.get("count", 1) * asked.get("size", 0), entry.stack)
    for blocks in heaps.values():
        blocks.finish()


def _arguments(hit: _Hit) -> dict[str, int]:
    values = {argument.name: hit.fields.get(f"arg{number}") for number, argument in enumerate(hit.probe.arguments)}
    return {name: value for name, value in values.items() if isinstance(value, int)}
