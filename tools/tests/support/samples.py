"""Where the test data is; data/README.md describes it."""

import os
import tarfile
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[1] / "data"
# By the name of a recording in symptoms.tar.xz.
SYMPTOM_VIEWS = {name: name for name in ("memory", "errors", "writes", "idle", "startup", "critical-path")}
SYMPTOM_VIEWS["thrash"] = "why"
_OUTSIDE = Path(os.environ.get("OETRACE_SAMPLES") or DATA.parents[3] / "shared/samples")


def recording(name):
    return DATA / f"{name}.data.xz"


def heap_dump(number):
    with tarfile.open(DATA / "heap-dumps.tar.xz") as archive:
        return archive.extractfile(f"heap-dumps/heap_dump.{number}.412.libc.malloc.pb").read()


def outside(name):
    """A file of someone else's, which the project cannot hold."""
    if not (_OUTSIDE / name).exists():
        pytest.skip(f"needs {name}, which is not ours to distribute: see tools/tests/data/README.md")
    return _OUTSIDE / name
