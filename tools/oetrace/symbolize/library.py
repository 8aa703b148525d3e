"""Find the best file for a Build ID among the user's stores."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from oetrace.elf import ElfError, ElfFile, Quality
from oetrace.errors import OetraceError
from oetrace.store.export_file import is_export
from oetrace.store.exported import open_local
from oetrace.store.layout import Store, is_store
from oetrace.store.manifest import Manifest, Vdso, parse_build_id
from oetrace.symbolize.binary import Binary

STORE_VARIABLE = "OETRACE_STORE"
_File = tuple[Quality, bool, Path]  # With whether it has the code.


class Library:
    def __init__(self, stores: Iterable[str | os.PathLike[str]] = (), image: Path | None = None) -> None:
        """`image` is the manifest of what ran, for recordings without Build IDs. Its own store is searched too."""
        locations = [os.fspath(root) for root in stores] or list(filter(None, [os.environ.get(STORE_VARIABLE)]))
        self.stores = [open_local(location) for location in locations if "://" not in location]
        self.image = None
        if image is not None and (image.is_dir() or is_export(image)):
            self.stores.append(open_local(image))
            self.image = Manifest.load(_only_manifest(self.stores[-1]))
        elif image is not None:
            self.image = Manifest.load(image)
            folder = image.resolve().parent
            if folder.name == "manifests" and is_store(folder.parent):
                self.stores.append(Store(folder.parent))
        # Servers come last, and are asked only for what is still lacking.
        self.stores += [_server(location) for location in locations if "://" in location]
        self.find = cache(self._find)

    def _find(self, build_id: str) -> Binary | str:
        """The binary, or why there is none."""
        reason = f"no store has Build ID {parse_build_id(build_id)}: give --store with the store of the image that ran"
        if not self.stores:
            reason = f"no store was given: name one with --store or {STORE_VARIABLE}"
        files: list[_File] = []
        for store in self.stores:
            if any(quality == Quality.DWARF for quality, _, _ in files) and any(has_code for _, has_code, _ in files):
                break
            for found in _files_in(store, build_id):
                if isinstance(found, str):
                    reason = found
                else:
                    files.append(found)
        if not files:
            return reason
        files.sort(key=lambda file: file[:2], reverse=True)
        return Binary(build_id, files[0][2], next((path for _, has_code, path in files if has_code), None))

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        return next(filter(None, (store.vdsos_of(kernel_build_id) for store in self.stores)), [])


def _server(url: str) -> Store:
    from oetrace.store.remote import RemoteStore  # Its HTTP modules take long to import.

    return RemoteStore(url)


def _files_in(store: Store, build_id: str) -> Iterator[_File | str]:
    """Each file, or what is wrong with it."""
    try:
        stored = store.resolve(build_id)
        paths = store.files_of(stored) if stored else []
    except OetraceError as error:
        yield str(error)
        return
    for path in paths:
        try:
            with ElfFile.open(path) as elf:
                elf.check_complete()
                if elf.build_id != stored:
                    raise ElfError(f"{path} is not what its name says: its Build ID is {elf.build_id}")
                yield elf.quality, elf.has_code, path
        except ElfError as error:
            yield str(error)


def _only_manifest(store: Store) -> Path:
    paths = store.manifest_paths()
    if len(paths) != 1:
        raise OetraceError(
            f"{store.name} has {len(paths)} manifests: give --image the one that 'oetrace store list' shows"
        )
    return paths[0]
