"""Read perf.data in two passes: first what was mapped when, then the samples.

perf writes each CPU's buffer in turn, so a sample may come before the record of the mapping that it is in.
"""

import struct
from operator import itemgetter
from typing import BinaryIO

from oetrace.base.console import Progress
from oetrace.codecs import perf_file
from oetrace.codecs.perf_file import PerfFile, Record
from oetrace.codecs.perf_mmap import CPU_MODE_MASK
from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory
from oetrace.readers.perf.call_chains import CallChains
from oetrace.readers.perf.groups import Groups
from oetrace.readers.perf.header import BuildIdTable, events_of
from oetrace.readers.perf.processes import Processes
from oetrace.readers.perf.samples import Layouts
from oetrace.readers.perf.tracepoints import Tracepoints

_REPLAYED = {perf_file.RECORD_MMAP, perf_file.RECORD_MMAP2, perf_file.RECORD_COMM, perf_file.RECORD_FORK}
_LOSSES = (perf_file.RECORD_LOST, perf_file.RECORD_LOST_SAMPLES)
_KEPT = {*_REPLAYED, *_LOSSES, perf_file.RECORD_BUILD_ID, perf_file.RECORD_CALLCHAIN_DEFERRED}
_MALFORMED = (struct.error, OverflowError)


def read_perf(file: BinaryIO, trace: Trace, unwinders: UnwinderFactory, read_on_device: dict[str, str]) -> None:
    """`read_on_device` holds the Build IDs that a recording has beside its perf.data."""
    perf = PerfFile(file, trace.name)
    with Progress(f"Reading {trace.name}", perf.size) as progress:
        kept: list[tuple[int, Record]] = []
        for number, (kind, misc, buffer, body, end) in enumerate(perf.records()):
            if kind in _KEPT:
                kept.append((number, (kind, misc, buffer[body:end], 0, end - body)))
            if not number & 0xFFF:
                progress.update(perf.position)
    trace.hostname = trace.hostname or perf.text_feature(perf_file.FEATURE_HOSTNAME)
    trace.machine = trace.machine or perf.text_feature(perf_file.FEATURE_ARCH)
    trace.kernel_release = trace.kernel_release or perf.text_feature(perf_file.FEATURE_OSRELEASE)

    reader = _Reader(perf, trace, unwinders, kept, read_on_device)
    reader.read_samples()
    if perf.damage:
        trace.warnings.append(f"{trace.name} is incomplete: {perf.damage}. This is what it holds up to there.")


class _Reader:
    def __init__(
        self,
        perf: PerfFile,
        trace: Trace,
        unwinders: UnwinderFactory,
        kept: list[tuple[int, Record]],
        read_on_device: dict[str, str],
    ) -> None:
        self._perf, self._trace = perf, trace
        self._layouts = Layouts(perf)
        self._malformed = 0
        self._deferred_chains: dict[int, tuple[int, ...]] = {}
        table = BuildIdTable(perf)
        self._processes = Processes(trace, perf.order, table, read_on_device)
        self._replay(kept, table)
        self._unwinder = unwinders(trace)

    def _replay(self, kept: list[tuple[int, Record]], table: BuildIdTable) -> None:
        timed = []
        lost = dict.fromkeys(_LOSSES, 0)
        for number, record in kept:
            kind, misc, buffer, _, end = record
            try:
                if kind == perf_file.RECORD_BUILD_ID:
                    table.add(misc, buffer)
                elif kind == perf_file.RECORD_CALLCHAIN_DEFERRED:
                    cookie, length = struct.unpack_from(self._perf.order + "QQ", buffer)
                    self._deferred_chains[cookie] = struct.unpack_from(f"{self._perf.order}{length}Q", buffer, 16)
                elif kind in lost:
                    position = 8 if kind == perf_file.RECORD_LOST else 0
                    lost[kind] += struct.unpack_from(self._perf.order + "Q", buffer, position)[0]
                else:
                    timed.append((self._layouts.time_of(buffer, end) if self._layouts.has_times else number, record))
            except _MALFORMED:
                self._malformed += 1
        self._processes.survey(record for _, record in timed)
        for time, record in sorted(timed, key=itemgetter(0)):
            try:
                self._processes.replay(time, record)
            except _MALFORMED:
                self._malformed += 1
        self._processes.finish()
        # Newer versions of perf sum up the same losses again in LOST_SAMPLES.
        if count := max(lost.values()):
            self._trace.warnings.append(
                f"the kernel dropped {count} records, since perf did not keep up: "
                "record with a larger buffer, at a lower frequency (-F), or with smaller stack dumps"
            )

    def read_samples(self) -> None:
        trace, layouts, perf = self._trace, self._layouts, self._perf
        events = [trace.events.add(event) for event in events_of(perf)]
        tracepoints, groups, has_stacks = Tracepoints(perf, trace), Groups(layouts), False
        is_ring_damaged = False
        chains = CallChains(trace, self._processes.kernel, self._unwinder, self._deferred_chains)
        with Progress(f"Unwinding {trace.name}", perf.size) as progress:
            for number, (kind, misc, buffer, body, end) in enumerate(perf.records()):
                if kind != perf_file.RECORD_SAMPLE:
                    continue
                try:
                    layout = layouts.of_sample(buffer, body)
                    sample = layout.parse(buffer, body, end)
                except _MALFORMED:
                    self._malformed += 1
                    continue
                time = sample.time if layouts.has_times else number
                thread, space = self._processes.thread(sample.pid, sample.tid, time)
                stack = trace.stacks.add(tuple(chains.sites(layout, sample, misc & CPU_MODE_MASK, space, time)))
                if sample.readings:
                    groups.add(layout, sample, thread, stack)
                else:
                    trace.samples.add(
                        sample.time, sample.cpu, thread, events[layout.index], stack, weight=sample.period
                    )
                has_stacks |= layout.has_stacks
                is_ring_damaged |= layout.has_damaged_its_ring(sample)
                if layout.index in tracepoints.events:
                    self._malformed += not tracepoints.add(layout, sample, stack, space)
                if not number & 0xFF:
                    progress.update(perf.position)
        groups.finish(trace.samples, events)
        tracepoints.finish(self._processes)
        trace.warnings += self._unwinder.warnings()
        if is_ring_damaged:
            trace.warnings.append(
                f"{trace.name} lacks what happened before a process ended, since this kernel then damages a ring that "
                "holds stack dumps: record with --unwind fp, with --engine perfetto, or without --ring"
            )
        if any(layout.has_callers_in_branches for layout in layouts.all):
            trace.warnings.append(
                f"the user stacks of {trace.name} lack callers, since oetrace does not read the processor's branch "
                "records (--call-graph lbr): record with --call-graph fp or dwarf"
            )
        if trace.samples.time and not has_stacks and not trace.log.time:
            trace.warnings.append(f"{trace.name} has no call stacks: use 'oetrace record cpu', or give perf -g")
        if self._malformed:
            trace.warnings.append(f"{self._malformed} damaged records of {trace.name} were left out")
