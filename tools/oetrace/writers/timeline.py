"""What the HTML report's timeline and list of events are drawn from."""

import base64
import gzip
import json
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from oetrace.base.console import printable
from oetrace.model.fields import alike, contents_of
from oetrace.model.grouping import distinct, group
from oetrace.model.rows import NO_STACK, State
from oetrace.model.table import Column, Interned, Table, column
from oetrace.session import Part
from oetrace.views.cells import place_of
from oetrace.views.event_texts import EventTexts
from oetrace.views.result import Profile
from oetrace.views.weights import Mark
from oetrace.writers.nesting import Lane, LaneKind, bars_of, bars_of_marks

# A report is to be small enough to attach to a bug. A Perfetto bundle has everything.
MAX_BARS, MAX_EVENTS, MAX_THREADS = 400_000, 200_000, 48
_COMPRESSION_LEVEL = 3  # The default takes several times as long, for a tenth less.
_STATE_NAMES = {
    State.RUNNING: "running",
    State.RUNNABLE: "runnable",
    State.WOKEN: "runnable",
    State.SLEEPING: "sleeping",
    State.IO_WAIT: "I/O wait",
}


@dataclass(eq=False)
class _Bars(Table):
    lane: Column = column(np.int32)
    time: Column = column(np.int64)
    duration: Column = column(np.int64)
    depth: Column = column(np.int32)
    name: Column = column(np.int32)  # These two are indexes of texts.
    kind: Column = column(np.int32)


def timeline_of(profile: Profile) -> dict[str, Any] | None:
    """Of the first trace. `data` is JSON, gzipped and in base64, with times counted from the start."""
    part = profile.parts[0]
    trace = part.trace
    if not (len(trace.events) or len(trace.slices) or len(trace.states)):
        return None
    timeline = _Timeline(part, profile.marks)
    lanes, bars = timeline.lanes_and_bars()
    notes = timeline.notes
    if len(profile.parts) > 1:
        notes.append(f"This is {trace.name} alone.")
    moments = np.concatenate([trace.events.time[:1], trace.events.time[-1:], bars.time, bars.time + bars.duration])
    start, end = (int(moments.min()), int(moments.max())) if len(moments) else (0, 0)
    if len(bars) > MAX_BARS:
        shortest = int(np.partition(bars.duration, -MAX_BARS - 1)[-MAX_BARS - 1])
        bars = bars[bars.duration > shortest]
        notes.append(f"Bars of up to {shortest / 1e3:g} µs are left out.")
    if len(trace.events) > MAX_EVENTS:
        notes.append(f"The list has the first {MAX_EVENTS:,} of {len(trace.events):,} events.")

    bars = bars.sorted(bars.time)
    numbers = np.column_stack([bars.time - start, bars.duration, bars.depth, bars.name, bars.kind])
    document = {
        "length": max(1, end - start),
        "lanes": [{"name": name, "bars": numbers[bars.lane == lane].ravel().tolist()} for lane, name in lanes.items()],
        "events": timeline.events(start),
        "texts": timeline.texts,
    }
    packed = gzip.compress(json.dumps(document, separators=(",", ":")).encode(), _COMPRESSION_LEVEL, mtime=0)
    return {"data": base64.b64encode(packed).decode(), "notes": notes, "has_events": len(trace.events) > 0}


class _Timeline:
    def __init__(self, part: Part, marks: list[Mark]) -> None:
        self._marks = bars_of_marks(marks)
        self.texts: Interned[str] = Interned()
        self.notes: list[str] = []
        self._part, self._trace = part, part.trace
        self._lanes: Interned[Lane] = Interned()
        self._activity: Counter[int] = Counter()  # Of each lane.
        self._place = cache(lambda stack: place_of(part.names.stack(stack)))

    def _text(self, text: str) -> int:
        return self.texts.add(printable(text))

    def _label(self, index: int) -> str:
        thread = self._trace.threads[index]
        return f"{thread.name} {thread.tid}"

    def lanes_and_bars(self) -> tuple[dict[int, str], _Bars]:
        """The name of each lane that is shown, from the top."""
        parts = [self._processor_bars(), self._state_bars()]
        parts += self._slice_bars()
        by_kind = {kind: [n for n, lane in enumerate(self._lanes) if lane.kind == kind] for kind in LaneKind}
        shown = by_kind[LaneKind.MARKS][:MAX_THREADS] + sorted(by_kind[LaneKind.CPU], key=self._lanes.__getitem__)
        for kinds, noun in [((LaneKind.SPANS, LaneKind.TRACK), "tracks of spans"), ((LaneKind.THREAD,), "threads")]:
            lanes = sorted((lane for kind in kinds for lane in by_kind[kind]), key=lambda lane: -self._activity[lane])
            shown += lanes[:MAX_THREADS]
            if len(lanes) > MAX_THREADS:
                self.notes.append(f"Only the {MAX_THREADS} busiest of {len(lanes)} {noun} have a lane.")
        bars = _Bars.joined(parts)
        return {lane: printable(self._lane_name(self._lanes[lane])) for lane in shown}, bars[np.isin(bars.lane, shown)]

    def _lane_name(self, lane: Lane) -> str:
        if lane.kind == LaneKind.CPU:
            return f"CPU {lane.number}"
        if lane.kind == LaneKind.MARKS:
            return self._marks[lane.number][0]
        if lane.kind == LaneKind.TRACK:
            return self._trace.tracks[lane.number].name
        return self._label(lane.number) if lane.kind == LaneKind.THREAD else f"spans of {self._label(lane.number)}"

    def _processor_bars(self) -> _Bars:
        states = self._trace.states
        for cpu in distinct(states.cpu[states.state == State.RUNNING]):
            self._lanes.add(Lane(LaneKind.CPU, cpu))
        states = states[(states.state == State.RUNNING) & (self._trace.thread_ids() != 0)[states.thread]]
        groups = group(states.cpu, states.thread)
        keys = list(groups.keys(states.cpu, states.thread))
        return _Bars.of(
            lane=groups.spread([self._lanes.add(Lane(LaneKind.CPU, cpu)) for cpu, _ in keys]),
            time=states.time,
            duration=states.duration,
            name=groups.spread([self._text(self._label(thread)) for _, thread in keys]),
            kind=self._text("thread"),
        )

    def _state_bars(self) -> _Bars:
        states, has_lane = self._trace.states, self._part.is_chosen & (self._trace.thread_ids() != 0)
        states = states[has_lane[states.thread] & (states.state != State.IDLE)]
        stack = np.where(states.state == State.WOKEN, NO_STACK, states.stack)
        groups, lanes, names, kinds = group(states.thread, states.state, stack), [], [], []
        for (thread, state, its_stack), total in zip(
            groups.keys(states.thread, states.state, stack), groups.sums(states.duration), strict=True
        ):
            kind, where = _STATE_NAMES[state], self._place(its_stack)
            lanes.append(self._lanes.add(Lane(LaneKind.THREAD, thread)))
            names.append(self._text(f"{kind} in {where}" if where else kind))
            kinds.append(self._text(kind))
            self._activity[lanes[-1]] += total if state == State.RUNNING else 0
        return _Bars.of(
            lane=groups.spread(lanes),
            time=states.time,
            duration=states.duration,
            name=groups.spread(names),
            kind=groups.spread(kinds),
        )

    def _slice_bars(self) -> list[_Bars]:
        parts, text = [], cache(self._text)
        marked = {Lane(LaneKind.MARKS, number): bars for number, (_, bars) in enumerate(self._marks)}
        for lane, bars in (marked | bars_of(self._part)).items():
            if lane.kind in (LaneKind.THREAD, LaneKind.SPANS) and not self._part.is_chosen[lane.number]:
                continue
            lanes_before = len(self._lanes)
            index = self._lanes.add(lane)
            is_under_states = index < lanes_before or lane.kind == LaneKind.CPU
            starts, ends, depths, names, kinds = zip(*bars, strict=True)
            part = _Bars.of(
                lane=index,
                time=starts,
                duration=np.subtract(ends, starts),
                depth=np.add(depths, is_under_states),
                name=list(map(text, names)),
                kind=list(map(text, kinds)),
            )
            self._activity[index] += int(part.duration[part.depth == 0].sum())
            parts.append(part)
        return parts

    def events(self, start: int) -> list[int]:
        """Five numbers for each: its time and processor, and the texts of its thread, name and fields."""
        trace, events = self._trace, self._trace.events[:MAX_EVENTS]
        threads, groups = group(events.thread), alike(trace.kinds, events.kind, events.content, events.stack)
        contents = contents_of(trace.kinds, events.kind[groups.first], events.content[groups.first])
        names, details, texts = [], [], EventTexts(self._part.names)
        for (kind, stack), fields in zip(groups.keys(events.kind, events.stack), contents, strict=True):
            place, text = self._place(stack), texts.of(kind, fields)
            names.append(self._text(trace.kinds[kind].name))
            details.append(self._text(f"{text} at {place}" if place else text))
        labels = threads.spread([self._text(self._label(thread)) for (thread,) in threads.keys(events.thread)])
        columns = [events.time - start, events.cpu, labels, groups.spread(names), groups.spread(details)]
        return list(np.column_stack(columns).ravel().tolist())
