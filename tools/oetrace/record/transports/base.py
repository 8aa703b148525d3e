"""Run shell scripts on a device and fetch its files."""

import os
import shutil
import subprocess
from pathlib import Path
from shlex import quote

from oetrace.base.errors import OetraceError, writing_to


class Target:
    """This machine. A subclass reaches another by overriding `argv`."""

    name = "this machine"
    is_local = True

    def argv(self, script: str) -> list[str]:
        return ["sh", "-c", script]

    def close(self) -> None:
        """Let go of the connection, if there is one."""

    def start(self, script: str) -> "subprocess.Popen[bytes]":
        """In a session of its own, so that Ctrl-C reaches only us, and we stop the script in good order."""
        return subprocess.Popen(self.argv(script), stdin=subprocess.PIPE, start_new_session=True)

    def run(self, script: str) -> bytes:
        """The script's standard output. It is sent on standard input, which has no limit on its size."""
        whole = os.fsencode(f"{{\n{script}\n}} </dev/null")
        result = subprocess.run(self.argv("exec sh"), input=whole, capture_output=True, start_new_session=True)
        self._check(result.returncode, result.stderr)
        return result.stdout

    def get(self, path: str, destination: Path) -> None:
        """Through cat, since Dropbear has no sftp."""
        command, pipe = self.argv(f"exec cat {quote(path)}"), subprocess.PIPE
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
        ) as cat:
            assert cat.stdout is not None
            # Written here and not by ssh, which would blame a full disk of ours on the device, or say nothing.
            with writing_to(destination), destination.open("wb") as file:
                shutil.copyfileobj(cat.stdout, file)
            _, errors = cat.communicate()
        self._check(cat.returncode, errors)

    def sections(self, script: str) -> dict[str, bytes]:
        """Many answers, binary ones too, in one round trip: the script runs `section NAME` before each."""
        boundary = os.urandom(12).hex()
        output = self.run(f"section() {{ printf '{boundary}%s\\n' \"$1\"; }}\n{script}\n:")
        return sections_in(output, boundary)

    def _check(self, status: int, stderr: bytes) -> None:
        if status:
            raise OetraceError(f"on {self.name}: {last_line(stderr) or f'a command failed with status {status}'}")


def sections_in(output: bytes, boundary: str) -> dict[str, bytes]:
    parts = (part.partition(b"\n") for part in output.split(boundary.encode())[1:])
    return {os.fsdecode(name): content for name, _, content in parts}


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2].strip()
