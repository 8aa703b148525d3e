"""Unwrap a file or a folder, tell its format from its content, and hand it to its reader."""

import io
import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from oetrace.base import compression, console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.base.wording import counted
from oetrace.binaries import elf
from oetrace.codecs import device_folder, ending, incident_file, kernel_counters, recording
from oetrace.events.threads import thread_name_of
from oetrace.model.code import Kernel
from oetrace.model.kernel_counters import KernelCounters
from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory
from oetrace.readers import console_text, containers, journal, other_texts, pprof_files
from oetrace.readers.formats import CRASH_LOGS, FOLDER_READERS, READERS, Reader, read_crash_log, read_incident
from oetrace.readers.lines import MAX_LINE_LENGTH, refuse_wide_text
from oetrace.readers.recorder_threads import mark_recorder
from oetrace.readers.side import services
from oetrace.readers.source import Source

MAX_NESTING = 4
MAX_TEXT_BEFORE_A_TRACE, MAX_LOG_SEARCHED = 4 << 20, 64 << 20
_HEAD_BYTES = 1 << 17
_BUNDLE_TRACE, _BUNDLE_SYMBOLS = "trace.perfetto", "symbols.pb"


def read_trace(path: Path, unwinders: UnwinderFactory, wants_crashes: bool = False) -> Trace:
    source = Source(Trace(str(path)), path.name, unwinders, wants_crashes)
    if path.is_dir():
        _read_folder(path, source, 0)
    else:
        with (
            path.open("rb") as file,
            nullcontext(file) if file.seekable() else containers.spooled(file, str(path)) as copy,
        ):
            _read_file(copy, source, 0)
    mark_recorder(source.trace)
    return source.trace


def read_heap_dumps(paths: list[Path], unwinders: UnwinderFactory) -> Trace:
    """As if they were alone in a directory."""
    source = Source(Trace(f"{paths[0]} and {counted(len(paths) - 1, 'other dump')}"), "", unwinders, False)
    pprof_files.read_folder(pprof_files.profiles_among(paths), source)
    return source.trace


def refuse_as_output(path: Path) -> None:
    if path.suffix in (".oetrace", incident_file.SUFFIX) or (path.is_file() and _is_recording(path)):
        raise OetraceError(f"{path} is the name of a recording, and a report must not take its place")


def _is_recording(path: Path) -> bool:
    """One of our own, by a host or by a script."""
    with path.open("rb") as file:
        if recording.FACTS in (containers.zip_names(file) or ()):
            return True
        file.seek(0)
        with suppress(OetraceError), compression.decompressed(file, str(path)) as content:
            return content.read(len(recording.SCRIPT_FACTS) + 1) == recording.SCRIPT_FACTS.encode() + b"\0"
    return False


def _read_file(file: BinaryIO, source: Source, depth: int) -> None:
    name = source.trace.name
    if depth > MAX_NESTING:
        raise OetraceError(f"{name} is packed more than {MAX_NESTING} levels deep, which is the limit")
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise OetraceError(f"{name} is empty")
    refuse_wide_text(head, name)
    if compression.compression_of(head):
        with containers.decompressed_copy(file, name) as inner:
            _read_file(inner, source, depth + 1)
    elif incident_file.looks_like_incident(head):
        read_incident(file, source)
    elif containers.is_archive(head):
        _read_archive(file, head, source, depth)
    elif reader := _binary_reader(head):
        _read_with(reader, file, source)
    elif journal.is_journal(head):
        with containers.scratch_file() as text:
            journal.write_text(file, text, source.trace)
            _read_text(text, source, depth)
    elif head.startswith(elf.MAGIC):
        raise OetraceError(f"{name} is a program or a library, and not a core: 'oetrace store add' takes it")
    else:
        _read_text(file, source, depth)


def _read_with(reader: Reader, file: BinaryIO, source: Source) -> None:
    console.detail(f"{source.trace.name} is read as {reader.name}")
    file.seek(0)
    reader.read(file, source)


def _binary_reader(head: bytes) -> Reader | None:
    return next((reader for reader in READERS if not reader.is_text and reader.recognizes(head)), None)


def _read_text(file: BinaryIO, source: Source, depth: int) -> None:
    trace, head = source.trace, next(_blocks(file, 1), b"")
    is_in_a_recording, other_format = bool(trace.provenance.facts.engine), other_texts.name_of_other_format(head)
    has_a_trace = not source.wants_crashes and _read_trace_in(file, source, depth, may_be_a_profile=not other_format)
    if has_a_trace and is_in_a_recording:
        return
    read_crash_log(file, trace, has_a_trace)
    if has_a_trace:
        return
    trace.provenance.has_times, limits = False, [] if source.wants_crashes else _limits_hit(file)
    if trace.crashes or trace.heaps:
        trace.warnings += [f"in {trace.name}, {limit}" for limit in limits]
        return
    remarks = "".join(f"; {remark}" for remark in [*limits, *trace.warnings])
    if other_format:
        raise OetraceError(f"{trace.name} is {other_format}, and oetrace does not read that")
    if source.wants_crashes:
        raise CheckFailedError(f"{trace.name} is neither a core nor a log with a stack in it{remarks}")
    if other_texts.is_a_log(head):
        raise CheckFailedError(f"{trace.name} is a log without a crash, a stack or a trace in it{remarks}")
    known = ", ".join([*(reader.name for reader in READERS), CRASH_LOGS])
    raise OetraceError(
        f"{trace.name} is not in a format that oetrace reads: "
        f"its own recordings, incidents and bundles, {known} and CTF{remarks}"
    )


def _read_trace_in(file: BinaryIO, source: Source, depth: int, *, may_be_a_profile: bool) -> bool:
    """Whether the text has one."""
    if any(map(console_text.has_recording, _blocks(file, MAX_LOG_SEARCHED))):
        file.seek(0)
        _read_file(io.BytesIO(console_text.recording_in(file, source.trace)), source, depth)
        return True
    reader = _best_fit(file) if may_be_a_profile else None
    if reader:
        _read_with(reader, file, source)
    return reader is not None


def _limits_hit(file: BinaryIO) -> list[str]:
    size, limits = file.seek(0, os.SEEK_END), {"trace": MAX_TEXT_BEFORE_A_TRACE, "printed recording": MAX_LOG_SEARCHED}
    return [
        f"the start of a {what} was looked for only up to the limit of {limit >> 20} MiB"
        for what, limit in limits.items()
        if size > limit
    ]


def _best_fit(file: BinaryIO) -> Reader | None:
    # A console's log has a whole boot before the trace that an oops dumps.
    for text in _blocks(file, MAX_TEXT_BEFORE_A_TRACE):
        fits = {reader: reader.recognizes(text) for reader in READERS if reader.is_text}
        if any(fits.values()):
            return max(fits, key=fits.__getitem__)
    return None


def _blocks(file: BinaryIO, limit: int) -> Iterator[bytes]:
    file.seek(0)
    while file.tell() < limit and (text := file.read(_HEAD_BYTES)):
        yield text + file.readline(MAX_LINE_LENGTH)


def _read_archive(file: BinaryIO, head: bytes, source: Source, depth: int) -> None:
    if head.startswith(containers.ZIP_MAGIC):
        names = containers.zip_names(file)
        # A zip file that was cut off is most likely a recording, whose reader can say so.
        if not names or recording.FACTS in names:
            _read_recording(file, source, depth)
            return
    with containers.unpacked(containers.members(file), source.trace.name) as folder:
        files = files_in(folder, source.trace.name)
        if [path.name for path in files] == ["core"]:  # minicoredumper packs its core so, since that is sparse.
            with files[0].open("rb") as core:
                _read_file(core, source, depth + 1)
        else:
            _read_folder(folder, source, depth)


def _read_recording(file: BinaryIO, source: Source, depth: int) -> None:
    trace = source.trace
    with recording.read(file, trace.name) as opened:
        facts = opened.facts
        _adopt(source, facts, opened.side_files(), opened.text(recording.KALLSYMS))
        if not opened.outputs:
            raise OetraceError(f"{trace.name} is damaged: the output of {facts.engine} is missing")
        if "/" in opened.outputs[0]:
            with containers.unpacked(((name, opened.open(name)) for name in opened.outputs), trace.name) as folder:
                _read_folder(folder, source, depth)
            return
        with opened.open(opened.outputs[0]) as member, containers.spooled(member, trace.name) as output:
            _read_file(output, source, depth + 1)


def _adopt(source: Source, facts: recording.Facts, side_files: dict[str, bytes], kallsyms: bytes) -> None:
    trace = source.trace
    trace.provenance.facts, source.side_files = facts, side_files
    console.detail(f"{trace.name} is a recording of {facts.recipe} with {facts.engine}")
    trace.device.hostname, trace.device.machine, trace.device.kernel_release = (
        facts.hostname,
        facts.machine,
        facts.kernel_release,
    )
    trace.provenance.focus = kernel_counters.with_descendants(set(facts.focus), side_files) - set(facts.recorder_pids)
    ends = (
        side_files.get(name, b"")
        for name in (kernel_counters.AT_START, kernel_counters.AT_END, kernel_counters.HALFWAY)
    )
    trace.device.counters = KernelCounters(*ends)
    trace.device.parents = trace.device.counters.parents()
    trace.device.disk_names = trace.device.counters.disk_names()
    services.add(trace.device, side_files)
    trace.warnings += [*facts.warnings, *ending.warnings(facts)]
    if facts.traced_command and facts.focus:
        trace.provenance.launched = facts.focus[-1], thread_name_of(facts.traced_command[0])
    trace.device.kernel = Kernel(
        facts.kernel_build_id,
        kallsyms=kallsyms,
        module_build_ids=facts.module_build_ids,
        module_sections=facts.module_sections,
    )


def _read_folder(folder: Path, source: Source, depth: int) -> None:
    name = source.trace.name
    files = files_in(folder, name)
    if facts := next((path for path in files if path.name == recording.SCRIPT_FACTS), None):
        left = device_folder.read(facts.parent, [path for path in files if path.parent != facts.parent], name)
        if left.output not in files:
            raise OetraceError(f"{name} is damaged: the output of {left.facts.engine} is missing")
        _adopt(source, left.facts, left.side_files, left.kallsyms)
        with left.output.open("rb") as file:
            _read_file(file, source, depth + 1)
        return
    bundled = [path for path in files if path.name == _BUNDLE_TRACE]
    if len(bundled) == 1:
        with suppress(FileNotFoundError), bundled[0].with_name(_BUNDLE_SYMBOLS).open("rb") as symbols:
            source.symbols = containers.whole_content(symbols, name)
        with bundled[0].open("rb") as file:
            _read_file(file, source, depth + 1)
        return
    for reader in FOLDER_READERS:
        if its_files := reader.picks(files):
            console.detail(f"{name} is read as {reader.name}")
            reader.read(its_files, source)
            return
    raise OetraceError(
        f"{name} is a directory or an archive, but not a recording, a Perfetto bundle, a CTF trace "
        f"or pprof profiles: it has no {recording.FACTS}, {_BUNDLE_TRACE}, metadata or *.pb"
    )


def files_in(folder: Path, name: str) -> list[Path]:
    files = list(islice(_files_under(folder), containers.MAX_MEMBERS + 1))
    if len(files) > containers.MAX_MEMBERS:
        raise OetraceError(f"{name} has more files than the limit of {containers.MAX_MEMBERS}")
    return files


def make_up_a_trace(files: list[Path]) -> bool:
    is_ours = any(path.name in (recording.SCRIPT_FACTS, _BUNDLE_TRACE) for path in files)
    return is_ours or any(reader.picks(files) for reader in FOLDER_READERS)


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children.sort()
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file() and name[0] != ".")
