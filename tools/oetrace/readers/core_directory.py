"""Find the cores and incidents in a directory, such as systemd-coredump's."""

from pathlib import Path

from oetrace.base import compression
from oetrace.base.errors import OetraceError
from oetrace.codecs import incident_file
from oetrace.codecs.core_file import MAGIC_BYTES, looks_like_core
from oetrace.readers.opening import files_in, make_up_a_trace


def cores_in(directory: Path) -> tuple[list[Path], int]:
    """With those below it, and the number of other files. None of them count where the directory is a trace."""
    files = files_in(directory, str(directory))
    cores = [] if make_up_a_trace(files) else list(filter(_may_be_a_core, files))
    return cores, len(files) - len(cores)


def _may_be_a_core(path: Path) -> bool:
    """One whose start cannot be read goes by its name, so that the report tells of it."""
    if path.suffix == incident_file.SUFFIX:
        return True
    try:
        with path.open("rb") as file, compression.decompressed(file, path.name) as content:
            head = content.read(MAGIC_BYTES)
    except (OetraceError, OSError):
        head = b""
    return looks_like_core(head) if len(head) == MAGIC_BYTES else "core" in path.name.split(".")
