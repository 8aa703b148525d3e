"""What the HTML report's timeline and list of events are drawn from."""

import base64
import gzip
import heapq
import json
from collections import Counter, defaultdict
from functools import cache
from typing import Any

from oetrace.base.console import printable
from oetrace.model.trace import State, Table, Trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.nesting import Bar, Track, bars_of
from oetrace.views.profile import Profile
from oetrace.views.states import intervals
from oetrace.writers.cells import fields_text
from oetrace.writers.finding_tables import place_of

# A report is to be small enough to attach to a bug. A Perfetto bundle has everything.
MAX_BARS, MAX_EVENTS, MAX_THREADS = 400_000, 200_000, 48
_STATE_NAMES = {
    State.RUNNING: "running",
    State.RUNNABLE: "runnable",
    State.WOKEN: "runnable",
    State.IO_WAIT: "I/O wait",
}


def timeline_of(profile: Profile) -> dict[str, Any] | None:
    """Of the first trace. `data` is JSON, gzipped and in base64, with times counted from the start."""
    names = profile.traces[0]
    trace = names.trace
    if not (trace.log.time or trace.slices.time):
        return None
    lanes, notes = _lanes(names, profile.selection.threads(trace))
    if len(profile.traces) > 1:
        notes.append(f"This is {trace.name} alone.")
    bars = [bar for _, lane in lanes for bar in lane]
    start = min([*trace.log.time[:1], *(bar.start for bar in bars)], default=0)
    end = max([*trace.log.time[-1:], *(bar.end for bar in bars)], default=0)
    shortest = -1
    if len(bars) > MAX_BARS:
        shortest = heapq.nlargest(MAX_BARS + 1, (bar.end - bar.start for bar in bars))[-1]
        notes.append(f"Bars of up to {shortest / 1e3:g} µs are left out.")
    if len(trace.log.time) > MAX_EVENTS:
        notes.append(f"The list has the first {MAX_EVENTS:,} of {len(trace.log.time):,} events.")

    texts: Table[str] = Table()
    text = cache(lambda value: texts.add(printable(value)))
    document = {
        "length": max(1, end - start),
        "lanes": [
            {
                "name": printable(name),
                "bars": [
                    number
                    for bar in lane
                    if bar.end - bar.start > shortest
                    for number in (bar.start - start, bar.end - bar.start, bar.depth, text(bar.name), text(bar.kind))
                ],
            }
            for name, lane in lanes
        ],
        "events": [number for row in _events(names, start) for number in (*row[:2], *map(text, row[2:]))],
        "texts": texts,
    }
    packed = gzip.compress(json.dumps(document, separators=(",", ":")).encode(), 6, mtime=0)
    return {"data": base64.b64encode(packed).decode(), "notes": notes, "has_events": bool(trace.log.time)}


def _label(trace: Trace, thread: int) -> str:
    return f"{trace.threads[thread].name} {trace.threads[thread].tid}"


def _lanes(names: Symbolizer, chosen: set[int]) -> tuple[list[tuple[str, list[Bar]]], list[str]]:
    trace, place = names.trace, cache(lambda stack: place_of(names.stack(stack)))
    label = cache(lambda thread: _label(trace, thread))
    tracks: dict[Track, list[Bar]] = defaultdict(list)
    activity: Counter[int] = Counter()
    for thread, state, start, end, cpu, opening, _ in intervals(trace):
        if trace.threads[thread].tid == 0:
            tracks[True, cpu] += []
            continue
        if state == State.RUNNING:
            tracks[True, cpu].append(Bar(start, end, 0, label(thread), "thread"))
            activity[thread] += end - start
        if thread in chosen and state != State.IDLE:
            kind = _STATE_NAMES.get(state, "sleeping")
            is_asleep = state in (State.SLEEPING, State.IO_WAIT)
            where = place(trace.transitions.stack[opening]) if is_asleep and opening is not None else ""
            tracks[False, thread].append(Bar(start, end, 0, f"{kind} in {where}" if where else kind, kind))
    for track, bars in bars_of(names).items():
        if track[0] or track[1] in chosen:
            above = bool(tracks[track]) or track[0]
            tracks[track] += [bar._replace(depth=bar.depth + above) for bar in bars]
            activity[track[1]] += 0 if above else sum(bar.end - bar.start for bar in bars if not bar.depth)

    cpus = sorted(number for is_cpu, number in tracks if is_cpu)
    threads = sorted((number for is_cpu, number in tracks if not is_cpu), key=lambda thread: -activity[thread])
    lanes = [(f"CPU {cpu}", tracks[True, cpu]) for cpu in cpus]
    lanes += [(label(thread), tracks[False, thread]) for thread in threads[:MAX_THREADS]]
    notes = [f"Only the {MAX_THREADS} busiest of {len(threads)} threads have a lane."] * (len(threads) > MAX_THREADS)
    return [(name, sorted(bars, key=lambda bar: bar.start)) for name, bars in lanes], notes


def _events(names: Symbolizer, start: int) -> list[tuple[int, int, str, str, str]]:
    trace, log = names.trace, names.trace.log
    place = cache(lambda stack: (text := place_of(names.stack(stack))) and f" at {text}")
    return [
        (
            log.time[row] - start,
            log.cpu[row],
            _label(trace, log.thread[row]),
            log.name(row),
            fields_text(log.fields(row)) + place(log.stack[row]),
        )
        for row in range(min(len(log.time), MAX_EVENTS))
    ]
