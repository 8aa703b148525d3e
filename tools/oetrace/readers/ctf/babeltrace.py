"""Run babeltrace2, as the reader of its own format."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oetrace.base.errors import OetraceError
from oetrace.readers.ctf import printed
from oetrace.readers.lines import MAX_LINE_LENGTH, line_blocks

_PROGRAM = "babeltrace2"
_MAX_LINE_LENGTH = 64 * MAX_LINE_LENGTH  # Arrays are printed at many times their size.
_MAX_COMPLAINT_BYTES = 1 << 24


class Babeltrace:
    def __init__(self, folders: list[Path], name: str) -> None:
        if not shutil.which(_PROGRAM):
            raise OetraceError(f"reading {name} needs the program {_PROGRAM}: install the package of that name")
        self.status = 0
        self.complaints = ""  # Its standard error.
        self._command = [_PROGRAM, *printed.OPTIONS, *(str(folder.absolute()) for folder in folders)]
        self._name = name

    def line_blocks(self) -> Iterator[list[str]]:
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            ) as process:
                assert process.stdout is not None
                try:
                    yield from line_blocks(process.stdout, self._name, _MAX_LINE_LENGTH)
                except BaseException:
                    process.kill()
                    raise
            errors.seek(0)
            self.status = process.returncode
            self.complaints = errors.read(_MAX_COMPLAINT_BYTES).decode(errors="replace")

    def failure(self) -> str:
        lines = [line.strip() for line in self.complaints.splitlines() if line.strip()]
        return f"{_PROGRAM} cannot read {self._name}: {lines[-1] if lines else f'it ended with {self.status}'}"
