"""Find the best file for a Build ID among the user's stores."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import combinations
from pathlib import Path

from oetrace.base import caching, console
from oetrace.base.errors import OetraceError
from oetrace.binaries.elf import Quality
from oetrace.store.backends.directory import is_store
from oetrace.store.candidate import StoredFile
from oetrace.store.errors import UnavailableError
from oetrace.store.export_file import is_export
from oetrace.store.interface import Store, SymbolSource
from oetrace.store.manifest import Manifest, Vdso, parse_build_id
from oetrace.store.opening import open_source, open_store
from oetrace.store.partitions import as_one_image
from oetrace.store.variants import by_code, why_ambiguous, worth_keeping
from oetrace.symbolize.binary import Binary
from oetrace.symbolize.extents import Extents
from oetrace.symbolize.layout import Fit
from oetrace.symbolize.missing import MissingError, looked_up_once

STORE_VARIABLE = "OETRACE_STORE"


class Library:
    def __init__(self, stores: Iterable[str | os.PathLike[str]] = (), image: Path | None = None) -> None:
        """`image` is the manifest of what ran, for recordings without Build IDs. Its own store is searched too."""
        locations = [os.fspath(root) for root in stores] or list(filter(None, [os.environ.get(STORE_VARIABLE)]))
        caching.limits()  # A bad setting is refused here, and not taken for a fault of some file.
        self.stores: list[SymbolSource] = [part for each in locations for part in open_source(each).parts]
        self._failed: set[str] = set()
        self.image = None if image is None else self._manifest_of(image)
        self.stores.sort(key=lambda store: store.is_remote)
        if len(self.stores) == 1:
            self.stores[0].connect()  # Where there are others, they may have all that is needed.
        self.layouts = looked_up_once(self._first_layouts)
        self.every_layout = looked_up_once(self._every_layout)
        self.extents = cache(Extents)
        self._binary = cache(Binary)
        self._source_lines = cache(self._read_lines)

    def _listable(self) -> list[Store]:
        return [store for store in self.stores if isinstance(store, Store)]

    @contextmanager
    def _unless_unavailable(self, store: SymbolSource) -> Iterator[None]:
        """A bucket or a server that fails is passed over, with one warning."""
        try:
            yield
        except UnavailableError as error:
            self._warn_once(store, error)

    def _warn_once(self, store: SymbolSource, error: OetraceError) -> None:
        if store.name not in self._failed:
            self._failed.add(store.name)
            console.warn(str(error))

    def _manifest_of(self, image: Path) -> Manifest:
        if image.is_dir() or is_export(image):
            self.stores.append(store := open_store(image))
            return _only_manifest(store)
        if not image.exists() and self._listable() and len(image.parts) == 1:
            return self._manifest_called(image.name)
        folder = image.resolve().parent
        if folder.name == "manifests" and is_store(folder.parent):
            self.stores.append(open_store(folder.parent))
        return Manifest.load(image)

    def _manifest_called(self, wanted: str) -> Manifest:
        """By its release, its image or its own name."""
        found, outage = {}, None
        for store in self._listable():
            try:
                for name in store.manifest_names():
                    manifest = store.manifest(name)
                    if wanted in (manifest.release, manifest.image, name, name.removesuffix(".json")):
                        found[name] = manifest
            except UnavailableError as error:
                outage = error
        if not found:
            raise outage or OetraceError(
                f"{wanted} is no file, and no release or image in a store: see 'oetrace store list'"
            )
        if not (image := as_one_image(list(found.values()))):
            raise OetraceError(
                f"{wanted} fits {len(found)} manifests: give --image one of {', '.join(sorted(found)[:5])}"
            )
        if outage:
            console.warn(str(outage))
        return image

    def find(self, build_id: str) -> Binary:
        """For what goes by virtual addresses, which all layouts of one code share. Raises MissingError."""
        first, *others = self.layouts(build_id)
        if any(other.debug_path != first.debug_path for other in others):
            raise MissingError(why_ambiguous(build_id))
        return first

    def best_fitting(self, build_id: str, fit: Callable[[Binary], Fit]) -> tuple[Fit, list[Binary]]:
        """The best fit among its layouts, and those that have it. Further stores are asked until one is whole."""
        for search in (self.layouts, self.every_layout):
            fits = {binary: fit(binary) for binary in search(build_id)}
            if (best := max(fits.values())) == Fit.WHOLE:
                break
        return best, [binary for binary in fits if fits[binary] == best]

    def _first_layouts(self, build_id: str) -> list[Binary]:
        """Those of every store that is quick to ask, since two may have different code under the ID.

        Others are asked only while DWARF or code is lacking. Raises MissingError if no store has any.
        """
        reason = (
            f"no store has Build ID {parse_build_id(build_id)}: "
            "give --store with the store of the image that ran, or the unstripped file"
        )
        if not self.stores:
            reason = f"no store was given: name one with --store or {STORE_VARIABLE}"
        files: list[StoredFile] = []
        faults: list[str] = []
        for store in self.stores:
            is_whole = any(file.quality == Quality.DWARF for file in files) and any(file.has_code for file in files)
            if is_whole and not store.is_quick:
                continue
            found = store.look_up(build_id)
            files += found.files
            faults += [str(found.fault)] if found.fault else []
        if not files:
            console.detail(f"Build ID {build_id} is in no store")
            raise MissingError(faults[-1] if faults else reason)
        binaries = self._binaries_of(build_id, files)
        for binary in binaries:
            console.detail(f"Build ID {build_id} is {binary.debug_path}, with {binary.quality.name}")
            if faults and binary.quality < Quality.DWARF:
                binary.fault = faults[-1]  # The file that was passed over may have been the better one.
        return binaries

    def _every_layout(self, build_id: str) -> list[Binary]:
        files: list[StoredFile] = []
        for store in self.stores:
            found = store.look_up_every_layout(build_id)
            files += found.files
            if found.fault:
                self._warn_once(store, found.fault)
        return self._binaries_of(build_id, files) or self.layouts(build_id)

    def _binaries_of(self, build_id: str, files: list[StoredFile]) -> list[Binary]:
        """One for each layout, with the best symbols that there are for its code."""
        binaries = []
        for code in by_code(worth_keeping(files)):
            paths: list[Path | None] = [file.path for file in code if file.has_code]
            binaries += [self._binary(build_id, code[0].path, path, code[0].checksum) for path in paths or [None]]
        # Nothing tells such codes apart: not a debug file, and mostly not a mapping.
        for one, other in combinations(binaries, 2):
            if one.debug_path != other.debug_path and one.code_places == other.code_places != []:
                raise MissingError(why_ambiguous(build_id))
        return binaries

    def source_line(self, binary: Binary, path: str | None, number: int | None) -> str | None:
        """None where no store has that file."""
        lines = self._source_lines(binary.build_id, path) if path else []
        return lines[number - 1].decode(errors="replace") if number and number <= len(lines) else None

    def _read_lines(self, build_id: str, path: str) -> list[bytes]:
        return (self.source_file(build_id, path) or b"").splitlines()

    def source_file(self, build_id: str, path: str) -> bytes | None:
        for store in self.stores:
            with self._unless_unavailable(store):
                if (content := store.source_file(build_id, path)) is not None:
                    return content
        return None

    @property
    def has_unlisted_sources(self) -> bool:
        """Whether `source_file` may find more than `source_files` lists."""
        return any(store.is_remote and not isinstance(store, Store) for store in self.stores)

    def source_files(self, build_ids: list[str]) -> dict[str, Path]:
        """All that the stores list for those files, by the paths in their DWARF."""
        files: dict[str, Path] = {}
        for store in self._listable():
            with self._unless_unavailable(store):
                for build_id in build_ids:
                    for path, digest in store.sources_of(build_id).items():
                        if path not in files:
                            files[path] = store.source_on_disk(digest)
        return files

    def images_with(self, kernel_build_id: str) -> list[Manifest]:
        images: list[Manifest] = []
        for store in self._listable():
            with self._unless_unavailable(store):
                images += store.images_with(kernel_build_id)
        return images

    def releases_by_build_id(self) -> dict[str, set[str]]:
        releases: dict[str, set[str]] = {}
        for store in self._listable():
            with self._unless_unavailable(store):
                for manifest in store.manifests():
                    for build_id in manifest.build_ids():
                        releases.setdefault(build_id, set()).add(manifest.release)
        return releases

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        for store in self.stores:
            with self._unless_unavailable(store):
                if vdsos := store.vdsos_of(kernel_build_id):
                    return vdsos
        return []


def _only_manifest(store: Store) -> Manifest:
    names = store.manifest_names()
    if not (image := as_one_image(list(map(store.manifest, names)))):
        raise OetraceError(
            f"{store.name} has {len(names)} manifests: give --image the one that 'oetrace store list' shows"
        )
    return image
