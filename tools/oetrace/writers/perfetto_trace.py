"""Convert a trace to Perfetto's packets."""

from collections.abc import Iterator
from itertools import chain, count

from oetrace.base.console import printable
from oetrace.base.errors import OetraceError
from oetrace.messages.perfetto import protos
from oetrace.model.trace import PerfettoOrigin, Trace
from oetrace.readers.perfetto.callstacks import FrameKey
from oetrace.symbolize.frames import Symbolizer
from oetrace.writers import perfetto_heap, perfetto_kernel
from oetrace.writers.perfetto_stacks import Sequence

MAX_SUMMED_SAMPLES = 10_000_000
_MAX_COUNT = (1 << 64) - 1


def convert(names: Symbolizer) -> PerfettoOrigin:
    trace = names.trace
    if sum(trace.samples.count) - len(trace.samples.count) > MAX_SUMMED_SAMPLES:
        raise OetraceError(f"{trace.name} sums up more than {MAX_SUMMED_SAMPLES} samples, the limit for a bundle")
    frame_sites: dict[FrameKey, int] = {}
    sequences = (Sequence(names, number, frame_sites) for number in count(1))
    parts = [_describe_device(trace), perfetto_kernel.events(trace), perfetto_kernel.slices(names, next(sequences))]
    # A sequence has one kind of event.
    parts += [_samples(trace, event, next(sequences)) for event in _sampled_events(trace)]
    parts += [perfetto_heap.dumps(trace, next(sequences))] if trace.heaps else []
    content = b"".join(protos.Trace(packet=[packet]).SerializeToString() for packet in chain(*parts))
    return PerfettoOrigin(content, frame_sites, set())


def _sampled_events(trace: Trace) -> list[int]:
    """A tracepoint without callers has nothing that the kernel's events do not show."""
    rows = set(zip(trace.samples.event, trace.samples.stack, strict=True))
    is_logged = [bool(trace.log.time) and event.is_tracepoint for event in trace.events]
    return sorted({event for event, stack in rows if not is_logged[event] or len(trace.stacks[stack]) > 1})


def _describe_device(trace: Trace) -> Iterator[protos.TracePacket]:
    system = protos.TracePacket()
    system.system_info.utsname.sysname = "Linux"
    system.system_info.utsname.release = printable(trace.kernel_release)
    system.system_info.utsname.machine = printable(trace.machine)
    yield system
    starts = [*trace.samples.time, *trace.log.time[:1], *trace.slices.time, *(heap.start for heap in trace.heaps)]
    tree = protos.TracePacket(timestamp=min(starts, default=0))
    # Perfetto keeps one name for each, so the last one stands.
    sampled = [index for _, index in sorted(zip(trace.samples.time, trace.samples.thread, strict=True))]
    others = sorted({*trace.log.thread, *trace.transitions.thread, *trace.slices.thread})
    threads = [trace.threads[index] for index in [*sampled, *others]]
    threads += [perfetto_heap.owner(trace, heap) for heap in trace.heaps]
    for pid, process in {thread.pid: thread.process for thread in threads if 0 < thread.pid < 1 << 31}.items():
        tree.process_tree.processes.add(pid=pid, cmdline=[printable(process)])
    for thread in {thread.tid: thread for thread in threads if 0 < thread.pid < 1 << 31 and thread.tid > 0}.values():
        tree.process_tree.threads.add(tid=thread.tid, tgid=thread.pid, name=printable(thread.name))
    yield tree


def _samples(trace: Trace, event: int, sequence: Sequence) -> Iterator[protos.TracePacket]:
    first = sequence.first_packet()
    timebase = first.trace_packet_defaults.perf_sample_defaults.timebase
    timebase.name = printable(trace.events[event].name)
    if trace.events[event].is_tracepoint:
        timebase.tracepoint.name = timebase.name
    yield first
    samples = trace.samples
    counts: dict[int, int] = {}
    for row in sorted(range(len(samples.time)), key=samples.time.__getitem__):
        for _ in range(samples.count[row] if samples.event[row] == event else 0):
            packet, period = sequence.next_packet(samples.time[row]), samples.weight[row] // samples.count[row] or 1
            thread, sample = trace.threads[samples.thread[row]], packet.perf_sample
            sample.cpu, sample.pid, sample.tid = samples.cpu[row], max(0, thread.pid), max(0, thread.tid)
            sample.timebase_count = counts[sample.cpu] = min(counts.get(sample.cpu, 0) + period, _MAX_COUNT)
            sample.callstack_iid = sequence.callstack(samples.stack[row])
            yield packet
