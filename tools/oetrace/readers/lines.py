"""The lines of a text trace, from a file or from a program that prints one."""

import io
import shutil
import subprocess
import tempfile
from collections.abc import Iterator

from oetrace.base.compression import Readable, window
from oetrace.base.errors import OetraceError

MAX_LINE_LENGTH = 1 << 16


def lines_of(file: Readable, name: str, limit: int = MAX_LINE_LENGTH) -> Iterator[str]:
    """With any line ends, and without the byte order mark of each file that was joined to make this one."""
    with io.TextIOWrapper(window(file), "utf-8", errors="replace") as text:
        while line := text.readline(limit + 1):
            if len(line) > limit:
                raise OetraceError(f"{name} has a line longer than the limit of {limit} characters")
            yield line.removeprefix("\ufeff").rstrip()


def nanoseconds(seconds: str, fraction: str) -> int:
    return int(seconds + fraction.ljust(9, "0"))


class Printer:
    """Another project's program, as the reader of its own format."""

    def __init__(self, command: list[str], name: str, descriptors: tuple[int, ...] = ()) -> None:
        if not shutil.which(command[0]):
            raise OetraceError(f"reading {name} needs the program {command[0]}: install the package of that name")
        self.status = 0
        self.complaints = ""  # Its standard error.
        self._command, self._name, self._descriptors = command, name, descriptors

    def lines(self) -> Iterator[str]:
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=self._descriptors,
            ) as process:
                assert process.stdout is not None
                try:
                    # Arrays are printed at many times their size.
                    yield from lines_of(process.stdout, self._name, 64 * MAX_LINE_LENGTH)
                except BaseException:
                    process.kill()
                    raise
            errors.seek(0)
            self.status, self.complaints = process.returncode, errors.read(1 << 24).decode(errors="replace")

    def failure(self) -> str:
        lines = [line.strip() for line in self.complaints.splitlines() if line.strip()]
        return f"{self._command[0]} cannot read {self._name}: {lines[-1] if lines else f'it ended with {self.status}'}"
