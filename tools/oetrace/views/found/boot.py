"""Rows of the boot view. Here `at` counts from the start of the kernel's clock, as its log does."""

from typing import NamedTuple


class BootStep(NamedTuple):
    kind: str
    name: str
    at: int
    duration: int
    has_failed: bool = False


class BootProcess(NamedTuple):
    name: str
    pid: int
    at: int
    duration: int  # Until it ended, or the boot did.
    running: int


class Link(NamedTuple):
    """A stretch of the chain that the end of the boot waited for."""

    name: str
    at: int
    duration: int
    running: int


class Boot(NamedTuple):
    end: int
    ended_by: str
    kernel: int | None  # When it started the first program.
    steps: list[BootStep]  # Longest first, as are the processes.
    processes: list[BootProcess]
    chain: list[Link]  # In order of time.
