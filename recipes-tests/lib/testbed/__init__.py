"""Guests in QEMU to record in, for the tests, the demos and the benchmark. None of it needs root."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]


class TestbedError(Exception):
    """Something that a guest needs cannot be had, or does not work."""

    __test__ = False


def cache_folder(*parts: str) -> Path:
    """For downloads, which are kept between runs."""
    root = os.environ.get("OETRACE_TESTBED_CACHE") or CHECKOUT / ".testbed"
    folder = Path(root, *parts).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_lock() -> Iterator[None]:
    """Tests run side by side, and must not download into the cache at once."""
    with (cache_folder() / "lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def free_port() -> int:
    """On loopback, for a program that cannot choose one itself."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
