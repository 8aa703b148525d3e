"""Read gzip, xz, bzip2, zstd and lz4 streams, told apart by their first bytes, and write zstd."""

import bz2
import gzip
import importlib
import io
import lzma
import shutil
import subprocess
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import IO, Protocol, cast

from oetrace.base.errors import OetraceError

_MAGICS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"BZh": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_CHUNK, _WINDOW_BYTES = 1 << 20, 1 << 16
_ZSTD_LEVEL = 9


class CutShortError(OetraceError):
    """A stream ends early. What was read before is sound."""


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _Window(io.RawIOBase):
    def __init__(self, source: Readable, size: int | None) -> None:
        self._source = source
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        wanted = len(buffer) if self._left is None else min(len(buffer), self._left)
        data = self._source.read(wanted) if wanted else b""
        if self._left is not None:
            if wanted and not data:
                raise EOFError("the data ends early")
            self._left -= len(data)
        buffer[: len(data)] = data
        return len(data)


def window(source: Readable, size: int | None = None) -> io.BufferedReader:
    """The next `size` bytes of `source`, or all of them, as a stream that can be peeked at."""
    return io.BufferedReader(_Window(source, size), _WINDOW_BYTES)


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGICS.items() if head.startswith(magic)), None)


@cache
def zstd_module() -> ModuleType | None:
    """Python 3.14's module or its backport. BitBake's native Python may have neither."""
    for name in ("compression.zstd", "backports.zstd"):
        with suppress(ImportError):
            return importlib.import_module(name)
    return None


@contextmanager
def decompressed(source: io.BufferedReader, name: str) -> Iterator[io.BufferedReader]:
    """The contents of `source`, which need not be compressed. Damage found while reading becomes an OetraceError."""
    method = compression_of(source.peek(8))
    zstd = zstd_module() if method == "zstd" else None
    faults = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, *([zstd.ZstdError] if zstd else []))
    try:
        if method is None:
            yield source
        elif method == "lz4" or (method == "zstd" and zstd is None):
            with _through_program(method, source, name) as stream:
                yield window(stream)
        else:
            module = {"gzip": gzip, "xz": lzma, "bzip2": bz2, "zstd": zstd}[method]
            with cast(ModuleType, module).open(source) as stream:
                yield window(stream)
    except faults as error:
        kind = CutShortError if isinstance(error, EOFError) else OetraceError
        raise kind(f"{name} is cut short or damaged: {error}") from None
    except OSError as error:
        if error.errno is not None:
            raise
        raise OetraceError(f"{name} is damaged: {error}") from None  # bz2 has no exception of its own.


@contextmanager
def _through_program(program: str, source: io.BufferedReader, name: str) -> Iterator[IO[bytes]]:
    if not shutil.which(program):
        raise OetraceError(f"{name} is compressed with {program}: install the {program} program")
    pipe = subprocess.PIPE
    with subprocess.Popen([program, "-dcq"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        stdin, stdout = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)

        def feed() -> None:
            # A fault here ends the program's input early, which its exit status reports.
            with suppress(OSError, EOFError), stdin:
                shutil.copyfileobj(source, stdin)

        feeder = threading.Thread(target=feed)
        feeder.start()
        try:
            yield stdout
            drain(stdout)
        except BaseException:
            process.kill()
            raise
        finally:
            feeder.join()
    if process.returncode:
        raise EOFError(f"{program} cannot decompress it")


def zstd_pieces(name: str) -> Callable[[bytes], Iterator[bytes]]:
    """A function that takes a zstd stream piece by piece, across frames, and gives back bounded pieces. Host only."""
    zstd = zstd_module()
    if zstd is None:
        raise OetraceError(f"{name} is compressed with zstd: install the Python package backports.zstd")
    decompressor = zstd.ZstdDecompressor()

    def decompress(data: bytes) -> Iterator[bytes]:
        nonlocal decompressor
        try:
            while data or not decompressor.needs_input:
                yield decompressor.decompress(data, _CHUNK)
                data = b""
                if decompressor.eof:
                    data, decompressor = decompressor.unused_data, zstd.ZstdDecompressor()
        except zstd.ZstdError as error:
            raise OetraceError(f"{name} is damaged: {error}") from None

    return decompress


def zstd_frame(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The pieces as one frame, whose bytes are the same each time for one version of zstd."""
    if zstd := zstd_module():
        compressor = zstd.ZstdCompressor(_ZSTD_LEVEL)
        yield from map(compressor.compress, pieces)
        yield compressor.flush()
        return
    if not shutil.which("zstd"):
        raise OetraceError("writing an export needs zstd: install the zstd program")
    command = ["zstd", "-cq", f"-{_ZSTD_LEVEL}", "--single-thread", "--no-check"]
    with tempfile.TemporaryFile() as packed:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=packed) as process, suppress(BrokenPipeError):
            cast(IO[bytes], process.stdin).writelines(pieces)
        if process.returncode:
            raise OetraceError(f"zstd failed with status {process.returncode}: is {tempfile.gettempdir()} full?")
        packed.seek(0)
        yield from iter(lambda: packed.read(_CHUNK), b"")


def drain(stream: Readable) -> None:
    while stream.read(_CHUNK):
        pass


def copy_at_most(source: Readable, destination: IO[bytes], limit: int, name: str) -> None:
    copied = 0
    while chunk := source.read(_WINDOW_BYTES):
        copied += len(chunk)
        if copied > limit:
            raise OetraceError(f"{name} unpacks to more than the limit of {limit >> 30} GiB")
        destination.write(chunk)
