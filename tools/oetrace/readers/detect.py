"""Tell the format of a file or a folder from its content, unwrap it, and hand it to its reader."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from oetrace.base import compression
from oetrace.base.errors import OetraceError
from oetrace.codecs import recording, wire
from oetrace.codecs.perf_file import MAGICS
from oetrace.model.code import Kernel
from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory
from oetrace.readers import containers, heaptrack, perf_script
from oetrace.readers.ctf.reader import read_ctf
from oetrace.readers.events.threads import thread_name_of
from oetrace.readers.ftrace import trace_dat
from oetrace.readers.ftrace.text import looks_like_ftrace, read_ftrace
from oetrace.readers.lines import lines_of
from oetrace.readers.perf.reader import read_perf
from oetrace.readers.perfetto.framing import looks_like_perfetto

MAX_NESTING = 4
MAX_PROTOBUF_BYTES = 1 << 30
_HEAD_BYTES = 1 << 17
_BUNDLE_TRACE, _BUNDLE_SYMBOLS = "trace.perfetto", "symbols.pb"
_PPROF_SUFFIXES = (".pb", ".pb.gz", ".pprof")
_PPROF_FIELDS = range(1, 16)


def read_trace(path: Path, unwinders: UnwinderFactory) -> Trace:
    reader = _Reader(Trace(str(path)), unwinders, path.name)
    if path.is_dir():
        reader.read_folder(path, 0)
        return reader.trace
    with path.open("rb") as file:
        if file.seekable():
            reader.read(file, 0)
        else:
            with containers.spooled(file, str(path)) as copy:
                reader.read(copy, 0)
    return reader.trace


def _looks_like_pprof(head: bytes) -> bool:
    """It has no magic number: these are the fields of a profile, as far as the head goes."""
    numbers, end = set(), 0
    with suppress(wire.WireError):
        for number, _, end in wire.fields(head, 0, len(head)):  # noqa: B007
            numbers.add(number)
    return len(numbers) > 1 and numbers <= set(_PPROF_FIELDS) and 1 in numbers and (end == len(head) or 2 in numbers)


def _whole(file: io.BufferedReader, name: str) -> bytes:
    content = io.BytesIO()
    with compression.decompressed(file, name) as stream:
        compression.copy_at_most(stream, content, MAX_PROTOBUF_BYTES, name)
    return content.getvalue()


class _Reader:
    def __init__(self, trace: Trace, unwinders: UnwinderFactory, file_name: str) -> None:
        self.trace = trace
        self._unwinders, self._file_name = unwinders, file_name
        self._facts = recording.Facts("", "", [])  # Those of the recording that is being read, if it is one.
        self._symbols = b""  # Likewise, of the bundle.

    def read(self, file: BinaryIO, depth: int) -> None:
        trace = self.trace
        if depth > MAX_NESTING:
            raise OetraceError(f"{trace.name} is packed more than {MAX_NESTING} levels deep, which is the limit")
        file.seek(0)
        head = file.read(_HEAD_BYTES)
        file.seek(0)
        if not head:
            raise OetraceError(f"{trace.name} is empty")
        if head[:8] in MAGICS:
            read_perf(file, trace, self._unwinders, self._facts.file_build_ids)
        elif compression.compression_of(head):
            with (
                compression.decompressed(compression.window(file), trace.name) as stream,
                containers.spooled(stream, trace.name) as inner,
            ):
                self.read(inner, depth + 1)
        elif containers.is_archive(head):
            self._read_archive(file, head, depth)
        elif head.startswith(trace_dat.MAGIC):
            trace_dat.read_trace_dat(file, trace)
        elif looks_like_perfetto(head):
            from oetrace.readers.perfetto.reader import read_perfetto  # Its messages take long to import.

            read_perfetto(file, self._symbols, trace)
        else:
            self._read_without_magic(file, head)

    def _read_without_magic(self, file: BinaryIO, head: bytes) -> None:
        trace = self.trace
        if heaptrack.looks_like_heaptrack(head):
            heaptrack.read_heaptrack(file, trace, self._facts.file_build_ids)
        elif perf_script.looks_like_perf_script(head):
            perf_script.read_perf_script(file, trace)
        elif looks_like_ftrace(head):
            names = {int(tid): name for tid, name in self._facts.thread_names.items() if tid.isdecimal()}
            read_ftrace(lines_of(file, trace.name), trace, names)
        elif _looks_like_pprof(head):
            from oetrace.readers import pprof

            pprof.read_profiles([(self._file_name, _whole(compression.window(file), trace.name))], trace)
        elif head.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise OetraceError(f"{trace.name} is UTF-16 text, as PowerShell's > writes it: save it as UTF-8")
        else:
            raise OetraceError(
                f"{trace.name} is not in a format that oetrace reads: its own recordings, perf.data, 'perf script' "
                "text, Perfetto traces and bundles, pprof, ftrace text, trace.dat, heaptrack's raw output and CTF"
            )

    def _read_archive(self, file: BinaryIO, head: bytes, depth: int) -> None:
        if head.startswith(containers.ZIP_MAGIC) and recording.FACTS in (
            containers.zip_names(file) or [recording.FACTS]
        ):
            self._read_recording(file, depth)
            return
        with containers.unpacked(containers.members(file), self.trace.name) as folder:
            self.read_folder(folder, depth)

    def _read_recording(self, file: BinaryIO, depth: int) -> None:
        trace = self.trace
        with recording.read(file, trace.name) as opened:
            facts = self._facts = opened.facts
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
                    self.read_folder(folder, depth)
                return
            with opened.open(opened.outputs[0]) as member, containers.spooled(member, trace.name) as output:
                self.read(output, depth + 1)

    def read_folder(self, folder: Path, depth: int) -> None:
        name = self.trace.name
        files = list(islice(_files_under(folder), containers.MAX_MEMBERS + 1))
        if len(files) > containers.MAX_MEMBERS:
            raise OetraceError(f"{name} has more files than the limit of {containers.MAX_MEMBERS}")
        bundled = [path for path in files if path.name == _BUNDLE_TRACE]
        profiles = {str(path): path for path in files if path.name.endswith(_PPROF_SUFFIXES)}
        if metadata := [path for path in files if path.name == "metadata"]:
            read_ctf(metadata, self.trace)
        elif len(bundled) == 1:
            with suppress(FileNotFoundError), bundled[0].with_name(_BUNDLE_SYMBOLS).open("rb") as symbols:
                self._symbols = _whole(symbols, name)
            with bundled[0].open("rb") as file:
                self.read(file, depth + 1)
        elif profiles:
            from oetrace.readers import pprof

            pprof.read_profiles(map(_named_content, map(profiles.__getitem__, pprof.in_order(profiles))), self.trace)
        else:
            raise OetraceError(
                f"{name} is a folder or an archive, but not a recording, a Perfetto bundle, a CTF trace "
                f"or pprof profiles: it has no {recording.FACTS}, {_BUNDLE_TRACE}, metadata or *.pb"
            )


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children.sort()
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file() and name[0] != ".")


def _named_content(path: Path) -> tuple[str, bytes]:
    with path.open("rb") as file:
        return path.name, _whole(file, path.name)
