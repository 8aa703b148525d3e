"""Scheduling, other events and nested calls in Perfetto's packets."""

from collections.abc import Iterator

from oetrace.base.console import printable
from oetrace.messages.perfetto import protos
from oetrace.model import kernel_numbers
from oetrace.model.trace import State, Trace, Value
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.nesting import Bar, bars_of
from oetrace.writers.perfetto_stacks import Sequence

_EVENTS_IN_A_BUNDLE = 1000
_STATE_MASKS = {State.RUNNABLE: 0, State.SLEEPING: 1, State.IO_WAIT: 2, State.DEAD: 16, State.IDLE: 128}
_WAKEUPS = ("sched_waking", "sched_wakeup", "sched_wakeup_new")
_INT32, _INT64 = range(-(1 << 31), 1 << 31), range(-(1 << 63), 1 << 63)


def events(trace: Trace) -> Iterator[protos.TracePacket]:
    log = trace.log
    # Perfetto follows threads only through sched_waking.
    has_waking = any(kind.name == "sched_waking" for kind in log.kinds)
    wakeups = [name for name in _WAKEUPS if name != "sched_wakeup" or not has_waking]
    packets: dict[int, protos.TracePacket] = {}
    for row, cpu in enumerate(log.cpu):
        if cpu not in packets:
            packets[cpu] = protos.TracePacket(ftrace_events={"cpu": cpu})
        thread, name, fields = trace.threads[log.thread[row]], log.name(row), log.fields(row)
        event = packets[cpu].ftrace_events.event.add(timestamp=log.time[row], pid=thread.tid)
        if name == "sched_switch" and "next_pid" in fields:
            state = kernel_numbers.state_after_switch(fields.get("prev_state", 0), trace.kernel_release)
            if state == State.IDLE and not kernel_numbers.has_compact_states(trace.kernel_release):
                state = State.SLEEPING
            _fill(event.sched_switch, {**fields, "prev_pid": thread.tid, "prev_state": _STATE_MASKS[state]})
        elif name in wakeups and "pid" in fields:
            _fill(event.sched_waking, fields)
        else:
            event.generic.event_name = printable(name)
            for key, value in fields.items():
                is_number = isinstance(value, int) and value in _INT64
                event.generic.field.add(
                    name=key, **{"int_value": value} if is_number else {"str_value": printable(str(value))}
                )
        if len(packets[cpu].ftrace_events.event) >= _EVENTS_IN_A_BUNDLE:
            yield packets.pop(cpu)
    yield from packets.values()


def _fill(message: protos.SchedSwitchFtraceEvent | protos.SchedWakingFtraceEvent, fields: dict[str, Value]) -> None:
    for name, value in fields.items():
        if name not in message.DESCRIPTOR.fields_by_name:
            continue
        if name.endswith("comm"):
            setattr(message, name, printable(str(value)))
        elif isinstance(value, int) and value in _INT32:
            setattr(message, name, value)


def slices(names: Symbolizer, sequence: Sequence) -> Iterator[protos.TracePacket]:
    for uuid, ((is_cpu, number), bars) in enumerate(bars_of(names).items(), 1):
        packet = sequence.first_packet()
        track, thread = packet.track_descriptor, None if is_cpu else names.trace.threads[number]
        track.uuid = uuid
        if thread and thread.tid > 0 and thread.pid in _INT32:
            track.thread.pid, track.thread.tid = thread.pid, thread.tid
        else:
            track.name = printable(thread.name) if thread else f"Interrupts on CPU {number}"
        yield packet
        around: list[Bar] = []
        for bar in [*bars, None]:
            while len(around) > (bar.depth if bar else 0):
                packet = sequence.next_packet(around.pop().end)
                packet.track_event.track_uuid, packet.track_event.type = uuid, protos.TrackEvent.TYPE_SLICE_END
                yield packet
            if bar:
                around.append(bar)
                packet = sequence.next_packet(bar.start)
                event = packet.track_event
                event.track_uuid, event.type, event.name = uuid, protos.TrackEvent.TYPE_SLICE_BEGIN, printable(bar.name)
                event.categories.append(bar.kind)
                yield packet
