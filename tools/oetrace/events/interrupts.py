"""When each CPU was in the handler of an interrupt, or in a timer's function."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oetrace.events.log import Log
from oetrace.model import kernel_numbers
from oetrace.model.fields import Value, alike, contents_of
from oetrace.model.grouping import group
from oetrace.model.matching import Matching
from oetrace.model.rows import Slices
from oetrace.model.sorting import NO_ROW, value_at
from oetrace.model.table import Column, Table, column
from oetrace.model.trace import HARD_INTERRUPT, INTERRUPTS, SOFT_INTERRUPT, Activity, Trace

_TIMER = "timer"
_EVENTS = {HARD_INTERRUPT: "irq_handler", SOFT_INTERRUPT: "(irq_)?softirq", _TIMER: "(timer_)?hrtimer_expire"}
_ENTRY, _EXIT, _SWITCH = range(3)
_TICK = re.compile(r"timer|tick|twd")
_HANDOVER_NANOSECONDS = 100_000  # From the end of a handler to a softirq that it raised. An emulator takes 20 µs.


@dataclass(eq=False)
class _Edges(Table):
    cpu: Column = column(np.int32)
    row: Column = column(np.int32)
    edge: Column = column(np.int8)


class Handlers:
    def __init__(self, log: Log, switch_rows: Column) -> None:
        self._log = log
        self._edges: dict[str, _Edges] = {}  # Of each kind that the log has, by CPU and in order.
        for kind, pattern in _EVENTS.items():
            rows = {_ENTRY: log.matching(f"{pattern}_entry").rows, _EXIT: log.matching(f"{pattern}_exit").rows}
            if len(rows[_EXIT]):  # Without any exits, a handler would seem to run until the next switch.
                rows[_SWITCH] = switch_rows  # No interrupt lasts through a switch, so its end was lost.
                edges = _Edges.joined([_Edges.of(cpu=log.events.cpu[r], row=r, edge=edge) for edge, r in rows.items()])
                edges.sort(edges.row)
                edges.sort(edges.cpu)
                self._edges[kind] = edges

    @property
    def are_recorded(self) -> bool:
        return any(kind in self._edges for kind in INTERRUPTS)

    def are_running_at(self, rows: Column) -> Column:
        """For each of these events, whether one was running on its CPU."""
        is_running = np.zeros(len(rows), bool)
        for kind in self._edges:
            is_running |= self._entries_around(kind, rows) != NO_ROW
        return is_running

    def serve_their_thread_at(self, rows: Column) -> Column:
        """For each of these events, whether it fired in a NET_RX softirq that the running thread raised itself.

        That is how a packet crosses the loopback device. Any other such softirq follows the interrupt that raised it.
        """
        is_served = np.zeros(len(rows), bool)
        if set(INTERRUPTS) <= self._edges.keys():
            entries = self._entries_around(SOFT_INTERRUPT, rows)
            places = np.flatnonzero((entries != NO_ROW) & (self._entries_around(HARD_INTERRUPT, rows) == NO_ROW))
            places = places[
                self._have(entries[places], "vec", lambda vec: kernel_numbers.soft_interrupt(vec) == "NET_RX")
            ]
            is_served[places] = ~self._follow_a_handler(entries[places])
        return is_served

    def _follow_a_handler(self, entries: Column) -> Column:
        times, follows = self._log.events.time, np.zeros(len(entries), bool)
        last_softirq = value_at(
            self._edges[SOFT_INTERRUPT].row, self._latest(SOFT_INTERRUPT, entries - 1, entries), NO_ROW
        )
        for kind, edges in self._edges.items():
            latest = self._latest(kind, entries - 1, entries)
            is_recent = times[entries] - times[edges.row[latest]] < _HANDOVER_NANOSECONDS
            if kind == HARD_INTERRUPT:  # A device's softirq counts as following, however late it comes.
                is_tick = self._have(
                    edges.row[np.maximum(latest - 1, 0)], "name", lambda name: bool(_TICK.search(str(name)))
                )
                is_recent |= ~is_tick & (last_softirq < edges.row[latest])
            follows |= is_recent & (latest != NO_ROW) & (edges.edge[latest] == _EXIT)
        return follows

    def _have(self, rows: Column, field: str, is_wanted: Callable[[Value], bool]) -> Column:
        events = self._log.events
        return Matching(self._log.kinds, events.kind[rows], events.content[rows], ".*").mapped(
            field, is_wanted, "", bool
        )

    def _entries_around(self, kind: str, rows: Column) -> Column:
        """For each of these events, the entry of the handler of that kind that it fired in, or NO_ROW."""
        edges, latest = self._edges[kind], self._latest(kind, rows, rows)
        return np.where((latest != NO_ROW) & (edges.edge[latest] == _ENTRY), edges.row[latest], NO_ROW)

    def _latest(self, kind: str, rows: Column, on_cpus_of: Column) -> Column:
        """Returns the place of the last edge of that kind up to each row, on the CPU of the other event."""
        edges, cpus, found = self._edges[kind], self._log.events.cpu[on_cpus_of], np.full(len(rows), NO_ROW)
        for own in group(cpus).members():
            first, end = (
                np.searchsorted(edges.cpu, cpus[own[0]], "left"),
                np.searchsorted(edges.cpu, cpus[own[0]], "right"),
            )
            count = np.searchsorted(edges.row[first:end], rows[own].astype(edges.row.dtype), side="right")
            found[own] = np.where(count, first + count - 1, NO_ROW)
        return found

    def slices(self, trace: Trace, thread: Column) -> Slices:
        """In the order of their ends. `thread` is that of each event."""
        events, parts = self._log.events, []
        for kind in (kind for kind in INTERRUPTS if kind in self._edges):
            edges = self._edges[kind]
            is_pair = (edges.edge[:-1] == _ENTRY) & (edges.edge[1:] == _EXIT) & (edges.cpu[:-1] == edges.cpu[1:])
            pairs = np.flatnonzero(is_pair)
            rows, ends = edges.row[pairs], events.time.take(edges.row[pairs + 1])
            starts, its_kind, content = (values.take(rows) for values in (events.time, events.kind, events.content))
            groups = alike(self._log.kinds, its_kind, content)
            contents = contents_of(self._log.kinds, its_kind[groups.first], content[groups.first])
            activity = groups.spread([trace.activities.add(_activity(kind, fields)) for fields in contents])
            duration = ends - starts
            parts.append(
                Slices.of(
                    time=starts,
                    duration=duration,
                    own=duration,
                    cpu=edges.cpu[pairs],
                    thread=thread[rows],
                    activity=activity,
                )
            )
        slices = Slices.joined(parts)
        return slices.sorted(slices.time + slices.duration)


def _activity(kind: str, fields: dict[str, Value]) -> Activity:
    if kind == SOFT_INTERRUPT:
        return Activity(kind, kernel_numbers.soft_interrupt(fields.get("vec", "?")))
    return Activity(kind, f"{fields.get('name', 'irq')} ({fields.get('irq', '?')})")
