"""Where things are kept that can be made again. Never in a store, which may be read-only."""

import atexit
import mmap
import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

from oetrace.base import atomic

_CHECKSUM_BYTES = 4
_CHUNK = 1 << 18
# A mapping holds a file descriptor, and a trace may touch a thousand small libraries.
_MAPPED_BYTES = 4 << 20


def cache_folder() -> Path:
    configured = os.environ.get("XDG_CACHE_HOME", "")
    return Path(configured if os.path.isabs(configured) else os.path.expanduser("~/.cache"), "oetrace")


def save(name: str, content: bytes) -> None:
    """With a checksum after it. That covers the name too, so that one entry cannot pass for another."""
    path = cache_folder() / name
    with suppress(OSError):  # Without a cache it is only slower.
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic.replacing(path) as file:
            file.write(content)
            file.write(zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES, "little"))


def load(name: str) -> memoryview | None:
    """What `save` wrote, or None if it is missing or has changed."""
    with suppress(OSError), (cache_folder() / name).open("rb") as file:
        size = max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES)
        checksum = zlib.crc32(name.encode())
        # Not through the mapping, which would keep all of it in memory.
        for start in range(0, size, _CHUNK):
            checksum = zlib.crc32(file.read(min(_CHUNK, size - start)), checksum)
        if file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "little"):
            file.seek(0)
            is_large = size > _MAPPED_BYTES
            return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if is_large else file.read(size))
    return None


def writable_cache(*parts: str) -> Path:
    """For what cannot be done without: where the cache cannot be written, a folder that lasts for this run."""
    folder = cache_folder().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    folder = Path(tempfile.mkdtemp(prefix="oetrace-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
