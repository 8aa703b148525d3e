"""What a test does where a program that it needs is not installed."""

import os
import shutil

import pytest


def missing(reason):
    """Skips the test. `.ci/run` installs all such programs, so there it fails."""
    if os.environ.get("OETRACE_TESTS_NEED_ALL"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name):
    if not shutil.which(name):
        missing(f"needs {name}")
