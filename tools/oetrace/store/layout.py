"""Where things are in a store, and reading them. Nothing here writes, since a store may be read-only."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from oetrace.base.errors import OetraceError
from oetrace.store.checksum import SHA256
from oetrace.store.manifest import FORMAT, MAX_JSON_BYTES, Manifest, Vdso, load_versioned_json, parse_build_id

LINK = "link"
FORMAT_FILE, FORMAT_CONTENT = "store.json", json.dumps({"format": FORMAT}).encode() + b"\n"
# One writer at a time holds the first. All who count on files staying share the second, which `prune` takes alone.
WRITE_LOCK, PRUNE_LOCK = ".lock", ".prune-lock"
_PERF_BUILD_ID_DIGITS = 40


@dataclass
class Checksums:
    """The states in which the two files of a Build ID are sound: a checksum, LINK, or None for no file.

    Each list has one state, or more while a writer is replacing the file.
    """

    debug: list[str | None] = field(default_factory=lambda: [None])
    executable: list[str | None] = field(default_factory=lambda: [None])
    loose: bool = False  # Added outside any manifest.
    sources: str | None = None  # The SHA-256 of the list of its source files.

    def to_bytes(self) -> bytes:
        return json.dumps({key: value for key, value in vars(self).items() if value is not None}).encode() + b"\n"


class Store:
    """A folder laid out as docs/store.md describes. A plain GDB tree, such as /usr/lib/debug, reads as one too."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.name = str(root)
        if self.format_path.exists():
            load_versioned_json(self.format_path, "a store's format file")

    @classmethod
    def open(cls, root: str | Path) -> "Store":
        if "://" in str(root) or Path(root).is_file():
            raise OetraceError(f"{root} is not a store's folder, which 'oetrace store add' can make")
        if not Path(root).is_dir():
            raise OetraceError(f"there is no store at {root}")
        if not is_store(Path(root)):
            raise OetraceError(f"{root} is not a store: index its files with 'oetrace store add STORE {root}'")
        return cls(Path(root))

    @property
    def format_path(self) -> Path:
        return self.root / FORMAT_FILE

    @property
    def staging_path(self) -> Path:
        return self.root / ".staging"

    def executable_path(self, build_id: str) -> Path:
        return self.root / f".build-id/{build_id[:2]}/{build_id[2:]}"

    def debug_path(self, build_id: str) -> Path:
        return self.root / f".build-id/{build_id[:2]}/{build_id[2:]}.debug"

    def checksums_path(self, build_id: str) -> Path:
        return self.root / f"checksums/{build_id[:2]}/{build_id[2:]}.json"

    def staged_checksums_path(self, build_id: str) -> Path:
        return self.root / f".staging/{build_id}.json"

    def is_half_added(self, build_id: str) -> bool:
        """A new ID's checksums wait in the staging folder until its files are in place."""
        return self.staged_checksums_path(build_id).exists() and not self.checksums_path(build_id).exists()

    def manifest_checksum_path(self, name: str) -> Path:
        return self.root / f"checksums/manifests/{name}.sha256"

    def source_path(self, digest: str) -> Path:
        return self.root / f"sources/{digest[:2]}/{digest[2:]}"

    def has(self, path: Path) -> bool:
        """This and the next three are all that a store in another form has to replace."""
        return path.is_file()

    def ready(self, path: Path) -> Path:
        """Call this before opening one of the paths above."""
        return path

    def forget(self, build_id: str) -> bool:
        """Drop a cached copy, so that it is fetched again. False for a store whose files are the originals."""
        return False

    def matching(self, pattern: str) -> list[Path]:
        return sorted(self.root.glob(pattern))

    @contextmanager
    def holding(self, lock: str) -> Iterator[None]:
        """Keeps off whoever wants that lock alone. A store that has never had such a one has no file for it."""
        with ExitStack() as stack:
            with suppress(OSError):
                fcntl.flock(stack.enter_context((self.root / lock).open("rb")), fcntl.LOCK_SH)
            yield

    def resolve(self, build_id: str) -> str | None:
        """The ID under which the store has that file. perf pads short IDs with zeros and cuts long ones."""
        build_id = parse_build_id(build_id)
        for stored in with_less_padding(build_id):
            if self.has(self.debug_path(stored)):
                return stored
        if len(build_id) != _PERF_BUILD_ID_DIGITS:
            return None
        longer = self.matching(f".build-id/{build_id[:2]}/{build_id[2:]}*.debug")
        return build_id[:2] + longer[0].stem if len(longer) == 1 else None

    def find(self, build_id: str) -> Path | None:
        """The file with the best symbols for a Build ID."""
        stored = self.resolve(build_id)
        return self.ready(self.debug_path(stored)) if stored else None

    def files_of(self, build_id: str) -> list[Path]:
        """The debug file, and after it the runtime file where the two could not be combined."""
        files = [
            self.ready(path) for path in (self.debug_path(build_id), self.executable_path(build_id)) if self.has(path)
        ]
        return files[:1] if len(files) == 2 and files[0].samefile(files[1]) else files

    def build_ids(self) -> Iterator[str]:
        for path in self.matching(".build-id/[0-9a-f][0-9a-f]/*.debug"):
            if self.has(path) and is_build_id(path.parent.name + path.stem):
                yield path.parent.name + path.stem

    def checksums(self, build_id: str) -> Checksums:
        path = self.checksums_path(build_id)
        if not self.has(path):
            return Checksums()
        try:
            record = json.loads(self._small(path))
            checksums = Checksums(list(record["debug"]), list(record["executable"]), bool(record["loose"]))
            checksums.sources = record.get("sources")
            if checksums.sources is not None and not SHA256.fullmatch(checksums.sources):
                raise ValueError("sources is not a SHA-256")
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise OetraceError(f"{path} is damaged: {error}") from None
        return checksums

    def source_list(self, digest: str | None) -> dict[str, str]:
        """The SHA-256 of each source file, by the path that the DWARF has for it."""
        if digest is None:
            return {}
        path = self.source_path(digest)
        try:
            listed = dict(json.loads(self._small(path)))
            if not all(is_plain_path(name) and SHA256.fullmatch(value) for name, value in listed.items()):
                raise ValueError("it must have absolute paths, each with a SHA-256")
        except (ValueError, TypeError, AttributeError, RecursionError, FileNotFoundError) as error:
            raise OetraceError(f"{path} is not a sound list of sources: {error}") from None
        return listed

    def _small(self, path: Path) -> bytes:
        if self.ready(path).stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_JSON_BYTES >> 20} MiB")
        return path.read_bytes()

    def manifest_paths(self) -> list[Path]:
        return list(map(self.ready, self.matching("manifests/*.json")))

    def manifests(self) -> Iterator[Manifest]:
        return map(Manifest.load, self.manifest_paths())

    def images_with(self, kernel_build_id: str) -> Iterator[Manifest]:
        for path in self.manifest_paths():
            # A team's store has many manifests, and searching one is much quicker than parsing it.
            if path.stat().st_size <= MAX_JSON_BYTES and kernel_build_id.encode() in path.read_bytes():
                manifest = Manifest.load(path)
                if manifest.kernel and manifest.kernel.build_id == kernel_build_id:
                    yield manifest

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        kernels = (manifest.kernel for manifest in self.images_with(kernel_build_id))
        return next((kernel.vdsos for kernel in kernels if kernel and kernel.vdsos), [])


def is_store(path: Path) -> bool:
    return (path / FORMAT_FILE).is_file() or (path / ".build-id").is_dir()


def is_build_id(text: str) -> bool:
    with suppress(OetraceError):
        return parse_build_id(text) == text
    return False


def is_plain_path(path: str) -> bool:
    """Absolute, and such that it stays inside any folder that it is put under."""
    first, *parts = path.split("/")
    return not first and bool(parts) and "\0" not in path and not {"", ".", ".."} & set(parts)


def with_less_padding(build_id: str) -> Iterator[str]:
    """The ID, and then what it may have been before perf padded it, longest first."""
    yield build_id
    for digits in range(_PERF_BUILD_ID_DIGITS - 2, 2, -2) if len(build_id) == _PERF_BUILD_ID_DIGITS else ():
        if build_id[digits:].strip("0"):
            break
        yield build_id[:digits]
