"""A bucket, read as a store. A file is fetched into the cache when it is first wanted."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path

from oetrace.base import atomic, console
from oetrace.base.caching import writable_cache
from oetrace.base.errors import OetraceError
from oetrace.store.bucket.index import load_index
from oetrace.store.bucket.objects import OBJECTS, Bucket, DamagedObjectError
from oetrace.store.checksum import sha256_of
from oetrace.store.layout import LINK, Checksums, Store
from oetrace.store.sources import MAX_ELF_BYTES


class BucketStore(Store):
    def __init__(self, url: str) -> None:
        self._bucket = Bucket(url)
        self._index = load_index(self._bucket)
        if not (self._index.files or self._index.manifests):
            raise OetraceError(f"there is no store at {url}: 'oetrace store export STORE -o {url}' publishes one")
        super().__init__(writable_cache("buckets", self._bucket.identity))
        self.name = self._bucket.url
        self._checked: set[Path] = set()
        self._digests = {self.root / "manifests" / name: digest for name, digest in self._index.manifests.items()}
        self._checksums: dict[Path, Checksums] = {}
        for build_id in self._index.files:
            self._choose_files(build_id)

    def _choose_files(self, build_id: str) -> None:
        """Builders may have published different files with one Build ID, such as a stripped and a whole one."""
        files = self._index.files[build_id]
        best, runtime = max(files), max((file for file in files if file.has_code), default=None)
        checksums = Checksums([best.sha256], [LINK if best.has_code else None], False)
        checksums.sources = self._index.source_lists.get(build_id)
        self._digests[self.debug_path(build_id)] = best.sha256
        if runtime and not best.has_code:
            self._digests[self.executable_path(build_id)] = runtime.sha256
            checksums.executable = [runtime.sha256]
        self._checksums[self.checksums_path(build_id)] = checksums

    def _digest_of(self, path: Path) -> str | None:
        return path.parent.name + path.name if path.parent.parent == self.root / "sources" else self._digests.get(path)

    def checksums(self, build_id: str) -> Checksums:
        return self._checksums.get(self.checksums_path(build_id)) or Checksums()

    def has(self, path: Path) -> bool:
        return path in self._checksums or self._digest_of(path) is not None

    def ready(self, path: Path) -> Path:
        digest = self._digest_of(path)
        if digest and path not in self._checked and not (path.is_file() and sha256_of(path) == digest):
            path.parent.mkdir(parents=True, exist_ok=True)
            with console.Progress(f"Fetching {path.name}"), atomic.replacing(path) as file:
                self._bucket.get(OBJECTS, digest, file, MAX_ELF_BYTES)
        self._checked.add(path)
        return path

    def matching(self, pattern: str) -> list[Path]:
        names = (str(path.relative_to(self.root)) for path in self._digests)
        return [self.root / name for name in sorted(fnmatch.filter(names, pattern))]

    def faults(self) -> Iterator[str]:
        """Fetches every object that an index leads to."""
        index, lists = self._index, set(self._index.source_lists.values())
        digests = {file.sha256 for files in index.files.values() for file in files} | {*index.manifests.values()}
        for listing in sorted(lists):
            try:
                digests.update(self.source_list(listing).values())
            except DamagedObjectError:
                continue  # It is reported below.
        with console.Progress(f"Verifying {self.name}", len(digests)) as progress, open(os.devnull, "wb") as nowhere:
            for number, digest in enumerate(sorted(digests | lists)):
                progress.update(number)
                try:
                    self._bucket.get(OBJECTS, digest, nowhere, MAX_ELF_BYTES)
                except DamagedObjectError as error:
                    yield str(error)
