"""An incident of the black box: its facts, its ring, and the crash in its core or its log."""

import io
import re
from typing import BinaryIO

from oetrace.base.errors import OetraceError
from oetrace.codecs import incident_file, kernel_counters
from oetrace.codecs.device_folder import kernel_notes_in
from oetrace.codecs.incident_file import OOM, OOPS, RESET, IncidentFacts
from oetrace.codecs.recording import Facts
from oetrace.events.threads import thread_name_of
from oetrace.model.code import Kernel
from oetrace.model.crashes import CRITICAL
from oetrace.model.gaps import Silence
from oetrace.model.incidents import Incident, Repeat
from oetrace.model.kernel_counters import KernelCounters
from oetrace.model.rows import MAX_TIME
from oetrace.model.trace import Trace
from oetrace.readers import containers
from oetrace.readers.bulk import Buffer
from oetrace.readers.core import read_core
from oetrace.readers.formats import read_crash_log
from oetrace.readers.source import Source
from oetrace.readers.trace_dat.header import CpuData, Header
from oetrace.readers.trace_dat.reader import PageReader
from oetrace.readers.tracepoint_formats import declared_in, descriptions_in

_OWN_NAME = thread_name_of("oetrace-blackbox")
_PAGE_SIZES = (4096, 8192, 16384, 65536)
_REPEAT = re.compile(r"(?m)^(\w+)\t(\w+)\t(.*)\t([0-9]{1,10})$")
_NOTE = re.compile(r"(?m)^(/\S+)\t((?:[0-9a-f]{2})*)$")


def read_incident(file: BinaryIO, source: Source) -> None:
    """Who wants only crashes gets no ring, but for that of a reset, which has the kernel's last words."""
    trace = source.trace
    members = incident_file.members_of(file, trace.name)
    facts = incident_file.facts_in(members, trace.name)
    _describe_device(trace, facts, members)
    if facts.kind == RESET or not source.wants_crashes:
        _read_ring(trace, facts, members)
    log = _last_messages(trace, members) if facts.kind == RESET else members.get("log", b"")
    if "core" in members:
        with containers.spooled(io.BytesIO(members["core"]), trace.name) as core:
            read_core(core, source)
    elif facts.kind in (RESET, OOM, OOPS):
        read_crash_log(io.BytesIO(log), trace, True)
        _keep_own_crash(trace, facts)
    trace.provenance.has_times = trace.has_events
    lines = _REPEAT.findall(members.get("repeats", b"").decode(errors="replace"))
    repeats = [Repeat(key, kind, subject, int(times)) for key, kind, subject, times in lines]
    trace.incident = Incident(facts, members.get("history", b""), repeats, log.decode(errors="replace"))


def _describe_device(trace: Trace, facts: IncidentFacts, members: dict[str, bytes]) -> None:
    device, own = trace.device, [pid for pid in (facts.daemon, facts.handler) if pid]
    trace.provenance.facts = Facts("incident", "blackbox", [], ring=True, recorder_pids=own)
    device.hostname, device.machine, device.kernel_release = facts.hostname, facts.machine, facts.kernel_release
    device.counters = KernelCounters(
        members.get(kernel_counters.AT_START, b""), members.get(kernel_counters.AT_END, b"")
    )
    lines = _NOTE.findall(members.get("kernel-notes", b"").decode(errors="replace"))
    notes = kernel_notes_in({path: bytes.fromhex(content) for path, content in lines})
    start = int(facts.kernel_start, 16) if re.fullmatch(r"[0-9a-f]{1,16}", facts.kernel_start) else 0
    device.kernel = Kernel(
        notes.build_id, "_stext", start, module_build_ids=notes.module_build_ids, module_sections=notes.module_sections
    )


def _read_ring(trace: Trace, facts: IncidentFacts, members: dict[str, bytes]) -> None:
    counters = trace.device.counters
    trace.device.parents, trace.device.disk_names = counters.parents(), counters.disk_names()
    rings = {int(name[5:]): pages for name, pages in members.items() if re.fullmatch(r"ring/[0-9]{1,4}", name)}
    if not rings:
        return
    if facts.page_size not in _PAGE_SIZES or not {"page-format", "event-formats"} <= members.keys():
        raise OetraceError(f"{trace.name} is damaged: it does not say how its ring is laid out")
    header = Header(page_size=facts.page_size, printk_formats=members.get("printk-formats", b""))
    header.time_offset = facts.ring_offset
    header.page_fields = {declared.name: declared for declared in declared_in(members["page-format"])}
    header.descriptions = descriptions_in(members["event-formats"], header.kernel_long_size)
    reader = PageReader(trace, header)
    for pid in counters.end.pids:
        tids = (
            int(line) for line in counters.end.files.get(f"/proc/{pid}/task", ()) if re.fullmatch(r"[0-9]{1,9}", line)
        )
        reader.collector.threads.pids.update(dict.fromkeys([pid, *tids], pid))
        reader.collector.threads.names[pid] = counters.name_of(pid)
    for cpu, pages in sorted(rings.items()):
        data = CpuData(cpu, 0, len(pages), facts.page_size)
        reader.take(Buffer(pages, header.order), data)
        reader.end_buffer(data, is_cut=False)
    if facts.kind == RESET and len(rings) < facts.cpus:  # A thread that seems to wait may have run on the lost CPU.
        reader.collector.add_gap(min(set(range(len(rings) + 1)) - rings.keys()), 0, MAX_TIME, Silence.UNRECORDED)
        trace.warnings.append(f"in {trace.name}, the ring of only {len(rings)} of {facts.cpus} CPUs survived the reset")
    reader.finish(tells_of_losses=False)
    own = {thread.pid for thread in trace.threads if thread.name == _OWN_NAME}
    trace.provenance.facts.recorder_pids = sorted(own.union(trace.provenance.facts.recorder_pids))


def _last_messages(trace: Trace, members: dict[str, bytes]) -> bytes:
    """A panic's own record is the fullest. The ring has the messages of its last seconds."""
    records = {name: text for name, text in members.items() if name.startswith("pstore/")}
    panics = [text for text in records.values() if text.startswith(b"Panic#")]
    if panics:  # Where a backend splits a record, Part1 is its end.
        return b"".join(sorted(panics, key=_part_of, reverse=True))
    printed = trace.matching("console").texts("msg")
    consoles = [text for name, text in records.items() if name.startswith("pstore/console")]
    return "".join(f"{line}\n" for line in printed).encode(errors="replace") or b"".join(consoles)


def _part_of(record: bytes) -> int:
    number = re.match(rb"Panic#\d+ Part(\d{1,4})", record)
    return int(number[1]) if number else 0


def _keep_own_crash(trace: Trace, facts: IncidentFacts) -> None:
    """The log also has the reports of earlier incidents."""
    if facts.kind == OOM:
        trace.crashes = [crash for crash in trace.crashes if (crash.facts or {}).get("victim_pid") == facts.pid][-1:]
    elif facts.kind == OOPS:
        trace.crashes = [crash for crash in trace.crashes if crash.severity == CRITICAL][-1:]
