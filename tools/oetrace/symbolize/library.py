"""Find the best file for a Build ID among the user's stores."""

import hashlib
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oetrace.base import console
from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import ElfError, ElfFile, Quality
from oetrace.store.export_file import is_export
from oetrace.store.exported import open_local
from oetrace.store.layout import Store, is_store
from oetrace.store.locations import is_server, open_store
from oetrace.store.manifest import Manifest, Vdso, parse_build_id
from oetrace.store.verify import changed_file_error, checksum_if_sound
from oetrace.symbolize.binary import Binary
from oetrace.symbolize.missing import MissingError, looked_up_once

STORE_VARIABLE = "OETRACE_STORE"


class _File(NamedTuple):
    quality: Quality
    has_code: bool
    path: Path
    checksum: str


class Library:
    def __init__(self, stores: Iterable[str | os.PathLike[str]] = (), image: Path | None = None) -> None:
        """`image` is the manifest of what ran, for recordings without Build IDs. Its own store is searched too."""
        locations = [os.fspath(root) for root in stores] or list(filter(None, [os.environ.get(STORE_VARIABLE)]))
        self.stores = [open_store(location) for location in locations if not is_server(location)]
        self.image = None if image is None else Manifest.load(self._manifest_of(image))
        # Servers come last, and are asked only for what is still lacking.
        self.stores += [open_store(location) for location in locations if is_server(location)]
        self.find = looked_up_once(self._find)
        self._source_lines = cache(self._read_source)

    def _manifest_of(self, image: Path) -> Path:
        if image.is_dir() or is_export(image):
            self.stores.append(open_local(image))
            return _only_manifest(self.stores[-1])
        if not image.exists() and self.stores and len(image.parts) == 1:
            return _manifest_called(image.name, self.stores)
        folder = image.resolve().parent
        if folder.name == "manifests" and is_store(folder.parent):
            self.stores.append(Store(folder.parent))
        return image

    def _find(self, build_id: str) -> Binary:
        """Raises MissingError if no store has it."""
        reason = f"no store has Build ID {parse_build_id(build_id)}: give --store with the store of the image that ran"
        if not self.stores:
            reason = f"no store was given: name one with --store or {STORE_VARIABLE}"
        files: list[_File] = []
        faults: list[str] = []
        for store in self.stores:
            if any(file.quality == Quality.DWARF for file in files) and any(file.has_code for file in files):
                break
            sound, fault = _files_in(store, build_id)
            files += sound
            faults += [fault] if fault else []
        if not files:
            console.detail(f"Build ID {build_id} is in no store")
            raise MissingError(faults[-1] if faults else reason)
        files.sort(key=lambda file: (file.quality, file.has_code), reverse=True)
        code_path = next((file.path for file in files if file.has_code), None)
        binary = Binary(build_id, files[0].path, code_path, files[0].checksum)
        console.detail(f"Build ID {build_id} is {binary.debug_path}, with {binary.quality.name}")
        if faults and binary.quality < Quality.DWARF:
            binary.fault = faults[-1]  # The file that was passed over may have been the better one.
        return binary

    def source_line(self, binary: Binary, path: str | None, number: int | None) -> str | None:
        """None where no store has that file."""
        lines = self._source_lines(binary.build_id, path) if path else []
        return lines[number - 1].decode(errors="replace") if number and number <= len(lines) else None

    def _read_source(self, build_id: str, path: str) -> list[bytes]:
        for store in self.stores:
            if digest := store.source_list(store.checksums(build_id).sources).get(os.path.normpath(path)):
                stored = store.ready(store.source_path(digest))
                content = stored.read_bytes()
                if hashlib.sha256(content).hexdigest() != digest:
                    raise changed_file_error(store, stored)
                return content.splitlines()
        return []

    def source_files(self, build_ids: list[str]) -> dict[str, Path]:
        """All that the stores have for those files, by the paths in their DWARF."""
        files = {}
        for store in reversed(self.stores):
            for listing in {store.checksums(build_id).sources for build_id in build_ids}:
                for path, digest in store.source_list(listing).items():
                    files[path] = store.ready(store.source_path(digest))
        return files

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        return next(filter(None, (store.vdsos_of(kernel_build_id) for store in self.stores)), [])


def _files_in(store: Store, build_id: str) -> tuple[list[_File], str | None]:
    """Those that are sound, and what is wrong with another."""
    try:
        stored = store.resolve(build_id)
    except OetraceError as error:
        return [], str(error)
    if stored is None:
        return [], None
    files, fault = _checked_files(store, stored)
    if fault and store.forget(stored):
        return _checked_files(store, stored)
    return files, fault


def _checked_files(store: Store, build_id: str) -> tuple[list[_File], str | None]:
    files, fault = [], None
    try:
        paths = store.files_of(build_id) if store.resolve(build_id) else []
    except OetraceError as error:
        return [], str(error)
    for path in paths:
        try:
            files.append(_checked(store, build_id, path))
        except OetraceError as error:
            fault = str(error)
    return files, fault


def _checked(store: Store, build_id: str, path: Path) -> _File:
    """On every use, and not only when it is indexed: symbols and unwind tables are read from the file itself."""
    with ElfFile.open(path) as elf:
        elf.check_complete()
        if elf.build_id != build_id:
            raise ElfError(f"{path} is not what its name says: its Build ID is {elf.build_id}")
        checksum = checksum_if_sound(store, build_id, path)
        if checksum is None:
            raise changed_file_error(store, path)
        return _File(elf.quality, elf.has_code, path, checksum)


def _only_manifest(store: Store) -> Path:
    paths = store.manifest_paths()
    if len(paths) != 1:
        raise OetraceError(
            f"{store.name} has {len(paths)} manifests: give --image the one that 'oetrace store list' shows"
        )
    return paths[0]


def _manifest_called(name: str, stores: list[Store]) -> Path:
    """By its release, its image or its own name."""
    found = {}
    for path in (path for store in stores for path in store.manifest_paths()):
        manifest = Manifest.load(path)
        if name in (manifest.release, manifest.image, path.name, path.stem):
            found[path.name] = path
    if not found:
        raise OetraceError(f"{name} is no file, and no release or image in a store: see 'oetrace store list'")
    if len(found) > 1:
        raise OetraceError(f"{name} fits {len(found)} manifests: give --image one of {', '.join(sorted(found)[:5])}")
    return found.popitem()[1]
