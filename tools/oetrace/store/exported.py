"""An export, read as a store. A file is unpacked when it is first wanted."""

import fnmatch
import tarfile
from pathlib import Path

from oetrace.base import atomic, compression
from oetrace.base.caching import writable_cache
from oetrace.base.errors import OetraceError
from oetrace.store.export_file import ExportFile, is_export
from oetrace.store.layout import FORMAT_FILE, Store


class ExportedStore(Store):
    def __init__(self, path: Path, folder: Path | None = None) -> None:
        """Files go into `folder`, or else into the cache."""
        self.export = ExportFile(path)
        self._unpacked: set[Path] = set()
        super().__init__(folder or writable_cache("exports", self.export.identity))
        self.name = str(path)

    def _frame_name(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def has(self, path: Path) -> bool:
        frame = self.export.frames.get(self._frame_name(path))
        return frame is not None and not frame.is_link

    def ready(self, path: Path) -> Path:
        # A copy from an earlier run may have been damaged since. Only ELF files have checksums that would show it.
        is_usable = path.exists() and (path in self._unpacked or path.is_relative_to(self.root / ".build-id"))
        if self.has(path) and not is_usable:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic.replacing(path) as file:
                self.export.unpack(self._frame_name(path), file)
            self._unpacked.add(path)
        return path

    def forget(self, build_id: str) -> bool:
        for path in (self.debug_path(build_id), self.executable_path(build_id)):
            path.unlink(missing_ok=True)
        return True

    def matching(self, pattern: str) -> list[Path]:
        return [self.root / name for name in sorted(fnmatch.filter(self.export.frames, pattern))]


def open_local(location: str | Path) -> Store:
    """A store's folder, or an export."""
    path = Path(location)
    if is_export(path):
        return ExportedStore(path)
    if path.is_file():
        refuse_if_index_is_lost(path)
        raise OetraceError(f"{path} is neither a store nor an export: index it with 'oetrace store add STORE {path}'")
    return Store.open(location)


def refuse_if_index_is_lost(path: Path) -> None:
    """As a plain tarball it would give its ELF files, but not its manifests."""
    with path.open("rb") as file, compression.decompressed(file, str(path)) as stream:
        head = stream.read(tarfile.BLOCKSIZE)
    if head.startswith(FORMAT_FILE.encode() + b"\0"):
        raise OetraceError(
            f"{path} is an export without its index, so it was cut short or packed again: "
            "unpack it with tar, and use that folder"
        )
