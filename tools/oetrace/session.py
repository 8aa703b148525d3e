"""Read a trace and get it ready to be named."""

from pathlib import Path

from oetrace.base import compression
from oetrace.base.errors import OetraceError
from oetrace.codecs.recording import MAX_TEXT_BYTES
from oetrace.readers.detect import read_trace
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.heap_stacks import trim_heap_stacks
from oetrace.symbolize.kallsyms import looks_like_kallsyms
from oetrace.symbolize.library import Library
from oetrace.unwind.unwinder import StoreUnwinder


def load(path: Path, library: Library, kallsyms: Path | None = None) -> Symbolizer:
    """`kallsyms` takes the place of any that the recording has."""
    table = _read_kallsyms(kallsyms) if kallsyms else b""
    trace = read_trace(path, lambda trace: StoreUnwinder(trace, library))
    trace.kernel.kallsyms = table or trace.kernel.kallsyms
    names = Symbolizer(trace, library)
    trim_heap_stacks(names)
    return names


def _read_kallsyms(path: Path) -> bytes:
    with path.open("rb") as file, compression.decompressed(file, str(path)) as stream:
        text = stream.read(MAX_TEXT_BYTES + 1)
    if len(text) > MAX_TEXT_BYTES:
        raise OetraceError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):  # As PowerShell's > saves it.
        text = text.decode("utf-16", errors="replace").encode()
    if not looks_like_kallsyms(text):
        raise OetraceError(f"{path} is not a copy of /proc/kallsyms: expected lines of ADDRESS TYPE NAME")
    return text
