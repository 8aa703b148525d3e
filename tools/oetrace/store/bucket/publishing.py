"""`oetrace store export -o s3://…`: send what the bucket lacks, and then the index that makes it visible."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oetrace.base.console import Progress
from oetrace.base.errors import CheckFailedError
from oetrace.store import layout
from oetrace.store.bucket.index import Index, StoredFile, load_index
from oetrace.store.bucket.objects import INDEXES, OBJECTS, THREADS, Bucket
from oetrace.store.checksum import sha256_of
from oetrace.store.export import no_sources_error
from oetrace.store.layout import Store
from oetrace.store.releases import Choice, build_ids_of
from oetrace.store.verify import changed_file_error, is_as_stored, manifest_fault
from oetrace.store.writer import Candidate


def publish(store: Store, choice: Choice, url: str, *, with_sources: bool) -> tuple[int, int]:
    """How many files were sent, and how many were there. Damage is an error, so that it does not spread."""
    bucket = Bucket(url)
    there = load_index(bucket)
    with store.holding(layout.PRUNE_LOCK):
        index, paths = _contents(store, choice, with_sources)
        sent = _send(bucket, store, paths)
    news = Index(
        {key: new for key, files in index.files.items() if (new := sorted({*files} - {*there.files.get(key, [])}))},
        dict(index.source_lists.items() - there.source_lists.items()),
        dict(index.manifests.items() - there.manifests.items()),
    )
    if news != Index():
        content = news.to_bytes()
        bucket.put(INDEXES, hashlib.sha256(content).hexdigest(), io.BytesIO(content))
    return sent, len(paths) - sent


def _contents(store: Store, choice: Choice, with_sources: bool) -> tuple[Index, dict[str, Path]]:
    """With the path of each object."""
    index, paths, manifests = Index(), {}, choice.among(store)
    build_ids = set(build_ids_of(store, manifests, choice))
    for path, manifest in manifests.items():
        if fault := manifest_fault(store, path):
            raise CheckFailedError(fault)
        build_ids |= manifest.build_ids()
        index.manifests[path.name] = sha256_of(path)
        paths[index.manifests[path.name]] = path
    with Progress(f"Reading {store.name}", len(build_ids)) as progress:
        for number, build_id in enumerate(sorted(build_ids)):
            progress.update(number)
            files = _files_of(store, build_id)
            index.files[build_id] = list(files)
            paths.update((file.sha256, path) for file, path in files.items())
            if with_sources and (listing := store.checksums(build_id).sources):
                index.source_lists[build_id] = listing
    if with_sources and not index.source_lists:
        raise no_sources_error(store)
    for listing in set(index.source_lists.values()):
        for digest in (listing, *store.source_list(listing).values()):
            paths[digest] = store.ready(store.source_path(digest))
    return index, paths


def _files_of(store: Store, build_id: str) -> dict[StoredFile, Path]:
    if not store.has(store.debug_path(build_id)):
        raise CheckFailedError(f"{store.name} lacks {build_id}: see 'oetrace store verify'")
    files = {}
    for path in store.files_of(build_id):
        if not is_as_stored(store, build_id, path):
            raise changed_file_error(store, path)
        candidate = Candidate.inspect(path)
        files[StoredFile(int(candidate.quality), candidate.has_code, candidate.size, sha256_of(path))] = path
    return files


def _send(bucket: Bucket, store: Store, paths: dict[str, Path]) -> int:
    def send(digest: str) -> bool:
        with paths[digest].open("rb") as file:
            # Once it is open, a writer may replace it.
            found = hashlib.sha256()
            while chunk := file.read(1 << 20):
                found.update(chunk)
            if found.hexdigest() != digest:
                raise changed_file_error(store, paths[digest])
            file.seek(0)
            return bucket.put(OBJECTS, digest, file)

    sent, pool = 0, ThreadPoolExecutor(THREADS)
    try:
        with Progress(f"Sending to {bucket.url}", len(paths)) as progress:
            for number, was_sent in enumerate(pool.map(send, paths)):
                progress.update(number)
                sent += was_sent
    finally:
        pool.shutdown(cancel_futures=True)
    return sent
