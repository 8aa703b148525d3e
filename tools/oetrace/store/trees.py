"""A store laid out for other tools: a debuginfod server's static files, perf's cache, or a sysroot."""

import json
import os
import posixpath
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from oetrace.base import atomic
from oetrace.base.console import Progress
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.codecs.elf import DT_SONAME, ElfFile
from oetrace.store import layout
from oetrace.store.checksum import sha256_of
from oetrace.store.layout import Store
from oetrace.store.manifest import FORMAT, Manifest, Vdso
from oetrace.store.releases import Choice, build_ids_of
from oetrace.store.roles import file_for
from oetrace.store.verify import changed_file_error, is_as_stored, manifest_fault

VDSOS = "vdsos.json"


def vdso_listing(vdsos: list[Vdso]) -> bytes:
    """No part of the debuginfod protocol: a recording has the kernel's Build ID, but not its vDSOs'."""
    return json.dumps({"format": FORMAT, "vdsos": list(map(asdict, vdsos))}).encode() + b"\n"


class _Tree:
    def __init__(self, store: Store, root: Path, with_sources: bool) -> None:
        self.store, self.root = store, root
        self._with_sources = with_sources
        self._copies: dict[Path, Path] = {}

    def place(self, name: str) -> Path:
        """Names come from manifests and ELF files, which may be anyone's."""
        path = self.root / name.lstrip("/")
        if not layout.is_plain_path("/" + name.lstrip("/")) or not path.parent.resolve().is_relative_to(
            self.root.resolve()
        ):
            raise OetraceError(f"{self.store.name} has the path {name}, which would lead outside {self.root}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            path.unlink()
        return path

    def copy(self, source: Path | None, name: str) -> None:
        """A file that is there already under another name becomes a hard link to that, never to the store's."""
        if source is None:
            return
        path = self.place(name)
        if source in self._copies and not path.exists():
            with suppress(OSError):
                os.link(self._copies[source], path)
                return
        with self.store.ready(source).open("rb") as file, atomic.replacing(path) as copy:
            shutil.copyfileobj(file, copy)
        self._copies[source] = path

    def link(self, name: str, target: str) -> None:
        if not os.path.lexists(self.root / name.lstrip("/")):
            self.place(name).symlink_to(target)

    def copy_sources(self, build_id: str, folder: str) -> None:
        listed = self.store.source_list(self.store.checksums(build_id).sources) if self._with_sources else {}
        for name, digest in listed.items():
            source = self.store.source_path(digest)
            is_new = source not in self._copies
            if is_new and sha256_of(self.store.ready(source)) != digest:
                raise changed_file_error(self.store, source)
            if folder or is_new or not (self.root / name[1:]).exists():
                self.copy(source, folder + name)


def _debuginfod(tree: _Tree, build_id: str, manifests: list[Manifest]) -> None:
    for role in ("debuginfo", "executable"):
        tree.copy(file_for(tree.store, build_id, role), f"buildid/{build_id}/{role}")
    tree.copy_sources(build_id, f"buildid/{build_id}/source")
    for kernel in (manifest.kernel for manifest in manifests):
        if kernel and kernel.build_id == build_id and kernel.vdsos:
            with atomic.replacing(tree.place(f"buildid/{build_id}/{VDSOS}")) as file:
                file.write(vdso_listing(kernel.vdsos))


def _perf(tree: _Tree, build_id: str, manifests: list[Manifest]) -> None:
    is_vdso = any(vdso.build_id == build_id for m in manifests if m.kernel for vdso in m.kernel.vdsos)
    folder = f".build-id/{build_id[:2]}/{build_id[2:]}"
    debug, code = (file_for(tree.store, build_id, role) for role in ("debuginfo", "executable"))
    tree.copy(code or debug, f"{folder}/{'vdso' if is_vdso else 'elf'}")
    tree.copy(debug, f"{folder}/debug")


def _sysroot(tree: _Tree, build_id: str, manifests: list[Manifest]) -> None:
    (manifest,) = manifests
    debug, code = (file_for(tree.store, build_id, role) for role in ("debuginfo", "executable"))
    paths = [path for file in manifest.files if file.build_id == build_id for path in file.paths]
    if manifest.kernel and manifest.kernel.build_id == build_id:
        paths.append("/boot/vmlinux")
    for path in paths:
        tree.copy(code or debug, re.sub(r"(?<=\.ko)\.(gz|xz|zst)$", "", path))
    tree.copy(debug, f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    tree.copy_sources(build_id, "")
    if code:
        # Traces name a library as the loader found it, which is by this link.
        with ElfFile.open(code) as elf:
            soname = elf.dynamic_string(DT_SONAME)
        for path in paths if soname and "/" not in soname else ():
            tree.link(posixpath.join(posixpath.dirname(path), soname), posixpath.basename(path))


LAYOUTS: dict[str, Callable[[_Tree, str, list[Manifest]], None]] = {
    "debuginfod": _debuginfod,
    "perf": _perf,
    "sysroot": _sysroot,
}


def write_tree(store: Store, choice: Choice, name: str, root: Path, *, with_sources: bool) -> int:
    """Returns the number of Build IDs. A tree by Build ID may be added to; a sysroot is one image's."""
    if root.resolve().is_relative_to(store.root.resolve()) or (root / layout.FORMAT_FILE).exists():
        raise OetraceError(f"{root} is a store, or inside one: name another folder")
    with store.holding(layout.PRUNE_LOCK):
        manifests = choice.among(store)
        for path in manifests:
            if fault := manifest_fault(store, path):
                raise CheckFailedError(fault)
        if name == "sysroot":
            if len(manifests) != 1:
                raise OetraceError(f"a sysroot is of one image, and there are {len(manifests)}: choose with --image")
            if root.is_dir() and any(root.iterdir()):
                raise OetraceError(f"{root} is not empty, and files of two images must not be mixed")
            choice = Choice((next(iter(manifests)).name,))
        tree, build_ids = _Tree(store, root, with_sources), build_ids_of(store, manifests, choice)
        root.mkdir(parents=True, exist_ok=True)
        with Progress(f"Writing {root}", len(build_ids)) as progress:
            for number, build_id in enumerate(build_ids):
                progress.update(number)
                if not store.has(store.debug_path(build_id)):
                    raise CheckFailedError(f"{store.name} lacks {build_id}: see 'oetrace store verify'")
                for path in store.files_of(build_id):
                    if not is_as_stored(store, build_id, path):
                        raise changed_file_error(store, path)
                LAYOUTS[name](tree, build_id, list(manifests.values()))
    for folder in ("bin", "lib", "lib64", "sbin") if name == "sysroot" else ():
        if (root / "usr" / folder).is_dir():
            tree.link(folder, f"usr/{folder}")
    return len(build_ids)
