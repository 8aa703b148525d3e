"""Convert a trace's samples to Perfetto's packets."""

from collections.abc import Iterator
from functools import cache
from itertools import count

from oetrace.console import printable
from oetrace.formats.perfetto.callstacks import FrameKey
from oetrace.formats.perfetto.messages import protos
from oetrace.model import PerfettoOrigin, Trace
from oetrace.symbolize.frames import Symbolizer

_STATE_CLEARED, _NEEDS_STATE = 1, 2
_ADDRESS_MASK = (1 << 64) - 1


def convert(names: Symbolizer) -> PerfettoOrigin:
    trace = names.trace
    frame_sites: dict[FrameKey, int] = {}
    packets = _describe_device(trace)
    # A sequence has one kind of event.
    for event in sorted(set(trace.samples.event)):
        packets += _Sequence(names, event, frame_sites).packets()
    return PerfettoOrigin(b"".join(packets), frame_sites, set())


def _packed(packet: protos.TracePacket) -> bytes:
    return protos.Trace(packet=[packet]).SerializeToString()


def _describe_device(trace: Trace) -> list[bytes]:
    system, tree = protos.TracePacket(), protos.TracePacket(timestamp=min(trace.samples.time, default=0))
    system.system_info.utsname.sysname = "Linux"
    system.system_info.utsname.release = printable(trace.kernel_release)
    system.system_info.utsname.machine = printable(trace.machine)
    # Perfetto keeps one name for each, so the last one stands.
    threads = [trace.threads[index] for _, index in sorted(zip(trace.samples.time, trace.samples.thread, strict=True))]
    for pid, process in {thread.pid: thread.process for thread in threads if thread.pid > 0}.items():
        tree.process_tree.processes.add(pid=pid, cmdline=[printable(process)])
    for thread in {thread.tid: thread for thread in threads if min(thread.pid, thread.tid) > 0}.values():
        tree.process_tree.threads.add(tid=thread.tid, tgid=thread.pid, name=printable(thread.name))
    return [_packed(system), _packed(tree)]


class _Sequence:
    """Interns each mapping, frame and call stack in the packet that first uses it."""

    def __init__(self, names: Symbolizer, event: int, frame_sites: dict[FrameKey, int]) -> None:
        self._names, self._event, self._frame_sites = names, event, frame_sites
        self._packet = protos.TracePacket()
        self._new_id = count(1).__next__
        self._string = cache(self._intern_string)
        self._mapping = cache(self._intern_mapping)
        self._frames = cache(self._intern_frames)
        self._callstack = cache(self._intern_callstack)

    def packets(self) -> Iterator[bytes]:
        trace, sequence = self._names.trace, self._event + 1
        first = protos.TracePacket(trusted_packet_sequence_id=sequence, sequence_flags=_STATE_CLEARED)
        timebase = first.trace_packet_defaults.perf_sample_defaults.timebase
        timebase.name = printable(trace.events[self._event].name)
        yield _packed(first)
        samples = trace.samples
        counts: dict[int, int] = {}
        for row in sorted(range(len(samples.time)), key=samples.time.__getitem__):
            if samples.event[row] != self._event:
                continue
            self._packet = packet = protos.TracePacket(
                timestamp=samples.time[row], trusted_packet_sequence_id=sequence, sequence_flags=_NEEDS_STATE
            )
            thread, sample = trace.threads[samples.thread[row]], packet.perf_sample
            sample.cpu, sample.pid, sample.tid = samples.cpu[row], max(0, thread.pid), max(0, thread.tid)
            sample.timebase_count = counts[sample.cpu] = counts.get(sample.cpu, 0) + 1
            sample.callstack_iid = self._callstack(samples.stack[row])
            yield _packed(packet)

    def _intern_string(self, table: str, value: bytes) -> int:
        return int(getattr(self._packet.interned_data, table).add(iid=self._new_id(), str=value).iid)

    def _intern_mapping(self, path: str, build_id: bytes) -> int:
        parts = [self._string("mapping_paths", part.encode()) for part in path.split("/")[1:]]
        mapping = protos.Mapping(
            iid=self._new_id(), path_string_ids=parts, build_id=self._string("build_ids", build_id)
        )
        self._packet.interned_data.mappings.append(mapping)
        return mapping.iid

    def _intern_frames(self, site: int) -> list[int]:
        """Root first. Names from a store go into the bundle's symbols, which have room for lines."""
        frames, _, binary = self._names.site(site)
        outer = frames[-1]
        mapping = self._names.trace.mappings[self._names.trace.sites[site].mapping]
        path = "/" + "/".join(filter(None, printable(outer.module if outer.is_kernel else mapping.path).split("/")))
        build_id, address = bytes.fromhex(outer.build_id or ""), outer.offset & _ADDRESS_MASK
        if binary:
            self._frame_sites[path, build_id, address] = site
        iids = []
        for frame in [outer] if binary else reversed(frames):
            name = self._string("function_names", printable(frame.label).encode())
            iids.append(self._new_id())
            entry = protos.Frame(
                iid=iids[-1], function_name_id=name, mapping_id=self._mapping(path, build_id), rel_pc=address
            )
            self._packet.interned_data.frames.append(entry)
        return iids

    def _intern_callstack(self, stack: int) -> int:
        frames = [iid for site in reversed(self._names.trace.stacks[stack]) for iid in self._frames(site)]
        return int(self._packet.interned_data.callstacks.add(iid=self._new_id(), frame_ids=frames).iid)
