"""The table of readers. Those that use protobuf are imported late, since that takes long."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from oetrace.codecs.perf_file import MAGICS
from oetrace.readers import heaptrack, pprof_files
from oetrace.readers.ctf.reader import metadata_among, read_ctf
from oetrace.readers.ftrace.grammar import looks_like_ftrace
from oetrace.readers.ftrace.text import read_ftrace
from oetrace.readers.perf.reader import read_perf
from oetrace.readers.perf_script.grammar import looks_like_perf_script
from oetrace.readers.perf_script.reader import read_perf_script
from oetrace.readers.perfetto.framing import looks_like_perfetto
from oetrace.readers.source import Source
from oetrace.readers.trace_dat.header import looks_like_trace_dat
from oetrace.readers.trace_dat.reader import read_trace_dat


class Reader(NamedTuple):
    name: str
    recognizes: Callable[[bytes], bool]  # By the start of the file.
    read: Callable[[BinaryIO, Source], None]
    is_text: bool = False  # Its trace may start far into a terminal's log.


class FolderReader(NamedTuple):
    name: str
    picks: Callable[[list[Path]], list[Path]]  # Its own, of all the files in the folder.
    read: Callable[[list[Path], Source], None]


def _read_perfetto(file: BinaryIO, source: Source) -> None:
    from oetrace.readers.perfetto.reader import read_perfetto

    read_perfetto(file, source)


# The first that recognizes a file reads it, so those with a magic number come first.
READERS = [
    Reader("perf.data", lambda head: head[:8] in MAGICS, read_perf),
    Reader("trace.dat", looks_like_trace_dat, read_trace_dat),
    Reader("Perfetto traces", looks_like_perfetto, _read_perfetto),
    Reader("heaptrack's raw output", heaptrack.looks_like_heaptrack, heaptrack.read_heaptrack),
    Reader("ftrace text", looks_like_ftrace, read_ftrace, is_text=True),
    Reader("'perf script' text", looks_like_perf_script, read_perf_script, is_text=True),
    Reader("pprof", pprof_files.looks_like_pprof, pprof_files.read_file),
]
FOLDER_READERS = [
    FolderReader("CTF", metadata_among, read_ctf),
    FolderReader("pprof profiles", pprof_files.profiles_among, pprof_files.read_folder),
]
