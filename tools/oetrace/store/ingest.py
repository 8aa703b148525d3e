"""`oetrace store add`: put loose files, other stores and root file systems into a store."""

from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from oetrace.console import Progress
from oetrace.elf import ElfError, ElfFile, Quality
from oetrace.errors import OetraceError
from oetrace.store import sources
from oetrace.store.layout import Store, is_store
from oetrace.store.manifest import Manifest, ShippedFile
from oetrace.store.writer import Candidate, StoreWriter, sha256_of

NO_BUILD_ID = "it has no Build ID: link it with -Wl,--build-id"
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

    def count(self, changed: bool) -> None:
        self.added += changed
        self.known += not changed


def add_path(writer: StoreWriter, path: Path, tally: Tally, *, only: Container[str] | None = None) -> None:
    """Add every ELF file under `path`, or `only` those Build IDs, which a manifest is about to name."""
    if (path / "store.json").is_file():
        merge_store(writer, Store(path), tally)
        return
    with Progress(f"Files read from {path.name}") as progress:
        for number, found in enumerate(sources.elf_files(path)):
            progress.update(number)
            try:
                candidate = Candidate.inspect(found.path, found.name)
            except ElfError as error:
                if found.path == path:
                    raise
                tally.skipped.append(str(error))
                continue
            if candidate.build_id is None:
                tally.skipped.append(f"{found.name}: {NO_BUILD_ID}")
            elif only is None or candidate.build_id in only:
                tally.count(writer.add(candidate, loose=only is None))


def merge_store(writer: StoreWriter, source: Store, tally: Tally, *, manifests: bool = True) -> None:
    manifest_paths = source.manifest_paths() if manifests else []
    for path in manifest_paths:
        Manifest.load(path)
    build_ids = list(source.build_ids())
    with Progress(f"Merging {source.root.name}", len(build_ids)) as progress:
        for number, build_id in enumerate(build_ids):
            progress.update(number)
            loose = source.checksums(build_id).loose
            changes = [writer.add(Candidate.inspect(f), loose=loose, link=True) for f in source.files_of(build_id)]
            tally.count(any(changes))
    for path in manifest_paths:
        writer.copy_manifest(path)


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
                tally.count(writer.add(candidate))
    except OetraceError as error:
        entry.reason = str(error).replace(str(path), entry.paths[0])
    if entry.build_id is None:
        entry.reason = entry.reason or NO_BUILD_ID
        tally.skipped.append(f"{entry.paths[0]}: {entry.reason}")


def stored_quality(store: Store, build_id: str) -> Quality:
    with ElfFile.open(store.debug_path(build_id)) as elf:
        return elf.quality


def grade(store: Store, files: list[ShippedFile]) -> None:
    """Set each file's quality and reason from what the store now holds for it."""
    for file in files:
        if file.build_id:
            quality = stored_quality(store, file.build_id)
            file.quality, file.reason = quality.label, _REASONS.get(quality)
