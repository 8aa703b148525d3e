"""Source files, which a debugger can fetch from a store. Each content is kept once, under its SHA-256."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from oetrace.base.compression import Readable, decompressed
from oetrace.base.errors import OetraceError
from oetrace.binaries import sections
from oetrace.binaries.elf import ElfError, ElfFile
from oetrace.store.ingest import archives, finding
from oetrace.store.layout import MAX_SOURCE_BYTES, is_plain_path
from oetrace.store.writer import StoreWriter

MAX_SOURCE_FILES = 1_000_000
_SECTIONS_WITH_PATHS = (".debug_line_str", ".debug_line", ".debug_str")


def _files_in(path: Path) -> Iterator[tuple[str, Readable]]:
    if path.is_dir():
        for found in finding.regular_files(path):
            with found.open("rb") as file:
                yield str(found.relative_to(path)), file
        return
    with path.open("rb") as file, decompressed(file, str(path)) as stream:
        if not archives.is_archive(stream.peek(512)):
            raise OetraceError(f"{path} is not a directory, a package or a tarball of sources")
        yield from archives.members(stream, str(path), payload_only=True)


def _is_a_source(name: str, content: bytes) -> bool:
    """A working directory also has objects, and hidden files such as those of git."""
    return b"\0" not in content and not any(part.startswith(".") for part in name.split("/"))


def _were_built_in(writer: StoreWriter, directory: Path, build_ids: Iterable[str]) -> bool:
    """Whether the DWARF of one of those files names that directory, or something in it."""
    path = os.fsencode(directory.resolve())
    for stored in filter(Path.exists, map(writer.store.debug_path, build_ids)):
        with suppress(ElfError), ElfFile.open(stored) as elf:
            found = filter(None, (sections.find(elf, name) for name in _SECTIONS_WITH_PATHS))
            if any(re.search(re.escape(path) + rb"[/\0]", sections.contents(elf, section)) for section in found):
                return True
    return False


def add_sources(writer: StoreWriter, roots: Iterable[Path], build_ids: list[str]) -> int:
    """Each root stands for /, but a directory in which the files were built stands for itself.

    Returns the number of files.
    """
    listed: dict[str, str] = {}
    for root in roots:
        place = root.resolve() if root.is_dir() and _were_built_in(writer, root, build_ids) else None
        for member, stream in _files_in(root):
            content = stream.read(MAX_SOURCE_BYTES + 1)
            if len(content) > MAX_SOURCE_BYTES or len(listed) >= MAX_SOURCE_FILES:
                raise OetraceError(
                    f"{root} is past the limits for sources: {MAX_SOURCE_FILES} files of {MAX_SOURCE_BYTES >> 20} MiB"
                )
            if place and not _is_a_source(member, content):
                continue
            if is_plain_path(name := posixpath.normpath("/" + member.lstrip("/"))):
                listed |= dict.fromkeys([name, f"{place or ''}{name}"], writer.add_source(content))
    if listed:
        digest = writer.add_source(json.dumps(listed, sort_keys=True, indent=0).encode() + b"\n")
        for build_id in build_ids:
            writer.set_sources(build_id, digest)
    return len(listed)
