"""Diagnostics and progress, all on standard error."""

import re
import sys
import time

_WRITING_DIRECTION = r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_CONTROL = re.compile(rf"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff{_WRITING_DIRECTION}]")


def printable(text: str) -> str:
    """One line without control characters: a device chooses its thread and file names, not our terminal's state."""
    return text if text.isprintable() else _CONTROL.sub("?", text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


class Progress:
    """Silent for quick work; then a line that is redrawn on a terminal, and repeated now and then in a log."""

    def __init__(self, label: str, total: int = 0) -> None:
        self._label = label
        self._total = total
        self._on_terminal = sys.stderr.isatty()
        self._interval = 0.5 if self._on_terminal else 10.0
        self._due = time.monotonic() + self._interval
        self._drawn = False

    def update(self, done: int) -> None:
        now = time.monotonic()
        if now < self._due:
            return
        self._due = now + self._interval
        line = printable(f"{self._label}: " + (f"{100 * done // self._total} %" if self._total else f"{done}"))
        sys.stderr.write(f"\r{line}\x1b[K" if self._on_terminal else f"{line}\n")
        sys.stderr.flush()
        self._drawn = self._on_terminal

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            sys.stderr.write("\r\x1b[K")
