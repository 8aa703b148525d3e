"""Get a file's bytes into a store's file system, and their checksum."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

_CHUNK = 1 << 18  # Small enough to be in the processor's cache still, when it is hashed.


def sha256_of(path: Path, copy: BinaryIO | None = None) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
            if copy:
                copy.write(chunk)
    return digest.hexdigest()


def hard_link(source: Path, destination: Path) -> bool:
    try:
        os.link(source.resolve(), destination)
    except OSError:
        return False
    return True


class Copy(NamedTuple):
    """A file without a name, of which a kill leaves nothing."""

    source: Path
    descriptor: int
    sha256: str

    def give_name(self, path: Path) -> bool:
        try:
            # Only with a folder's descriptor does Python use the call that follows this link. It is not used.
            os.link(f"/proc/self/fd/{self.descriptor}", path, src_dir_fd=self.descriptor)
        except OSError:
            return False
        return True


@contextmanager
def copied_ahead(source: Path, folder: Path) -> Iterator[Copy | None]:
    """So that the slow part is done before a lock is taken. None where files must have names, as on NFS."""
    try:
        descriptor = os.open(folder, getattr(os, "O_TMPFILE", 0) | os.O_WRONLY, 0o666)
    except OSError:
        descriptor = None
    if descriptor is None:
        yield None
        return
    with os.fdopen(descriptor, "wb") as file:
        digest = sha256_of(source, file)
        file.flush()
        yield Copy(source, descriptor, digest)
