"""Read a Perfetto trace packet by packet."""

import io
import zlib
from collections import Counter, defaultdict
from typing import BinaryIO

from google.protobuf.message import DecodeError

from oetrace.base import compression
from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.codecs.wire import WireError
from oetrace.messages.perfetto import FrameKey, protos, raw, text
from oetrace.model.code import Location
from oetrace.model.trace import PerfettoOrigin, Trace
from oetrace.readers import cut_stacks
from oetrace.readers.events.collector import Collector
from oetrace.readers.perfetto import framing
from oetrace.readers.perfetto.callstacks import Callstacks
from oetrace.readers.perfetto.clocks import BOOTTIME, Clocks
from oetrace.readers.perfetto.ftrace import KernelEvents
from oetrace.readers.perfetto.heap import HeapDumps
from oetrace.readers.perfetto.samples import Sampling
from oetrace.readers.perfetto.statistics import Points
from oetrace.readers.perfetto.track_events import TrackEvents
from oetrace.readers.source import Source

MAX_TRACE_BYTES = 8 << 30
MAX_PACKET_BYTES = 1 << 30
_STATE_CLEARED = 1
# These tell of the recording, and hold nothing that happened in it.
_ABOUT_THE_TRACE = (
    *("cpu_info", "ftrace_stats", "packages_list", "service_event", "synchronization_marker", "system_info"),
    *("trace_provenance", "trace_uuid", "trigger", "extension_descriptor", "android_system_property"),
)


def read_perfetto(file: BinaryIO, source: Source) -> None:
    trace = source.trace
    if file.seek(0, io.SEEK_END) > MAX_TRACE_BYTES:
        raise OetraceError(f"{trace.name} is larger than the limit of {MAX_TRACE_BYTES >> 30} GiB for a Perfetto trace")
    file.seek(0)
    content, reader, end = file.read(), _Reader(trace), 0
    try:
        with Progress(f"Reading {trace.name}", len(content)) as progress:
            for packet, position in framing.packets(content):
                reader.add(packet)
                progress.update(end := position)
        for packet, _ in framing.packets(source.symbols):
            reader.add(packet)
    except (WireError, DecodeError, zlib.error):
        trace.warnings.append(f"{trace.name} is cut short or damaged at byte {end}. This is what it holds up to there.")
    reader.finish(content[:end])


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        collector = Collector(trace)
        self._threads, self._clocks = collector.threads, Clocks()
        self._kernel_events = KernelEvents(trace, collector)
        self._sampling = Sampling(trace, self._threads, self._clocks)
        self._heaps = HeapDumps(trace, self._threads, self._clocks)
        self._track_events, self._points = TrackEvents(trace, self._threads, self._clocks), Points(trace)
        self._unread: Counter[str] = Counter()
        self._frame_sites: dict[FrameKey, int] = {}
        self._symbols: dict[FrameKey, tuple[Location, ...]] = {}
        # Each writer, or sequence, has a state of its own.
        self._callstacks: dict[int, Callstacks] = defaultdict(lambda: Callstacks(trace, self._frame_sites))
        self._default_clocks: dict[int, int] = {}
        self._unfinished_dumps: dict[int, list[protos.ProfilePacket]] = defaultdict(list)
        self._is_cut = False

    def add(self, data: bytes, *, is_inner: bool = False) -> None:
        packet = protos.TracePacket.FromString(data)
        sequence = packet.trusted_packet_sequence_id
        self._follow_state(packet, sequence)
        clock, time = packet.timestamp_clock_id or self._default_clocks.get(sequence) or BOOTTIME, 0
        if packet.HasField("timestamp"):
            clock, time = self._clocks.of_packet(sequence, clock, packet.timestamp)
        match kind := packet.WhichOneof("data"):
            case "perf_sample":
                self._sampling.add(packet, clock, self._callstacks[sequence])
            case "track_event":
                self._track_events.add(sequence, packet.track_event, clock, time)
            case "track_descriptor":
                self._track_events.describe(packet.track_descriptor)
            case "sys_stats":
                self._points.add_system(self._clocks.since_boot(clock, time), packet.sys_stats)
            case "process_stats":
                self._points.add_processes(self._clocks.since_boot(clock, time), packet.process_stats)
            case "ftrace_events":
                bundle, symbols = packet.ftrace_events, self._callstacks[sequence].kernel_symbols
                self._kernel_events.add(bundle, symbols, self._clocks.ftrace_offset(bundle))
            case "clock_snapshot":
                self._clocks.add(packet.clock_snapshot, sequence)
            case "trace_config":
                self._sampling.configure(packet.trace_config)
            case "profile_packet":
                self._heap(packet.profile_packet, sequence)
            case "trace_stats":
                self._is_cut |= any(buffer.chunks_discarded for buffer in packet.trace_stats.buffer_stats)
            case "process_tree":
                self._processes(packet.process_tree)
            case "system_info" if packet.system_info.HasField("utsname"):
                names = packet.system_info.utsname
                self._trace.machine, self._trace.kernel_release = text(names.machine), text(names.release)
            case "module_symbols":
                self._module_symbols(packet.module_symbols)
            case "compressed_packets" | "zstd_compressed_packets" if not is_inner:
                for inner, _ in framing.packets(self._inflate(getattr(packet, kind))):
                    self.add(inner, is_inner=True)
            case str() if kind not in _ABOUT_THE_TRACE:
                self._unread[kind] += 1

    def _follow_state(self, packet: protos.TracePacket, sequence: int) -> None:
        if packet.sequence_flags & _STATE_CLEARED or packet.incremental_state_cleared:
            self._callstacks.pop(sequence, None)
            self._track_events.forget(sequence)
        if packet.HasField("interned_data"):
            self._callstacks[sequence].intern(packet.interned_data)
            self._track_events.intern(sequence, packet.interned_data)
        if packet.HasField("trace_packet_defaults"):
            defaults = packet.trace_packet_defaults
            self._default_clocks[sequence] = defaults.timestamp_clock_id
            self._sampling.set_timebase(sequence, defaults.perf_sample_defaults.timebase)
            self._track_events.set_defaults(sequence, defaults.track_event_defaults)

    def _inflate(self, data: bytes) -> bytes:
        result = io.BytesIO()
        if compression.compression_of(data):
            with compression.decompressed(compression.window(io.BytesIO(data)), self._trace.name) as stream:
                compression.copy_at_most(stream, result, MAX_PACKET_BYTES, self._trace.name)
            return result.getvalue()
        return zlib.decompressobj().decompress(data, MAX_PACKET_BYTES)

    def _processes(self, tree: protos.ProcessTree) -> None:
        threads = self._threads
        for process in tree.processes:
            if process.cmdline:
                command = text(process.cmdline[0])
                threads.process_names[process.pid] = (
                    command.rpartition("/")[2] if command.startswith(("/", "./")) else command
                )
        for thread in tree.threads:
            threads.pids[thread.tid] = thread.tgid
            if thread.name:
                threads.names[thread.tid] = text(thread.name)

    def _heap(self, packet: protos.ProfilePacket, sequence: int) -> None:
        self._callstacks[sequence].intern(packet)
        self._unfinished_dumps[sequence].append(packet)
        if not packet.continued:
            self._heaps.add(self._unfinished_dumps.pop(sequence), self._callstacks[sequence])

    def _module_symbols(self, module: protos.ModuleSymbols) -> None:
        for entry in module.address_symbols:
            self._symbols[text(module.path), raw(module.build_id), entry.address] = tuple(
                Location(text(line.function_name), text(line.source_file_name) or None, line.line_number or None)
                for line in entry.lines
                if line.function_name
            )

    def finish(self, content: bytes) -> None:
        trace = self._trace
        self._sampling.finish()
        self._heaps.finish()
        self._track_events.finish(self._points)
        self._points.finish()
        self._kernel_events.finish()
        self._sampling.warn()
        cut_stacks.remove_error_frames(trace)
        trace.perfetto = PerfettoOrigin(content, self._frame_sites, set())
        for key, site in self._frame_sites.items():
            if locations := self._symbols.get(key):
                trace.sites[site] = trace.sites[site]._replace(given=locations)
                trace.perfetto.symbolized.add(site)
        self._warn()

    def _warn(self) -> None:
        trace = self._trace
        if lost := self._sampling.lost + self._heaps.lost:
            trace.warnings.append(f"{lost} samples were lost while recording: give Perfetto larger buffers")
        if self._clocks.unrelated and len(trace.events):
            trace.warnings.append(
                f"{trace.name} has no snapshot that relates its clocks, so samples may be matched to the wrong events"
            )
        if self._kernel_events.has_lost_events:
            trace.warnings.append("the kernel dropped events: raise buffer_size_kb in the ftrace config")
        if self._is_cut:
            trace.warnings.append(
                "Perfetto's buffer filled up, and what came later is lost: raise --buffer, or size_kb"
            )
        if self._unfinished_dumps:
            trace.warnings.append("the last heap dump is incomplete, and was left out")
        self._unread.update(
            {
                "legacy track_event": self._track_events.left_out,
                "ftrace event of a later Perfetto": self._kernel_events.of_unknown_kinds,
            }
        )
        if unread := ", ".join(f"{kind} ({count})" for kind, count in self._unread.most_common() if count):
            trace.warnings.append(f"oetrace does not read these parts of {trace.name}, though Perfetto does: {unread}")
