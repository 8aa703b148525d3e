"""`oetrace store verify`: find each byte of a store or an export that has changed or is missing."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oetrace.base.console import Progress
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.store import layout
from oetrace.store.checksum import Checksum, sha256_of
from oetrace.store.exported import ExportedStore
from oetrace.store.layout import LINK, Store
from oetrace.store.manifest import Manifest


def manifest_fault(store: Store, path: Path) -> str | None:
    digest, recorded = sha256_of(path), store.manifest_checksum_path(path.name)
    in_name = re.search(r"-([0-9a-f]{16})\.json$", path.name)
    if in_name and not digest.startswith(in_name[1]):
        return f"{path} has changed"
    if store.has(recorded) and store.ready(recorded).read_bytes() != f"{digest}\n".encode():
        return f"{path} or {recorded} has changed"
    return None


def is_as_stored(store: Store, build_id: str, path: Path) -> bool:
    """For one of the ID's files. Without checksums, as in a plain GDB tree, there is nothing to hold against it."""
    return not store.has(store.checksums_path(build_id)) or checksum_if_sound(store, build_id, path) is not None


def checksum_if_sound(store: Store, build_id: str, path: Path) -> str | None:
    """The file's present checksum, unless the store has another for it."""
    # A writer may replace the file meanwhile, so its checksums are read before and after.
    before = store.checksums(build_id)
    checksum, after = Checksum.of(path, [*before.debug, *before.executable]), store.checksums(build_id)
    is_sound = checksum.is_sound or checksum.state in (*after.debug, *after.executable)
    return checksum.state if is_sound or not store.has(store.checksums_path(build_id)) else None


def changed_file_error(store: Store, path: Path) -> CheckFailedError:
    return CheckFailedError(f"{path} is not as it was stored: see 'oetrace store verify {store.name}'")


def faults_in_export(path: Path) -> Iterator[str]:
    """Its checksums cover every byte, and it was checked against its store when it was written."""
    with tempfile.TemporaryDirectory(prefix="oetrace-") as folder:
        store = ExportedStore(path, Path(folder))
        faults = []
        with Progress(f"Verifying {path}", len(store.export.frames)) as progress, open(os.devnull, "wb") as nowhere:
            for number, name in enumerate(store.export.frames):
                progress.update(number)
                try:
                    store.export.unpack(name, nowhere)
                except OetraceError as error:
                    faults.append(str(error))
        yield from faults or _manifest_faults(store)


def faults_in(store: Store) -> Iterator[str]:
    """What a killed writer leaves behind is no fault."""
    if not store.format_path.exists() and not (store.root / "checksums").is_dir():
        raise OetraceError(f"{store.root} has no checksums, since oetrace did not write it")
    if not store.format_path.exists() or store.format_path.read_bytes() != layout.FORMAT_CONTENT:
        yield f"{store.format_path} has changed or is missing"
    with store.holding(layout.PRUNE_LOCK):
        paths = [*store.matching(".build-id/*/*"), *store.matching("checksums/[0-9a-f][0-9a-f]/*")]
        owners = {path: path.parent.name + path.name.removesuffix(".debug").removesuffix(".json") for path in paths}
        yield from (f"{path} is no part of a store" for path, owner in owners.items() if not layout.is_build_id(owner))
        build_ids = sorted(filter(layout.is_build_id, set(owners.values())))
        source_lists: set[str] = set()
        with Progress(f"Verifying {store.root}", len(build_ids)) as progress:
            for number, build_id in enumerate(build_ids):
                progress.update(number)
                with store.holding(layout.WRITE_LOCK):
                    faults = list(_file_faults(store, build_id, source_lists))
                yield from faults
        yield from _source_faults(store, source_lists)
        yield from _manifest_faults(store)


def _is_sound(path: Path, sound: list[str | None]) -> bool:
    if path.is_symlink():
        return LINK in sound and os.readlink(path) == f"{path.name}.debug"
    return Checksum.of(path, sound).is_sound if path.is_file() else None in sound


def _file_faults(store: Store, build_id: str, source_lists: set[str]) -> Iterator[str]:
    record = store.checksums_path(build_id)
    try:
        checksums = store.checksums(build_id)
    except OetraceError as error:
        yield str(error)
        return
    if not record.exists():
        if not store.is_half_added(build_id):
            yield f"{record} is missing"
        return
    if record.read_bytes() != checksums.to_bytes():
        yield f"{record} has changed"
    source_lists.update(filter(None, [checksums.sources]))
    for path, sound in (
        (store.debug_path(build_id), checksums.debug),
        (store.executable_path(build_id), checksums.executable),
    ):
        if not _is_sound(path, sound):
            yield f"{path} {'has changed' if os.path.lexists(path) else 'is missing'}"


def _source_faults(store: Store, source_lists: set[str]) -> Iterator[str]:
    present = {path.parent.name + path.name: path for path in store.matching("sources/*/*")}
    changed = {digest for digest, path in present.items() if not _is_sound(path, [digest])}
    yield from (f"{present[digest]} has changed" for digest in sorted(changed))
    wanted = set(source_lists)
    for digest in source_lists & present.keys() - changed:
        try:
            wanted.update(store.source_list(digest).values())
        except OetraceError as error:
            yield str(error)
    yield from (f"{store.source_path(digest)} is missing" for digest in sorted(wanted - present.keys()))


def _manifest_faults(store: Store) -> Iterator[str]:
    # A checksum is written after its manifest, so it is looked for first.
    recorded = {path.name.removesuffix(".sha256") for path in store.matching("checksums/manifests/*")}
    paths = store.manifest_paths()
    yield from (
        f"{store.root}/manifests/{name} is missing" for name in sorted(recorded - {path.name for path in paths})
    )
    for path in paths:
        try:
            if fault := manifest_fault(store, path):
                raise OetraceError(fault)
            lacking = sorted(each for each in Manifest.load(path).build_ids() if not store.has(store.debug_path(each)))
        except OetraceError as error:
            yield str(error)
            continue
        yield from (f"{store.debug_path(build_id)} is missing, and {path.name} needs it" for build_id in lacking)
