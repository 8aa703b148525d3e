"""Choose among the manifests of a store."""

from dataclasses import dataclass
from pathlib import Path

from oetrace.base.errors import CheckFailedError
from oetrace.store.layout import Store
from oetrace.store.manifest import Manifest


@dataclass(frozen=True)
class Choice:
    """A manifest is chosen if it fits one entry of each list that is not empty."""

    images: tuple[str, ...] = ()  # An image's name, or a manifest's file.
    releases: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.images or self.releases)

    def among(self, store: Store) -> dict[Path, Manifest]:
        """An entry that fits nothing is an error, since it is likely a slip."""
        manifests = {path: Manifest.load(path) for path in store.manifest_paths()}
        for kind, wanted in (("image", self.images), ("release", self.releases)):
            chosen = {}
            for entry in wanted:
                fitting = {path: m for path, m in manifests.items() if _fits(kind, entry, path, m)}
                if not fitting:
                    raise CheckFailedError(f"{store.name} has no such {kind} as '{entry}': see 'oetrace store list'")
                chosen.update(fitting)
            manifests = dict(sorted(chosen.items())) if wanted else manifests
        return manifests


def _fits(kind: str, entry: str, path: Path, manifest: Manifest) -> bool:
    if kind == "release":
        return entry == manifest.release
    return entry == manifest.image or Path(entry).name in (path.name, path.stem)


def build_ids_of(store: Store, manifests: dict[Path, Manifest], choice: Choice) -> list[str]:
    """With no choice, all of the store's."""
    if not choice:
        return list(store.build_ids())
    return sorted(set[str]().union(*(manifest.build_ids() for manifest in manifests.values())))
