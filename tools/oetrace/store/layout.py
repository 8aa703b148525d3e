"""Where things are in a store, and reading them. Nothing here writes, since a store may be read-only."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from oetrace.errors import OetraceError
from oetrace.store.manifest import Manifest, load_versioned_json, parse_build_id

LINK = "link"
_PERF_BUILD_ID_DIGITS = 40


@dataclass
class Checksums:
    """The states in which the two files of a Build ID are sound: a SHA-256, LINK, or None for no file.

    Each list has one state, or two while a writer is replacing the file.
    """

    debug: list[str | None] = field(default_factory=lambda: [None])
    executable: list[str | None] = field(default_factory=lambda: [None])
    loose: bool = False  # Added outside any manifest.


class Store:
    """A folder laid out as docs/store.md describes. A plain GDB tree, such as /usr/lib/debug, reads as one too."""

    def __init__(self, root: Path) -> None:
        self.root = root
        if self.format_path.exists():
            load_versioned_json(self.format_path, "a store's format file")

    @classmethod
    def open(cls, root: str | Path) -> "Store":
        if "://" in str(root) or Path(root).is_file():
            raise OetraceError(f"{root} is not a store: a store is a folder, which 'oetrace store add' can make")
        if not Path(root).is_dir():
            raise OetraceError(f"there is no store at {root}")
        if not is_store(Path(root)):
            raise OetraceError(f"{root} is not a store: index its files with 'oetrace store add STORE {root}'")
        return cls(Path(root))

    @property
    def format_path(self) -> Path:
        return self.root / "store.json"

    def executable_path(self, build_id: str) -> Path:
        return self.root / ".build-id" / build_id[:2] / build_id[2:]

    def debug_path(self, build_id: str) -> Path:
        return self.root / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"

    def checksums_path(self, build_id: str) -> Path:
        return self.root / "checksums" / build_id[:2] / f"{build_id[2:]}.json"

    def resolve(self, build_id: str) -> str | None:
        """The ID under which the store has that file. perf pads short IDs with zeros and cuts long ones."""
        build_id = parse_build_id(build_id)
        if self.debug_path(build_id).is_file():
            return build_id
        if len(build_id) != _PERF_BUILD_ID_DIGITS:
            return None
        for digits in range(_PERF_BUILD_ID_DIGITS - 2, 2, -2):
            if build_id[digits:].strip("0"):
                break
            if self.debug_path(build_id[:digits]).is_file():
                return build_id[:digits]
        longer = list(self.debug_path(build_id).parent.glob(f"{build_id[2:]}*.debug"))
        return build_id[:2] + longer[0].stem if len(longer) == 1 else None

    def find(self, build_id: str) -> Path | None:
        """The file with the best symbols for a Build ID."""
        stored = self.resolve(build_id)
        return self.debug_path(stored) if stored else None

    def files_of(self, build_id: str) -> list[Path]:
        """The debug file, and after it the runtime file where the two could not be combined."""
        debug, executable = self.debug_path(build_id), self.executable_path(build_id)
        separate = executable.is_file() and not (debug.is_file() and executable.samefile(debug))
        return [debug] * debug.is_file() + [executable] * separate

    def build_ids(self) -> Iterator[str]:
        for path in sorted((self.root / ".build-id").glob("[0-9a-f][0-9a-f]/*.debug")):
            if path.is_file():
                yield path.parent.name + path.stem

    def checksums(self, build_id: str) -> Checksums:
        path = self.checksums_path(build_id)
        try:
            record = json.loads(path.read_bytes())
            return Checksums(list(record["debug"]), list(record["executable"]), bool(record["loose"]))
        except FileNotFoundError:
            return Checksums()
        except (ValueError, KeyError, TypeError) as error:
            raise OetraceError(f"{path} is damaged: {error}") from None

    def manifest_paths(self) -> list[Path]:
        return sorted((self.root / "manifests").glob("*.json"))

    def manifests(self) -> Iterator[Manifest]:
        return map(Manifest.load, self.manifest_paths())


def is_store(path: Path) -> bool:
    return (path / "store.json").is_file() or (path / ".build-id").is_dir()
