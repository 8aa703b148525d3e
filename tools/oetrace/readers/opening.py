"""Unwrap a file or a folder, tell its format from its content, and hand it to its reader."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from oetrace.base import compression, console
from oetrace.base.errors import OetraceError
from oetrace.codecs import recording
from oetrace.model.code import Kernel
from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory
from oetrace.readers import containers
from oetrace.readers.events.threads import thread_name_of
from oetrace.readers.formats import FOLDER_READERS, READERS, Reader
from oetrace.readers.source import Source

MAX_NESTING = 4
MAX_TEXT_BEFORE_A_TRACE = 4 << 20
_HEAD_BYTES = 1 << 17
_BUNDLE_TRACE, _BUNDLE_SYMBOLS = "trace.perfetto", "symbols.pb"


def read_trace(path: Path, unwinders: UnwinderFactory) -> Trace:
    source = Source(Trace(str(path)), path.name, unwinders)
    if path.is_dir():
        _read_folder(path, source, 0)
        return source.trace
    with path.open("rb") as file:
        if file.seekable():
            _read_file(file, source, 0)
        else:
            with containers.spooled(file, str(path)) as copy:
                _read_file(copy, source, 0)
    return source.trace


def _read_file(file: BinaryIO, source: Source, depth: int) -> None:
    name = source.trace.name
    if depth > MAX_NESTING:
        raise OetraceError(f"{name} is packed more than {MAX_NESTING} levels deep, which is the limit")
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise OetraceError(f"{name} is empty")
    if compression.compression_of(head):
        with (
            compression.decompressed(compression.window(file), name) as stream,
            containers.spooled(stream, name) as inner,
        ):
            _read_file(inner, source, depth + 1)
    elif containers.is_archive(head):
        _read_archive(file, head, source, depth)
    else:
        reader = _reader_for(file, head, name)
        console.detail(f"{name} is read as {reader.name}")
        file.seek(0)
        reader.read(file, source)


def _reader_for(file: BinaryIO, head: bytes, name: str) -> Reader:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise OetraceError(f"{name} is UTF-16 text, as PowerShell's > writes it: save it as UTF-8")
    for reader in READERS:
        if not reader.is_text and reader.recognizes(head):
            return reader
    # A console's log has a whole boot before the trace that an oops dumps.
    file.seek(0)
    while file.tell() < MAX_TEXT_BEFORE_A_TRACE and (text := file.read(_HEAD_BYTES)):
        fits = {reader: reader.recognizes(text) for reader in READERS if reader.is_text}
        if any(fits.values()):
            return max(fits, key=fits.__getitem__)
    known = ", ".join(reader.name for reader in READERS)
    raise OetraceError(f"{name} is not in a format that oetrace reads: its own recordings and bundles, {known} and CTF")


def _read_archive(file: BinaryIO, head: bytes, source: Source, depth: int) -> None:
    if head.startswith(containers.ZIP_MAGIC):
        names = containers.zip_names(file)
        # A zip file that was cut off is most likely a recording, whose reader can say so.
        if not names or recording.FACTS in names:
            _read_recording(file, source, depth)
            return
    with containers.unpacked(containers.members(file), source.trace.name) as folder:
        _read_folder(folder, source, depth)


def _read_recording(file: BinaryIO, source: Source, depth: int) -> None:
    trace = source.trace
    with recording.read(file, trace.name) as opened:
        facts = trace.facts = opened.facts
        source.side_files = opened.side_files()
        console.detail(f"{trace.name} is a recording of {facts.recipe} with {facts.engine}")
        trace.hostname, trace.machine, trace.kernel_release = facts.hostname, facts.machine, facts.kernel_release
        trace.focus, trace.warnings = set(facts.focus), [*trace.warnings, *facts.warnings]
        if facts.traced_command and facts.focus:
            trace.launched = facts.focus[-1], thread_name_of(facts.traced_command[0])
        trace.kernel = Kernel(
            facts.kernel_build_id,
            kallsyms=opened.text(recording.KALLSYMS),
            module_build_ids=facts.module_build_ids,
            module_sections=facts.module_sections,
        )
        if not opened.outputs:
            raise OetraceError(f"{trace.name} is damaged: the output of {facts.engine} is missing")
        if "/" in opened.outputs[0]:
            with containers.unpacked(((name, opened.open(name)) for name in opened.outputs), trace.name) as folder:
                _read_folder(folder, source, depth)
            return
        with opened.open(opened.outputs[0]) as member, containers.spooled(member, trace.name) as output:
            _read_file(output, source, depth + 1)


def _read_folder(folder: Path, source: Source, depth: int) -> None:
    name = source.trace.name
    files = list(islice(_files_under(folder), containers.MAX_MEMBERS + 1))
    if len(files) > containers.MAX_MEMBERS:
        raise OetraceError(f"{name} has more files than the limit of {containers.MAX_MEMBERS}")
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
        f"{name} is a folder or an archive, but not a recording, a Perfetto bundle, a CTF trace "
        f"or pprof profiles: it has no {recording.FACTS}, {_BUNDLE_TRACE}, metadata or *.pb"
    )


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children.sort()
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file() and name[0] != ".")
