"""The files of a fleet, in directories and buckets."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oetrace.base.errors import OetraceError

if TYPE_CHECKING:
    from oetrace.store.bucket.objects import Bucket

_BUCKET = "s3://"


class Input(NamedTuple):
    source: str  # An absolute path, or a bucket's URL.
    name: str  # Below that.
    version: str  # It changes when the content does.

    @property
    def location(self) -> str:
        return f"{self.source.rstrip('/')}/{self.name}"


@cache
def _bucket(url: str) -> "Bucket":
    from oetrace.store.bucket.objects import Bucket  # It needs boto3.

    return Bucket(url)


def resolved(source: str) -> str:
    return source if source.startswith(_BUCKET) else os.path.abspath(source)


def inputs_in(source: str, unreadable: list[str]) -> Iterator[Input]:
    """Hidden files are left out, as are those that an upload has not yet renamed."""
    if source.startswith(_BUCKET):
        for name, version in _bucket(source).files():
            if not any(part.startswith(".") for part in name.split("/")):
                yield Input(source, name, version)
    elif os.path.isdir(source):
        yield from _files_under(source, unreadable)
    elif os.path.isfile(source):
        yield Input(*os.path.split(source), _version_of(source))
    else:
        raise OetraceError(f"{source} is no directory, file or s3:// URL")


def _version_of(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size:x}-{status.st_mtime_ns:x}"


def _files_under(root: str, unreadable: list[str]) -> Iterator[Input]:
    def note(error: OSError) -> None:
        unreadable.append(f"{error.filename}: {error.strerror}")

    for parent, children, names in os.walk(root, onerror=note):
        children[:] = sorted(child for child in children if not child.startswith("."))
        below = os.path.relpath(parent, root)
        for name in sorted(name for name in names if not name.startswith(".")):
            if os.path.isfile(path := os.path.join(parent, name)):
                yield Input(root, name if below == "." else f"{below}/{name}", _version_of(path))


@contextmanager
def on_disk(file: Input) -> Iterator[Path]:
    if not file.source.startswith(_BUCKET):
        yield Path(file.location)
        return
    with tempfile.NamedTemporaryFile(prefix="oetrace-") as copy:
        _bucket(file.source).get_file(file.name, copy.file)
        copy.flush()
        yield Path(copy.name)
