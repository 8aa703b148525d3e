"""Which of a Build ID's files serves a debugger as its debuginfo, and which as its executable."""

from pathlib import Path

from oetrace.codecs.elf import ElfFile, Quality
from oetrace.store.layout import Store


def file_for(store: Store, build_id: str, role: str) -> Path | None:
    """None for a stripped file's debuginfo, so that a client goes on to a server that has more."""
    for path in store.files_of(build_id):
        with ElfFile.open(path) as elf:
            if elf.quality >= Quality.SYMTAB if role == "debuginfo" else elf.has_code:
                return path
    return None
