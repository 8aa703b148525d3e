"""The bundles of kernel events, and the stacks that traced_perf took at some of them."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate, repeat
from operator import attrgetter
from typing import NamedTuple

from google.protobuf.message import Message

from oetrace.messages.perfetto import protos, text
from oetrace.model.code import Mapping, MappingKind, Site
from oetrace.model.trace import INTERRUPT, State, Trace, Value
from oetrace.readers.events.calls import Calls, named_kernel_site
from oetrace.readers.events.collector import UNKNOWN_THREAD, Collector, is_in_interrupt

# The two are written one after the other, by the same tracepoint.
_MAX_NANOSECONDS_TO_SAMPLE = 2_000_000


class _Step(NamedTuple):
    """Into a function or out of it."""

    time: int
    cpu: int
    tid: int
    site: int
    is_entry: bool
    duration: int | None = None  # The kernel's own figure, which leaves out the time that it takes to write events.


class KernelEvents:
    def __init__(self, trace: Trace, collector: Collector) -> None:
        self.has_lost_events = False
        self._trace, self._collector = trace, collector
        self._steps: list[_Step] = []

    def add(self, bundle: protos.FtraceEventBundle, symbols: dict[int, str], offset: int) -> None:
        """`offset` brings its times onto the trace's clock."""
        self.has_lost_events |= bundle.lost_events
        self._add_compact(bundle.cpu, bundle.compact_sched, offset)
        for event in bundle.event:
            kind, place = event.WhichOneof("event"), (max(0, event.timestamp + offset), bundle.cpu, event.pid)
            if kind == "funcgraph_entry":
                self._steps.append(_Step(*place, self._site(event.funcgraph_entry.func, symbols), is_entry=True))
            elif kind == "funcgraph_exit":
                call = event.funcgraph_exit
                duration = call.rettime - call.calltime if call.calltime and call.rettime else None
                self._steps.append(_Step(*place, self._site(call.func, symbols), is_entry=False, duration=duration))
            elif kind:
                in_interrupt = is_in_interrupt(event.common_flags) if event.HasField("common_flags") else None
                self._collector.add(*place, *_contents(kind, getattr(event, kind)), in_interrupt=in_interrupt)

    def _add_compact(self, cpu: int, compact: protos.FtraceEventBundle.CompactSched, offset: int) -> None:
        """This form leaves out the thread that was running."""
        names, add = defaultdict(str, enumerate(map(text, compact.intern_table))), self._collector.add
        switches = compact.switch_next_pid, compact.switch_next_comm_index, compact.switch_prev_state
        for time, tid, name, state in zip(accumulate(compact.switch_timestamp), *switches, strict=False):
            fields: dict[str, Value] = {"prev_state": state, "next_comm": names[name], "next_pid": tid}
            add(time + offset, cpu, UNKNOWN_THREAD, "sched_switch", fields)
        contexts = map(is_in_interrupt, compact.waking_common_flags) if compact.waking_common_flags else repeat(None)
        wakings = compact.waking_pid, compact.waking_comm_index, contexts
        for time, tid, name, in_interrupt in zip(accumulate(compact.waking_timestamp), *wakings, strict=False):
            fields = {"comm": names[name], "pid": tid}
            add(time + offset, cpu, UNKNOWN_THREAD, "sched_waking", fields, in_interrupt=in_interrupt)

    def _site(self, function: int, symbols: dict[int, str]) -> int:
        if function in symbols:
            return named_kernel_site(self._trace, symbols[function])
        return self._trace.sites.add(Site(self._trace.mappings.add(Mapping(MappingKind.NO_FILE, "[kernel]")), function))

    def finish(self) -> None:
        calls = Calls(self._trace, self._collector.threads)
        for time, cpu, tid, site, is_entry, duration in sorted(self._steps, key=attrgetter("time")):
            if is_entry:
                calls.enter(time, cpu, tid, site)
            else:
                calls.leave(time, cpu, tid, site, duration=duration)
        self._collector.finish()
        _attach_stacks(self._trace)


def _contents(kind: str, message: Message) -> tuple[str, dict[str, Value]]:
    if isinstance(message, protos.GenericFtraceEvent):
        values = {text(entry.name): getattr(entry, entry.WhichOneof("value") or "int_value") for entry in message.field}
        return text(message.event_name), {name: _value(value) for name, value in values.items()}
    if isinstance(message, protos.KprobeEvent):
        return text(message.name) + "_return" * (message.type == message.KPROBE_TYPE_END), {}
    return kind, {field.name: _value(value) for field, value in message.ListFields()}


def _value(value: object) -> Value:
    if isinstance(value, int):
        return value
    if isinstance(value, str | bytes):
        return text(value).rstrip("\n")
    items = list(value) if hasattr(value, "__iter__") else [value]
    return f"({', '.join(f'{item:x}' if isinstance(item, int) else str(item) for item in items)})"


def _attach_stacks(trace: Trace) -> None:
    """Give each switch and wake-up the stack of the nearest sample of that tracepoint on its CPU."""
    samples, transitions = trace.samples, trace.transitions
    taken: dict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
    for time, cpu, thread, event, stack in zip(
        samples.time, samples.cpu, samples.thread, samples.event, samples.stack, strict=True
    ):
        if trace.events[event].is_tracepoint:
            taken[trace.events[event].tracepoint, cpu].append((time, thread, stack))
    for rows in taken.values():
        rows.sort()
    for row in range(len(transitions.time) if taken else 0):
        time, state, cause = transitions.time[row], transitions.state[row], transitions.cause[row]
        rows = taken.get(("sched_waking" if state == State.WOKEN else "sched_switch", transitions.cpu[row]), [])
        index = bisect_left(rows, (time,))
        near = [
            (abs(at - time), stack)
            for at, thread, stack in rows[max(0, index - 1) : index + 1]
            if cause == INTERRUPT or trace.identity(cause) == trace.identity(thread)
        ]
        if state not in (State.RUNNING, State.RENAMED) and near and min(near)[0] <= _MAX_NANOSECONDS_TO_SAMPLE:
            transitions.stack[row] = min(near)[1]
