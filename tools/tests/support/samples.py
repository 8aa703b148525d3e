"""Where the test data is; data/README.md describes it."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[1] / "data"
_OUTSIDE = Path(os.environ.get("OETRACE_SAMPLES") or DATA.parents[3] / "shared/samples")


def recording(name):
    return DATA / f"{name}.data.xz"


def outside(name):
    """A file of someone else's, which the project cannot hold."""
    if not (_OUTSIDE / name).exists():
        pytest.skip(f"needs {name}, which is not ours to distribute: see tools/tests/data/README.md")
    return _OUTSIDE / name
