"""Where a program on the device tells the loader to look for libraries.

A library that wraps dlopen becomes its caller, so the program's own search path no longer counts and its plugins
are not found. The engines that preload one give that path back through LD_LIBRARY_PATH.
"""

import io
import posixpath
from shlex import quote

from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import DT_RUNPATH, PT_INTERP, ElfError, ElfFile
from oetrace.record.shell import Variables
from oetrace.record.transports.base import Target

_BLOCK = 4096


class _DeviceFile(io.RawIOBase):
    """Fetches only the blocks that are read."""

    def __init__(self, target: Target, path: str, size: int) -> None:
        self._target, self._path, self._size, self._position = target, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        block, lead = divmod(self._position, _BLOCK)
        count = -(-(lead + len(buffer)) // _BLOCK)
        script = f"dd if={quote(self._path)} bs={_BLOCK} skip={block} count={count} 2>/dev/null"
        data = self._target.run(script)[lead : lead + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def preloading(target: Target, program: str, libraries: list[str], *, wraps_dlopen: bool = True) -> Variables:
    """What makes supervisor.sh preload `libraries` into `program`, which is as `command -v` gave it."""
    folders = _run_path(target, program)
    return {"preload": ":".join(libraries), "run_path": folders if wraps_dlopen else None}


def _run_path(target: Target, program: str) -> str:
    said = target.sections(f"section path; readlink -f {quote(program)}; section size; wc -c <{quote(program)}")
    path = said["path"].decode(errors="surrogateescape").rstrip("\n")
    try:
        elf = ElfFile(io.BufferedReader(_DeviceFile(target, path, int(said["size"] or 0)), _BLOCK), path)
        is_static, folders = all(segment.type != PT_INTERP for segment in elf.segments), elf.dynamic_string(DT_RUNPATH)
    except ElfError:
        return ""  # A script, which makes it a recording of the interpreter.
    if is_static:
        raise OetraceError(f"{path} is linked statically, so its allocations cannot be watched")
    origin = posixpath.dirname(path)
    return folders.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
