"""heapprofd's dumps. Their counters are cumulative, so each dump tells by itself what was live."""

from oetrace.formats.events.threads import Threads
from oetrace.formats.heaps import Dumps, Totals
from oetrace.formats.perfetto.callstacks import Callstacks
from oetrace.formats.perfetto.messages import protos, text
from oetrace.model import Trace

_FAULTS = {
    "buffer_overran": "its buffer overran",
    "buffer_corrupted": "its buffer was corrupted",
    "client_error": "the process reported an error",
    "hit_guardrail": "heapprofd reached its own limit on CPU time or memory",
    "rejected_concurrent": "another session was profiling the process",
}


def add_dumps(
    packets: list[protos.ProfilePacket], callstacks: Callstacks, threads: Threads, heaps: Dumps, trace: Trace
) -> int:
    """`packets` continue one another. Returns how many entries had a stack that is not in the trace."""
    dumps: dict[tuple[int, int, str], dict[int, Totals]] = {}
    lost = 0
    for part in (part for packet in packets for part in packet.process_dumps):
        key = part.timestamp, threads.index(part.pid), text(part.heap_name) or "malloc"
        stacks = dumps.setdefault(key, {})
        for sample in part.samples:
            stack = callstacks.stack(sample.callstack_id)
            if stack is None:
                lost += 1
            else:
                stacks[stack] = stacks.get(stack, Totals()).plus(_totals(sample))
        for flag, fault in _FAULTS.items():
            warning = f"the heap profile of process {part.pid} is incomplete: {fault}"
            if getattr(part, flag) and warning not in trace.warnings:
                trace.warnings.append(warning)
    for (time, thread, name), stacks in sorted(dumps.items()):
        heaps.add(thread, name, time, stacks)
    return lost


def _totals(sample: protos.ProfilePacket.HeapSample) -> Totals:
    if sample.HasField("self_max"):  # With dump_at_max, there is only the state at the peak.
        return Totals(sample.self_max, sample.self_max_count, sample.self_max, sample.self_max_count)
    live = sample.self_allocated - sample.self_freed, sample.alloc_count - sample.free_count
    return Totals(sample.self_allocated, sample.alloc_count, *live)
