"""Find the best file for a Build ID among the user's stores."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from oetrace.elf import ElfError, ElfFile, Quality
from oetrace.errors import OetraceError
from oetrace.store.layout import Store, is_store
from oetrace.store.manifest import MAX_JSON_BYTES, Manifest, Vdso
from oetrace.symbolize.binary import Binary

STORE_VARIABLE = "OETRACE_STORE"


class Library:
    def __init__(self, stores: Iterable[str | os.PathLike[str]] = (), image: Path | None = None) -> None:
        """`image` is the manifest of what ran, for recordings without Build IDs. Its own store is searched too."""
        roots = [os.fspath(root) for root in stores] or filter(None, [os.environ.get(STORE_VARIABLE)])
        self.stores = [Store.open(root) for root in roots]
        self.image = None
        if image is not None:
            image = _manifest_in(image) if image.is_dir() else image
            self.image = Manifest.load(image)
            folder = image.resolve().parent
            if folder.name == "manifests" and is_store(folder.parent):
                self.stores.append(Store(folder.parent))
        self.find = cache(self._find)

    def _find(self, build_id: str) -> Binary | str:
        """The binary, or why there is none."""
        reason = f"no store has Build ID {build_id}: give --store with the store of the image that ran"
        if not self.stores:
            reason = f"no store was given: name one with --store or {STORE_VARIABLE}"
        files: list[tuple[Quality, bool, Path]] = []
        for store in self.stores:
            stored = store.resolve(build_id)
            for path in store.files_of(stored) if stored else []:
                try:
                    with ElfFile.open(path) as elf:
                        elf.check_complete()
                        if elf.build_id != stored:
                            raise ElfError(f"{path} is not what its name says: its Build ID is {elf.build_id}")
                        files.append((elf.quality, elf.has_code, path))
                except ElfError as error:
                    reason = str(error)
        if not files:
            return reason
        files.sort(key=lambda file: file[:2], reverse=True)
        return Binary(build_id, files[0][2], next((path for _, has_code, path in files if has_code), None))

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        for path in (path for store in self.stores for path in store.manifest_paths()):
            # A team's store has many manifests, and searching one is much quicker than parsing it.
            if path.stat().st_size <= MAX_JSON_BYTES and kernel_build_id.encode() in path.read_bytes():
                kernel = Manifest.load(path).kernel
                if kernel and kernel.build_id == kernel_build_id and kernel.vdsos:
                    return kernel.vdsos
        return []


def _manifest_in(folder: Path) -> Path:
    paths = Store.open(folder).manifest_paths()
    if len(paths) != 1:
        raise OetraceError(f"{folder} has {len(paths)} manifests: give --image the one that 'oetrace store list' shows")
    return paths[0]
