"""The cache of what can be made or fetched again. It is private to its user, and bounded by size and age."""

import atexit
import fcntl
import mmap
import os
import shutil
import stat
import tempfile
import threading
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oetrace.base import atomic, environment

SIZE_VARIABLE, AGE_VARIABLE = "OETRACE_CACHE_MIB", "OETRACE_CACHE_DAYS"
_DEFAULT_MIB, _DEFAULT_DAYS = 10 << 10, 30
_HOUR, _DAY = 3600, 86400
_CHECKSUM_BYTES = 4
_CHUNK = 1 << 18
# A mapping holds a file descriptor, and a trace may touch a thousand small libraries.
_MAPPED_BYTES = 4 << 20
_opening = threading.Lock()


class Limits(NamedTuple):
    size: int  # In bytes.
    days: float  # Since an entry was last used.


class Entry(NamedTuple):
    last_used: float
    size: int
    path: Path


def cache_folder() -> Path:
    configured = os.environ.get("XDG_CACHE_HOME", "")
    return Path(configured if os.path.isabs(configured) else os.path.expanduser("~/.cache"), "oetrace")


def limits() -> Limits:
    mebibytes = environment.number(SIZE_VARIABLE, _DEFAULT_MIB, minimum=0)
    return Limits(int(mebibytes) << 20, environment.number(AGE_VARIABLE, _DEFAULT_DAYS, minimum=0))


def entries(folder: Path) -> list[Entry]:
    """Every file in the cache, least recently used first."""
    found = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # Another run may be trimming it.
                status = (path := Path(parent, name)).lstat()
                found.append(Entry(status.st_mtime, status.st_size, path))
    return sorted(found)


def clear(folder: Path) -> None:
    """The directory itself stays, since it may be a mount point or a link to a larger disk."""
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


class Cache:
    """This process's use of a cache directory. An entry's modification time is that of its last use."""

    def __init__(self, folder: Path) -> None:
        """Raises OSError unless the directory can be written, and closed to other users."""
        self.folder, self._limits = folder, limits()
        self._in_use: set[Path] = set()
        self._bytes_added, self._next_trim = 0, self._limits.size // 10
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if stat.S_IMODE(folder.stat().st_mode) != 0o700:
            folder.chmod(0o700)
        if not os.access(folder, os.W_OK):
            raise PermissionError(folder)
        self._descriptor = os.open(folder, os.O_RDONLY)
        self._lock(alone=False)  # Tells other runs that they are not alone.

    def place(self, name: str) -> Path:
        """The path for a new entry. The user may have deleted the cache meanwhile."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def used(self, path: Path) -> None:
        self._in_use.add(path)
        with suppress(OSError):
            os.utime(path)

    def added(self, path: Path, size: int) -> None:
        self.used(path)
        self._bytes_added += size
        if self._bytes_added > self._next_trim:  # A server may run for months.
            self._next_trim = self._bytes_added + self._limits.size // 10
            self._trim(spared=set(), is_alone=False)

    def close(self) -> None:
        """What this run used stays, since `store find` has printed its path."""
        with suppress(OSError):
            if self._bytes_added or self.folder.stat().st_mtime < time.time() - _DAY:
                self._trim(self._in_use, is_alone=self._lock(alone=True))
        os.close(self._descriptor)

    def _lock(self, *, alone: bool) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except OSError:
            return False
        return True

    def _trim(self, spared: set[Path], *, is_alone: bool) -> None:
        now, held = time.time(), entries(self.folder)
        excess = sum(entry.size for entry in held) - self._limits.size
        for entry in held:
            age = now - entry.last_used
            # A report opens its files again and again, so one that is under way must keep them.
            if (excess <= 0 and age <= self._limits.days * _DAY) or (age < _HOUR and not is_alone):
                break
            if entry.path not in spared:
                with suppress(OSError):
                    entry.path.unlink()
                    excess -= entry.size
        for parent, folders, _ in os.walk(self.folder, topdown=False) if is_alone else ():
            for name in folders:
                with suppress(OSError):  # It is not empty.
                    os.rmdir(os.path.join(parent, name))
        with suppress(OSError):
            os.utime(self.folder)  # The time of the last trim.


def current() -> Cache:
    """The user's cache. Where that cannot be written, one that lasts for this run."""
    with _opening:
        return _opened(cache_folder())


@cache
def _opened(folder: Path) -> Cache:
    try:
        opened = Cache(folder)
    except OSError:
        opened = Cache(Path(tempfile.mkdtemp(prefix="oetrace-")))
        atexit.register(shutil.rmtree, opened.folder, ignore_errors=True)
    atexit.register(opened.close)
    return opened


def save(name: str, content: bytes) -> None:
    """With a checksum after it. That covers the name too, so that one entry cannot pass for another."""
    with suppress(OSError):  # Without a cache it is only slower.
        path = current().place(name)
        with atomic.replacing(path) as file:
            file.write(content)
            file.write(zlib.crc32(content, zlib.crc32(name.encode())).to_bytes(_CHECKSUM_BYTES, "little"))
        current().added(path, len(content))


def load(name: str) -> memoryview | None:
    """What `save` wrote, or None if it is missing or has changed."""
    with suppress(OSError), (path := current().folder / name).open("rb") as file:
        size = max(0, os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES)
        checksum = zlib.crc32(name.encode())
        # Not through the mapping, which would keep all of it in memory.
        for start in range(0, size, _CHUNK):
            checksum = zlib.crc32(file.read(min(_CHUNK, size - start)), checksum)
        if file.read() == checksum.to_bytes(_CHECKSUM_BYTES, "little"):
            current().used(path)
            file.seek(0)
            is_large = size > _MAPPED_BYTES
            return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) if is_large else file.read(size))
    return None
