"""Tell a file's format from its content, unwrap it, and hand it to its reader."""

import io
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oetrace import compression, recording
from oetrace.errors import OetraceError
from oetrace.formats import perf_script
from oetrace.formats.perf.reader import read_perf
from oetrace.formats.perfetto.framing import looks_like_perfetto
from oetrace.formats.unwinding import UnwinderFactory
from oetrace.model import Kernel, Trace
from oetrace.perfdata.container import MAGICS

MAX_UNPACKED_BYTES = 64 << 30
MAX_NESTING = 4
_HEAD_BYTES = 1 << 17
_BUNDLE_TRACE, _BUNDLE_SYMBOLS = "trace.perfetto", "symbols.pb"


def read_trace(path: Path, unwinders: UnwinderFactory) -> Trace:
    if path.is_dir():
        raise OetraceError(f"{path} is a folder, and a recording is a file")
    trace = Trace(str(path))
    with path.open("rb") as file:
        if file.seekable():
            _read(file, trace, unwinders)
        else:
            with _spooled(file, trace.name) as copy:
                _read(copy, trace, unwinders)
    return trace


@contextmanager
def _spooled(source: compression.Readable, name: str) -> Iterator[BinaryIO]:
    """A copy that can be read more than once."""
    with tempfile.TemporaryFile() as copy:
        compression.copy_at_most(source, copy, MAX_UNPACKED_BYTES, name)
        yield copy


def _read(file: BinaryIO, trace: Trace, unwinders: UnwinderFactory, depth: int = 0, symbols: bytes = b"") -> None:
    if depth > MAX_NESTING:
        raise OetraceError(f"{trace.name} is packed more than {MAX_NESTING} levels deep, which is the limit")
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    if not head:
        raise OetraceError(f"{trace.name} is empty")
    if head[:8] in MAGICS:
        read_perf(file, trace, unwinders, {})
    elif compression.compression_of(head):
        with (
            compression.decompressed(compression.window(file), trace.name) as stream,
            _spooled(stream, trace.name) as f,
        ):
            _read(f, trace, unwinders, depth + 1, symbols)
    elif head.startswith(recording.MAGIC) and not _is_zipped_bundle(file):
        _read_recording(file, trace, unwinders)
    elif head.startswith(recording.MAGIC) or head[257:262] == b"ustar":
        with _bundle_members(file, trace.name) as (inner, symbols):
            _read(inner, trace, unwinders, depth + 1, symbols)
    elif looks_like_perfetto(head):
        from oetrace.formats.perfetto.reader import read_perfetto  # Its messages take long to import.

        read_perfetto(file, symbols, trace)
    elif perf_script.looks_like_perf_script(head):
        perf_script.read_perf_script(file, trace)
    elif head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise OetraceError(f"{trace.name} is UTF-16 text, as PowerShell's > writes it: save it as UTF-8")
    else:
        raise OetraceError(
            f"{trace.name} is not in a format that oetrace reads: "
            "its own recordings, perf.data, 'perf script' text, and Perfetto traces and bundles"
        )


def _read_recording(file: BinaryIO, trace: Trace, unwinders: UnwinderFactory) -> None:
    with recording.read(file, trace.name) as opened:
        facts = opened.facts
        trace.hostname, trace.machine, trace.kernel_release = facts.hostname, facts.machine, facts.kernel_release
        trace.kernel = Kernel(
            facts.kernel_build_id,
            kallsyms=opened.text(recording.KALLSYMS),
            module_build_ids=facts.module_build_ids,
            module_sections=facts.module_sections,
        )
        with opened.open(recording.PERF_DATA) as member, _spooled(member, trace.name) as perf_data:
            read_perf(perf_data, trace, unwinders, facts.file_build_ids)


def _is_zipped_bundle(file: BinaryIO) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return _BUNDLE_TRACE in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


@contextmanager
def _bundle_members(file: BinaryIO, name: str) -> Iterator[tuple[BinaryIO, bytes]]:
    """A Perfetto bundle's trace and symbols. Nothing is written under a name that the archive gives."""
    symbols = io.BytesIO()
    with tempfile.TemporaryFile() as inner:
        wanted: dict[str, BinaryIO] = {_BUNDLE_TRACE: inner, _BUNDLE_SYMBOLS: symbols}
        try:
            for member, stream in _members(file):
                if member in wanted:
                    limit = MAX_UNPACKED_BYTES if member == _BUNDLE_TRACE else 1 << 30
                    compression.copy_at_most(stream, wanted.pop(member), limit, name)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise OetraceError(f"{name} is cut short or damaged: {error}") from None
        if _BUNDLE_TRACE in wanted:
            raise OetraceError(f"{name} is an archive, but not a Perfetto bundle: it has no {_BUNDLE_TRACE}")
        yield inner, symbols.getvalue()


def _members(file: BinaryIO) -> Iterator[tuple[str, compression.Readable]]:
    file.seek(0)
    if file.read(4) == recording.MAGIC:
        with zipfile.ZipFile(file) as archive:
            yield from ((member, archive.open(member)) for member in archive.namelist())
        return
    file.seek(0)
    with tarfile.open(fileobj=file, mode="r:") as tar:
        for entry in tar:
            if entry.isfile() and (stream := tar.extractfile(entry)):
                yield entry.name.removeprefix("./"), stream
