"""What a core or a log tells of a crash."""

from typing import NamedTuple


class CrashStack(NamedTuple):
    thread: int
    sites: tuple[int, ...]  # Leaf first.
    caption: str = ""  # What a log calls it.
    shortfall: str = ""  # Why it ends early.


class Crash(NamedTuple):
    cause: str  # In words.
    stacks: list[CrashStack]  # The one that crashed is first.
    signal: str | None = None
    address: int | None = None  # That could not be used.
    command: str = ""
