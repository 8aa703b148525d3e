"""The bundles of kernel events, and the stacks that traced_perf took at some of them."""

from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate, repeat
from operator import itemgetter

from google.protobuf.message import Message

from oetrace.formats.events.calls import Calls, named_kernel_site
from oetrace.formats.events.collector import UNKNOWN_THREAD, Collector, is_in_interrupt
from oetrace.formats.perfetto.messages import protos, text
from oetrace.model import INTERRUPT, Mapping, MappingKind, Site, State, Trace, Value

# The two are written one after the other, by the same tracepoint.
_MAX_NANOSECONDS_TO_SAMPLE = 2_000_000


class KernelEvents:
    def __init__(self, trace: Trace, collector: Collector) -> None:
        self.has_lost_events = False
        self._trace, self._collector = trace, collector
        self._calls: list[tuple[int, int, int, int, bool]] = []  # Time, CPU, thread, site and whether it is the entry.

    def add(self, bundle: protos.FtraceEventBundle, symbols: dict[int, str]) -> None:
        self.has_lost_events |= bundle.lost_events
        self._add_compact(bundle.cpu, bundle.compact_sched)
        for event in bundle.event:
            kind = event.WhichOneof("event")
            if kind in ("funcgraph_entry", "funcgraph_exit"):
                site = self._site(getattr(event, kind).func, symbols)
                self._calls.append((event.timestamp, bundle.cpu, event.pid, site, kind == "funcgraph_entry"))
            elif kind:
                name, fields = _contents(kind, getattr(event, kind))
                in_interrupt = is_in_interrupt(event.common_flags)
                self._collector.add(event.timestamp, bundle.cpu, event.pid, name, fields, in_interrupt=in_interrupt)

    def _add_compact(self, cpu: int, compact: protos.FtraceEventBundle.CompactSched) -> None:
        """This form leaves out the thread that was running."""
        names, add = defaultdict(str, enumerate(map(text, compact.intern_table))), self._collector.add
        switches = compact.switch_next_pid, compact.switch_next_comm_index, compact.switch_prev_state
        for time, tid, name, state in zip(accumulate(compact.switch_timestamp), *switches, strict=False):
            fields: dict[str, Value] = {"prev_state": state, "next_comm": names[name], "next_pid": tid}
            add(time, cpu, UNKNOWN_THREAD, "sched_switch", fields)
        wakings = compact.waking_pid, compact.waking_comm_index, compact.waking_common_flags or repeat(0)
        for time, tid, name, flags in zip(accumulate(compact.waking_timestamp), *wakings, strict=False):
            fields = {"comm": names[name], "pid": tid}
            add(time, cpu, UNKNOWN_THREAD, "sched_waking", fields, in_interrupt=is_in_interrupt(flags))

    def _site(self, function: int, symbols: dict[int, str]) -> int:
        if function in symbols:
            return named_kernel_site(self._trace, symbols[function])
        return self._trace.sites.add(Site(self._trace.mappings.add(Mapping(MappingKind.NO_FILE, "[kernel]")), function))

    def finish(self) -> None:
        calls = Calls(self._trace, self._collector.threads)
        for time, cpu, tid, site, is_entry in sorted(self._calls, key=itemgetter(0)):
            (calls.enter if is_entry else calls.leave)(time, cpu, tid, site)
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
            taken[trace.events[event].name.replace(":", "/").rpartition("/")[2], cpu].append((time, thread, stack))
    for rows in taken.values():
        rows.sort()
    for row in range(len(transitions.time) if taken else 0):
        time, state, cause = transitions.time[row], transitions.state[row], transitions.cause[row]
        rows = taken.get(("sched_waking" if state == State.WOKEN else "sched_switch", transitions.cpu[row]), [])
        index = bisect_left(rows, (time,))
        near = [
            (abs(at - time), stack)
            for at, thread, stack in rows[max(0, index - 1) : index + 1]
            if cause in (thread, INTERRUPT)
        ]
        if state != State.RUNNING and near and min(near)[0] <= _MAX_NANOSECONDS_TO_SAMPLE:
            transitions.stack[row] = min(near)[1]
