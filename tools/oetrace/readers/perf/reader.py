"""Read perf.data in two passes: first what was mapped when, then the samples.

perf writes each CPU's buffer in turn, so a sample may come before the record of the mapping that it is in.
"""

import struct
from functools import cache
from typing import BinaryIO

import numpy as np

from oetrace.base.console import Progress
from oetrace.codecs import perf_file
from oetrace.codecs.perf_file import Batch, PerfFile
from oetrace.model.address_space import AddressSpace
from oetrace.model.gaps import ALL_CPUS
from oetrace.model.grouping import distinct
from oetrace.model.rows import MAX_TIME, Samples
from oetrace.model.sorting import order_of_numbers
from oetrace.model.table import Growing
from oetrace.readers.bulk import Buffer
from oetrace.readers.perf.address_spaces import AddressSpaces, LoadedByPid
from oetrace.readers.perf.framing import BulkFramer
from oetrace.readers.perf.groups import Groups
from oetrace.readers.perf.header import BuildIdTable, events_of
from oetrace.readers.perf.kernel_code import kernel_space
from oetrace.readers.perf.processes import Processes
from oetrace.readers.perf.samples import Layouts, Records
from oetrace.readers.perf.side_records import SideRecords
from oetrace.readers.perf.stacks import Placed, Stacks
from oetrace.readers.perf.tracepoints import Tracepoints
from oetrace.readers.side import generated_code, markers, open_files, thread_views
from oetrace.readers.source import Source

_LOSSES = (perf_file.RECORD_LOST, perf_file.RECORD_LOST_SAMPLES)
_NOTES = {*_LOSSES, perf_file.RECORD_BUILD_ID, perf_file.RECORD_CALLCHAIN_DEFERRED}
_MALFORMED = (struct.error, OverflowError)


def read_perf(file: BinaryIO, source: Source) -> None:
    trace = source.trace
    perf = PerfFile(file, trace.name, BulkFramer)
    # Only the heaps that probes give need to know when their processes ended.
    records = SideRecords.read(perf, _NOTES | {perf_file.RECORD_EXIT} if trace.provenance.facts.probes else _NOTES)
    trace.device.hostname = trace.device.hostname or perf.text_feature(perf_file.FEATURE_HOSTNAME)
    trace.device.machine = trace.device.machine or perf.text_feature(perf_file.FEATURE_ARCH)
    trace.device.kernel_release = trace.device.kernel_release or perf.text_feature(perf_file.FEATURE_OSRELEASE)

    reader = _Reader(perf, source, records)
    del records  # A long trace needs the room.
    reader.read_samples()
    if perf.damage:
        trace.warnings.append(f"{trace.name} is incomplete: {perf.damage}. This is what it holds up to there.")


class _Reader:
    def __init__(self, perf: PerfFile, source: Source, records: SideRecords) -> None:
        trace = source.trace
        self._perf, self._trace, self._side_files = perf, trace, source.side_files
        self._layouts = Layouts(perf)
        self._lost = 0
        self._losses: list[tuple[int, int]] = []  # The CPU and the time of each record that tells of some.
        self._exits: dict[int, int] = {}  # By thread.
        self._deferred_chains: dict[int, bytes] = {}
        table = BuildIdTable(perf)
        changes, self._malformed = records.changes(self._layouts)
        self._processes = Processes(trace, changes)
        self._take_notes(records.of_kinds(*_NOTES, perf_file.RECORD_EXIT), table)
        self._spaces = AddressSpaces(trace, changes, table, source.side_files)
        trace.loaded = LoadedByPid(self._spaces)
        kernel = kernel_space(trace, changes, table)
        self._warn_of_records()
        self._unwinder = source.unwinders(trace)
        self._stacks = Stacks(trace, kernel, self._spaces, self._unwinder, self._deferred_chains)
        self._events = [trace.sampled_events.add(event) for event in events_of(perf)]
        for layout, event in zip(self._layouts.all, self._events, strict=True):
            layout.is_at_an_entry = bool(trace.provenance.facts.probes) and trace.sampled_events[
                event
            ].tracepoint.startswith("enter_")
        self._tracepoints, self._groups = Tracepoints(perf, trace), Groups(self._layouts)
        self._has_stacks = self._is_ring_damaged = False

    def _take_notes(self, records: SideRecords, table: BuildIdTable) -> None:
        lost, order = dict.fromkeys(_LOSSES, 0), self._perf.order
        times = self._layouts.times_of(records.buffer, records.rows.end)
        for time, (kind, misc, buffer, _, end) in zip(times.tolist(), records.each(), strict=True):
            try:
                if kind == perf_file.RECORD_BUILD_ID:
                    table.add(misc, buffer)
                elif kind == perf_file.RECORD_CALLCHAIN_DEFERRED:
                    cookie, length = struct.unpack_from(order + "QQ", buffer)
                    (self._deferred_chains[cookie],) = struct.unpack_from(f"{8 * length}s", buffer, 16)
                elif kind == perf_file.RECORD_EXIT:
                    tid, ended = struct.unpack_from(order + "8xi4xQ", buffer)
                    self._exits[tid] = min(ended, MAX_TIME)
                else:
                    lost[kind] += struct.unpack_from(order + "Q", buffer, 8 if kind == perf_file.RECORD_LOST else 0)[0]
                    if kind == perf_file.RECORD_LOST and self._layouts.has_times:
                        self._losses.append((self._layouts.cpu_of(buffer, end), time))
            except _MALFORMED:
                self._malformed += 1
        # Newer versions of perf sum up the same losses again in LOST_SAMPLES.
        self._lost = max(lost.values())
        self._has_lost_its_end = self._lost > lost[perf_file.RECORD_LOST]

    def _warn_of_records(self) -> None:
        if paths := sorted({mapping.path for mapping in self._trace.mappings if mapping.is_ambiguous}):
            self._trace.warnings.append(f"{', '.join(paths[:3])} held several files during the recording")
        if self._lost:
            self._trace.warnings.append(
                f"the kernel dropped {self._lost} records, since perf did not keep up: "
                "record with a larger buffer, at a lower frequency (-F), or with smaller stack dumps"
            )

    def read_samples(self) -> None:
        perf, samples, count = self._perf, Growing(Samples), 0
        with Progress(f"Reading the samples and stacks of {perf.name}", perf.size) as progress:
            for batch in perf.batches():
                samples.add(self._samples_in(batch, count))
                count += len(batch.starts)
                progress.update(perf.position)
        samples.add(self._groups.samples(self._events))
        self._trace.samples = samples.take()
        self._trace.provenance.has_times = bool(self._trace.samples.time.any())
        self._add_side_files()
        self._add_gaps()
        self._tracepoints.finish(self._processes)
        for heap in self._trace.heaps:
            end = heap.lives_until or self._exits.get(self._trace.threads[heap.thread].pid, MAX_TIME)
            heap.lives_until, heap.has_lost_events = max(heap.end, end), bool(self._lost)
        self._warn()

    def _add_gaps(self) -> None:
        collector, samples = self._tracepoints.collector, self._trace.samples
        collector.losses.is_perfs = True
        collector.losses.is_ring |= any(attribute.overwrites for attribute in self._perf.attributes)
        times_on = cache(lambda cpu: np.sort(samples.time if cpu == ALL_CPUS else samples.time[samples.cpu == cpu]))
        for cpu, time in self._losses:
            # The kernel tells of a loss together with the next sample, whose time may be a little earlier.
            before = int(np.searchsorted(times_on(cpu), min(time, MAX_TIME), side="right")) - 2
            collector.add_gap(cpu, int(times_on(cpu)[before]) if before >= 0 else 0, time)
        for cpu in distinct(samples.cpu) if self._has_lost_its_end else ():
            collector.add_gap_before(cpu, MAX_TIME)

    def _add_side_files(self) -> None:
        trace, files = self._trace, self._side_files
        markers.add_beside_samples(trace, self._tracepoints.collector, files)
        thread_views.add(trace, self._thread_at_the_end, self._unwinder, files)
        open_files.add(trace, files)
        generated_code.name_sites(trace, files)
        trace.device.disk_names |= open_files.disk_names(files)

    def _thread_at_the_end(self, pid: int, tid: int) -> tuple[int, AddressSpace]:
        pids, tids, times = np.array([[pid], [tid], [MAX_TIME]])
        return self._processes.threads_at(pids, tids, times).item(), self._spaces[self._spaces.at(pids, times).item()]

    def _samples_in(self, batch: Batch, first_number: int) -> Samples:
        """In the file's order."""
        buffer = Buffer(batch.buffer, self._perf.order)
        records = Records.in_batch(buffer, batch.starts)
        records = records[records.kind == perf_file.RECORD_SAMPLE]
        parts, numbers = [], []
        for layout, its_records in self._layouts.split(buffer, records) if len(records) else ():
            samples = layout.decode(buffer, its_records)
            self._malformed += len(its_records) - len(samples)
            if not len(samples):
                continue
            times = samples.time if self._layouts.has_times else samples.record + np.int64(first_number)
            spaces = self._spaces.at(samples.pid, times)
            placed = Placed(
                self._processes.threads_at(samples.pid, samples.tid, times),
                self._stacks.of(layout, buffer, samples, spaces, times),
                self._spaces.bits[spaces] == 32,
            )
            self._tracepoints.add(layout, buffer, samples, placed)
            self._has_stacks |= layout.has_stacks
            # For registers without a stack, the kernel writes a word too many, which erases the record before it. Some
            # kernels take such a sample of each process that has given up its memory in order to end.
            if layout.dumps_into_a_ring and ((samples.user_end > samples.user) & ~samples.has_dump).any():
                self._is_ring_damaged = True
            if layout.has_readings:
                self._groups.add(layout, batch.buffer, samples, placed.thread, placed.stack)
                continue
            numbers.append(samples.record)
            parts.append(
                Samples.of(
                    time=samples.time,
                    cpu=samples.cpu,
                    thread=placed.thread,
                    event=self._events[layout.index],
                    stack=placed.stack,
                    weight=samples.period[0] if (samples.period == samples.period[0]).all() else samples.period,
                )
            )
        self._tracepoints.end_batch()
        if len(parts) < 2:
            return Samples.joined(parts)
        return Samples.joined(parts)[order_of_numbers(np.concatenate(numbers))]

    def _warn(self) -> None:
        trace, layouts = self._trace, self._layouts
        trace.warnings += self._unwinder.warnings()
        if self._is_ring_damaged:
            trace.warnings.append(
                f"{trace.name} lacks what happened before a process ended, since this kernel then damages a ring that "
                "holds stack dumps: record with --unwind fp, with --engine perfetto, or without --ring"
            )
        if any(layout.has_callers_in_branches for layout in layouts.all):
            trace.warnings.append(
                f"the user stacks of {trace.name} lack callers, since oetrace does not read the CPU's branch "
                "records (--call-graph lbr): record with --call-graph fp or dwarf"
            )
        if len(trace.samples) and not self._has_stacks and not len(trace.events):
            trace.warnings.append(f"{trace.name} has no call stacks: use 'oetrace record cpu', or give perf -g")
        if damaged := self._malformed + self._tracepoints.damaged:
            trace.warnings.append(f"{damaged} damaged records of {trace.name} were left out")
