"""What a bucket holds: the sum of all its indexes."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field

from oetrace.base import caching, typed_json
from oetrace.base.errors import OetraceError
from oetrace.store.bucket.objects import INDEXES, THREADS, Bucket
from oetrace.store.checksum import SHA256
from oetrace.store.layout import is_build_id
from oetrace.store.manifest import FORMAT, MAX_JSON_BYTES

_MANIFEST_NAME = re.compile(r"[^/\0]{1,240}\.json")


@dataclass(frozen=True, order=True)
class StoredFile:
    """The richer of two is the greater."""

    quality: int
    has_code: bool
    size: int
    sha256: str


@dataclass
class Index:
    files: dict[str, list[StoredFile]] = field(default_factory=dict)  # These two are by Build ID.
    source_lists: dict[str, str] = field(default_factory=dict)
    manifests: dict[str, str] = field(default_factory=dict)  # The SHA-256 of each, by its name.

    def to_bytes(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, sort_keys=True).encode() + b"\n"

    def add(self, other: "Index") -> None:
        for build_id, files in other.files.items():
            self.files.setdefault(build_id, []).extend(files)
        self.source_lists.update(other.source_lists)
        self.manifests.update(other.manifests)


def load_index(bucket: Bucket) -> Index:
    whole = Index()
    with ThreadPoolExecutor(THREADS) as pool:
        for index in pool.map(lambda digest: _one_index(bucket, digest), bucket.digests_in(INDEXES)):
            whole.add(index)
    return whole


def _one_index(bucket: Bucket, digest: str) -> Index:
    name, cache_name = f"{bucket.url}/{INDEXES}/{digest}.zst", f"bucket-indexes/{digest}"
    content = bytes(caching.load(cache_name) or b"")
    if not content:
        content = bucket.content(INDEXES, digest, MAX_JSON_BYTES)
        caching.save(cache_name, content)
    try:
        document = json.loads(content)
        if document["format"] > FORMAT:
            raise OetraceError(f"{name} has format {document['format']}, and this oetrace reads {FORMAT}: upgrade it")
        index = typed_json.convert(Index, document)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise OetraceError(f"{name} is damaged: {error}") from None
    digests = [file.sha256 for files in index.files.values() for file in files]
    digests += [*index.source_lists.values(), *index.manifests.values()]
    # These become paths in the cache.
    if not (
        all(map(is_build_id, [*index.files, *index.source_lists]))
        and all(index.files.values())
        and all(map(SHA256.fullmatch, digests))
        and all(map(_MANIFEST_NAME.fullmatch, index.manifests))
    ):
        raise OetraceError(f"{name} is damaged: it has names that no store has")
    return index
