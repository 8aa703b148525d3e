"""`oetrace store export`: one archive whose bytes depend on nothing but what it holds."""

import hashlib
import io
import os
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from oetrace.base.console import Progress
from oetrace.base.errors import CheckFailedError
from oetrace.store import layout
from oetrace.store.checksum import Checksum
from oetrace.store.export_file import ExportWriter, Tapped
from oetrace.store.layout import LINK, Checksums, Store
from oetrace.store.releases import Choice, build_ids_of
from oetrace.store.verify import changed_file_error, manifest_fault


def write_export(store: Store, choice: Choice, destination: BinaryIO, *, with_sources: bool) -> int:
    """Returns the number of Build IDs. Damage in the store is an error, so that no archive vouches for it."""
    export = _Export(store, ExportWriter(destination))
    with store.holding(layout.PRUNE_LOCK):
        manifests = choice.among(store)
        # A file that a manifest names must be there, whether or not the store lists it.
        build_ids = sorted(
            {*build_ids_of(store, manifests, choice), *(i for m in manifests.values() for i in m.build_ids())}
        )
        export.writer.add_bytes(layout.FORMAT_FILE, layout.FORMAT_CONTENT)
        with Progress(f"Exporting {store.name}", len(build_ids)) as progress:
            for number, build_id in enumerate(build_ids):
                progress.update(number)
                export.add_build_id(build_id, with_sources=with_sources, is_loose=not choice)
        if with_sources and not export.source_lists:
            raise no_sources_error(store)
        export.add_sources()
        for path in manifests:
            export.add_manifest(path)
    export.writer.finish()
    return len(build_ids)


def no_sources_error(store: Store) -> CheckFailedError:
    return CheckFailedError(
        f'{store.name} has no sources for these files: build with SYMBOL_STORE_SOURCES = "1", '
        "or give --sources to 'oetrace store add'"
    )


class _Export:
    def __init__(self, store: Store, writer: ExportWriter) -> None:
        self.writer = writer
        self.source_lists: set[str] = set()
        self._store = store

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._store.root))

    def _add_file(self, path: Path, file: io.BufferedReader, sound: list[str | None] | None) -> str:
        checksum = Checksum(sound or ())
        self.writer.add(self._name(path), Tapped(file, checksum.update), os.fstat(file.fileno()).st_size)
        if sound is not None and not checksum.is_sound:
            raise changed_file_error(self._store, path)
        return checksum.state

    def add_build_id(self, build_id: str, *, with_sources: bool, is_loose: bool) -> None:
        store = self._store
        debug, executable = store.debug_path(build_id), store.executable_path(build_id)
        with ExitStack() as stack:
            # Once they are open, a writer may replace them.
            with store.holding(layout.WRITE_LOCK):
                held, is_recorded = store.checksums(build_id), store.has(store.checksums_path(build_id))
                files = {path: stack.enter_context(path.open("rb")) for path in store.files_of(build_id)}
            if debug not in files:
                raise CheckFailedError(f"{debug} is missing: see 'oetrace store verify {store.name}'")
            written = Checksums([self._add_file(debug, files[debug], held.debug if is_recorded else None)])
            if executable in files:
                written.executable = [
                    self._add_file(executable, files[executable], held.executable if is_recorded else None)
                ]
            elif LINK in held.executable or executable.is_symlink():
                self.writer.add(self._name(executable), io.BytesIO(), 0, link=debug.name)
                written.executable = [LINK]
        written.loose = is_loose and (held.loose or not is_recorded)
        if with_sources and held.sources:
            written.sources = held.sources
            self.source_lists.add(held.sources)
        self.writer.add_bytes(self._name(store.checksums_path(build_id)), written.to_bytes())

    def add_sources(self) -> None:
        listed = {digest for each in self.source_lists for digest in self._store.source_list(each).values()}
        for digest in sorted(listed | self.source_lists):
            with self._store.ready(path := self._store.source_path(digest)).open("rb") as file:
                self._add_file(path, file, [digest])

    def add_manifest(self, path: Path) -> None:
        if fault := manifest_fault(self._store, path):
            raise CheckFailedError(fault)
        content = path.read_bytes()
        self.writer.add_bytes(self._name(path), content)
        checksum = f"{hashlib.sha256(content).hexdigest()}\n".encode()
        self.writer.add_bytes(self._name(self._store.manifest_checksum_path(path.name)), checksum)
