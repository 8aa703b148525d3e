"""heapprofd's dumps. Their counters are cumulative, so each dump tells by itself what was live."""

from oetrace.formats.perfetto.callstacks import Callstacks
from oetrace.formats.perfetto.messages import protos, text
from oetrace.formats.perfetto.threads import Threads
from oetrace.model import HeapDump, Trace

_FAULTS = {
    "buffer_overran": "its buffer overran",
    "buffer_corrupted": "its buffer was corrupted",
    "client_error": "the process reported an error",
    "hit_guardrail": "heapprofd reached its own limit on CPU time or memory",
    "rejected_concurrent": "another session was profiling the process",
}


def add_dumps(packets: list[protos.ProfilePacket], callstacks: Callstacks, threads: Threads, trace: Trace) -> int:
    """`packets` continue one another. Returns how many entries had a stack that is not in the trace."""
    dumps: dict[tuple[int, int, str], HeapDump] = {}
    lost = 0
    for part in (part for packet in packets for part in packet.process_dumps):
        key = part.timestamp, threads.index(part.pid), text(part.heap_name) or "malloc"
        live = dumps.setdefault(key, HeapDump(*key, {})).live_bytes
        for sample in part.samples:
            stack = callstacks.stack(sample.callstack_id)
            size = sample.self_max if sample.HasField("self_max") else sample.self_allocated - sample.self_freed
            if stack is None:
                lost += 1
            elif size > 0:
                live[stack] = live.get(stack, 0) + size
        for flag, fault in _FAULTS.items():
            warning = f"the heap profile of process {part.pid} is incomplete: {fault}"
            if getattr(part, flag) and warning not in trace.warnings:
                trace.warnings.append(warning)
    trace.heap_dumps += dumps.values()
    return lost
