"""The table of readers. Each function is imported when it is first called, so that a small report starts quickly."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from oetrace.codecs.core_file import looks_like_core
from oetrace.codecs.perf_file import MAGICS
from oetrace.readers.source import Source


class Reader(NamedTuple):
    name: str
    recognizes: Callable[[bytes], int]  # By the start of the file. For text, it is the number of lines that fit.
    read: Callable[[BinaryIO, Source], None]
    is_text: bool = False  # Its trace may start far into a terminal's log.


class FolderReader(NamedTuple):
    name: str
    picks: Callable[[list[Path]], list[Path]]  # Its own, of all the files in the folder.
    read: Callable[[list[Path], Source], None]


class _Late:
    """Stands for a dotted name, and imports its module only when it is called."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, part: str) -> "_Late":
        return _Late(f"{self._name}.{part}")

    def __call__(self, *arguments: object) -> object:
        return resolve_name(self._name)(*arguments)


# mypy checks the table against the real functions.
if TYPE_CHECKING:
    import oetrace.readers.core
    import oetrace.readers.crash_log.reader
    import oetrace.readers.ctf.reader
    import oetrace.readers.folded
    import oetrace.readers.ftrace.grammar
    import oetrace.readers.ftrace.text
    import oetrace.readers.heaptrack
    import oetrace.readers.heaptrack_interpreted
    import oetrace.readers.incident
    import oetrace.readers.kernel_log
    import oetrace.readers.perf.reader
    import oetrace.readers.perf_script.grammar
    import oetrace.readers.perf_script.reader
    import oetrace.readers.perfetto.framing
    import oetrace.readers.perfetto.reader
    import oetrace.readers.pprof_files
    import oetrace.readers.trace_dat.header
    import oetrace.readers.trace_dat.reader
else:
    oetrace = _Late("oetrace")

# The first that recognizes a file reads it, so those with a magic number come first. Among texts, the best fit does.
READERS = [
    Reader("perf.data", lambda head: head[:8] in MAGICS, oetrace.readers.perf.reader.read_perf),
    Reader("core files", looks_like_core, oetrace.readers.core.read_core),
    Reader(
        "trace.dat",
        oetrace.readers.trace_dat.header.looks_like_trace_dat,
        oetrace.readers.trace_dat.reader.read_trace_dat,
    ),
    Reader(
        "Perfetto traces",
        oetrace.readers.perfetto.framing.looks_like_perfetto,
        oetrace.readers.perfetto.reader.read_perfetto,
    ),
    Reader(
        "heaptrack's files",
        oetrace.readers.heaptrack_interpreted.looks_interpreted,
        oetrace.readers.heaptrack_interpreted.read_interpreted,
    ),
    Reader(
        "heaptrack's raw output",
        oetrace.readers.heaptrack.looks_like_heaptrack,
        oetrace.readers.heaptrack.read_heaptrack,
    ),
    Reader("pprof", oetrace.readers.pprof_files.looks_like_pprof, oetrace.readers.pprof_files.read_file),
    Reader(
        "ftrace text",
        oetrace.readers.ftrace.grammar.lines_of_ftrace,
        oetrace.readers.ftrace.text.read_ftrace,
        is_text=True,
    ),
    Reader(
        "'perf script' text",
        oetrace.readers.perf_script.grammar.lines_of_perf_script,
        oetrace.readers.perf_script.reader.read_perf_script,
        is_text=True,
    ),
    Reader(
        "a kernel's log with initcall_debug",
        oetrace.readers.kernel_log.lines_of_initcall_debug,
        oetrace.readers.kernel_log.read_kernel_log,
        is_text=True,
    ),
    Reader("folded stacks", oetrace.readers.folded.looks_like_folded, oetrace.readers.folded.read_folded, is_text=True),
]
read_incident = oetrace.readers.incident.read_incident
# Any text may have crashes in it, also beside a trace.
CRASH_LOGS, read_crash_log = "logs with stacks", oetrace.readers.crash_log.reader.read_crash_log

FOLDER_READERS = [
    FolderReader("CTF", oetrace.readers.ctf.reader.metadata_among, oetrace.readers.ctf.reader.read_ctf),
    FolderReader("pprof profiles", oetrace.readers.pprof_files.profiles_among, oetrace.readers.pprof_files.read_folder),
]
