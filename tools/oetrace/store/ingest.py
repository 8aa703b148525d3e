"""`oetrace store add`: put loose files, other stores and root file systems into a store."""

import tempfile
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.codecs.elf import ElfError, ElfFile, Quality
from oetrace.store import sources
from oetrace.store.checksum import sha256_of
from oetrace.store.export_file import is_export
from oetrace.store.exported import ExportedStore, refuse_if_index_is_lost
from oetrace.store.layout import FORMAT_FILE, PRUNE_LOCK, Checksums, Store, is_store
from oetrace.store.manifest import Manifest, ShippedFile
from oetrace.store.source_files import copy_sources
from oetrace.store.threads import side_by_side
from oetrace.store.verify import is_as_stored, manifest_fault
from oetrace.store.writer import Candidate, StoreWriter

NO_BUILD_ID = "it has no Build ID: link it with -Wl,--build-id"
OBJECT_FILE = "it is an object file, which runs only as part of a program"
_WORTH_A_THREAD_BYTES = 1 << 18  # A smaller file is mostly work for Python, which runs one thread at a time.
_REASONS = {
    Quality.SYMTAB: "it has a symbol table but no DWARF",
    Quality.DYNSYM: "it is stripped, and has only its dynamic symbols",
    Quality.NONE: "it is stripped, and has no symbols",
}


@dataclass
class Tally:
    added: int = 0
    known: int = 0
    skipped: list[str] = field(default_factory=list)  # Why, for each ELF file that could not be stored.
    build_ids: set[str] = field(default_factory=set)

    def count(self, build_id: str, changed: bool) -> None:
        self.build_ids.add(build_id)
        self.added += changed
        self.known += not changed


def add_path(
    writer: StoreWriter, path: Path, tally: Tally, *, in_manifest: Container[str] = (), only_those: bool = False
) -> None:
    """Add the ELF files under `path`. `in_manifest` are the Build IDs that a manifest is about to name."""
    if (path / FORMAT_FILE).is_file():
        merge_store(writer, Store(path), tally)
        return
    if is_export(path):
        with tempfile.TemporaryDirectory(prefix="oetrace-") as folder:
            merge_store(writer, ExportedStore(path, Path(folder)), tally)
        return
    if path.is_file() and not only_those:
        refuse_if_index_is_lost(path)
    with Progress(f"Files read from {path.name}") as progress, side_by_side(tally.count) as queue:
        for number, found in enumerate(sources.elf_files(path)):
            progress.update(number)
            try:
                candidate = Candidate.inspect(found.path, found.name)
            except ElfError as error:
                if found.path == path:
                    raise
                tally.skipped.append(str(error))
                continue
            build_id = candidate.build_id
            if build_id is None:
                tally.skipped.append(f"{found.name}: {OBJECT_FILE if candidate.is_object_file else NO_BUILD_ID}")
            elif not only_those or build_id in in_manifest:
                add = partial(writer.add, candidate, loose=build_id not in in_manifest)
                if found.lasts and candidate.size > _WORTH_A_THREAD_BYTES:
                    queue.run_later(build_id, add)
                else:
                    queue.run_now(build_id, add)


def merge_store(writer: StoreWriter, source: Store, tally: Tally, *, manifests: bool = True) -> None:
    """Damage in `source` is an error, so that it does not spread."""
    with source.holding(PRUNE_LOCK):
        manifest_paths = source.manifest_paths() if manifests else []
        build_ids = list(source.build_ids())
        for path in manifest_paths:
            if fault := manifest_fault(source, path):
                raise OetraceError(fault)
            if lacking := Manifest.load(path).build_ids().difference(build_ids):
                raise OetraceError(f"{source.name} lacks {min(lacking)}, which its {path.name} needs")
        copied = set()
        with Progress(f"Merging {source.name}", len(build_ids)) as progress:
            for number, build_id in enumerate(build_ids):
                progress.update(number)
                theirs = source.checksums(build_id)
                tally.count(build_id, _merge_files(writer, source, build_id, theirs))
                if theirs.sources:
                    if theirs.sources not in copied:
                        copy_sources(writer, source, theirs.sources)
                        copied.add(theirs.sources)
                    writer.set_sources(build_id, theirs.sources)
        for path in manifest_paths:
            writer.copy_manifest(path)


def _merge_files(writer: StoreWriter, source: Store, build_id: str, theirs: Checksums) -> bool:
    ours = writer.store.checksums(build_id)
    is_same = (ours.debug, ours.executable) == (theirs.debug, theirs.executable) and len(ours.debug) == 1
    if is_same and ours.debug[0] and ours.loose >= theirs.loose and writer.store.debug_path(build_id).is_file():
        return False
    changed = False
    for path in source.files_of(build_id):
        candidate, label = Candidate.inspect(path), f"{path.name} of {source.name}"
        if candidate.build_id != build_id or not is_as_stored(source, build_id, path):
            raise OetraceError(f"{label} is not as it was stored: see 'oetrace store verify'")
        changed |= writer.add(candidate, loose=theirs.loose, link=True)
        if isinstance(source, ExportedStore):
            path.unlink()  # An export may be much larger than the temporary folder.
    return changed


def add_root(writer: StoreWriter, root: Path, tally: Tally) -> list[ShippedFile]:
    """Add the ELF files of a root file system, and return its entries for a manifest."""
    if not root.is_dir() or is_store(root):
        raise OetraceError(f"{root} is not a root file system: --name needs the folder that the device mounts as /")
    by_hash: dict[str, ShippedFile] = {}
    with Progress(f"Files read from {root.name}") as progress:
        for number, path in enumerate(filter(sources.is_elf_or_module, sources.regular_files(root))):
            progress.update(number)
            digest, name = sha256_of(path), f"/{path.relative_to(root)}"
            if digest in by_hash:
                by_hash[digest].paths.append(name)
            else:
                by_hash[digest] = ShippedFile([name], digest, None, Quality.NONE.label)
                _add_shipped(writer, path, by_hash[digest], tally)
    files = list(by_hash.values())
    grade(writer.store, files)
    return files


def _add_shipped(writer: StoreWriter, path: Path, entry: ShippedFile, tally: Tally) -> None:
    try:
        for found in sources.elf_files(path):
            candidate = Candidate.inspect(found.path, entry.paths[0])
            entry.build_id = candidate.build_id
            if candidate.build_id:
                tally.count(candidate.build_id, writer.add(candidate))
            elif candidate.is_object_file:
                entry.reason = OBJECT_FILE
    except OetraceError as error:
        entry.reason = str(error).replace(str(path), entry.paths[0])
    if entry.build_id is None:
        entry.reason = entry.reason or NO_BUILD_ID
        tally.skipped.append(f"{entry.paths[0]}: {entry.reason}")


def stored_quality(store: Store, build_id: str) -> Quality:
    with ElfFile.open(store.ready(store.debug_path(build_id))) as elf:
        return elf.quality


def grade(store: Store, files: list[ShippedFile]) -> None:
    """Set each file's quality and reason from what the store now holds for it."""
    for file in files:
        if file.build_id:
            quality = stored_quality(store, file.build_id)
            file.quality, file.reason = quality.label, _REASONS.get(quality)
