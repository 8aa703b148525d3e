"""Run babeltrace2, for the forms of CTF that we do not read ourselves."""

import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from oetrace.base.errors import OetraceError
from oetrace.readers.ctf import printed

_PROGRAM = "babeltrace2"
_MAX_COMPLAINT_BYTES = 1 << 24
MAX_SILENT_SECONDS = 60  # Before its first line. Version 2.0 never ends on some damaged metadata.


class Babeltrace:
    def __init__(self, folder: Path, name: str) -> None:
        if not shutil.which(_PROGRAM):
            raise OetraceError(f"{name} is not LTTng's CTF 1.8, so reading it needs {_PROGRAM}: install that package")
        self.status = 0
        self.complaints = ""  # Its standard error.
        self._command = [_PROGRAM, *printed.OPTIONS, str(folder.absolute())]
        self._name = name

    def lines(self) -> Iterator[str]:
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            ) as process:
                assert process.stdout is not None
                try:
                    if not select.select([process.stdout], [], [], MAX_SILENT_SECONDS)[0]:
                        raise OetraceError(
                            f"{_PROGRAM} found no event in {self._name} in {MAX_SILENT_SECONDS} s: "
                            "its metadata may be damaged"
                        )
                    yield from (line.decode(errors="replace").rstrip() for line in process.stdout)
                except BaseException:
                    process.kill()
                    raise
            errors.seek(0)
            self.status = process.returncode
            self.complaints = errors.read(_MAX_COMPLAINT_BYTES).decode(errors="replace")

    def failure(self) -> str:
        lines = [line.strip() for line in self.complaints.splitlines() if line.strip()]
        return f"{_PROGRAM} cannot read {self._name}: {lines[-1] if lines else f'it ended with {self.status}'}"
