"""Run a recorder on a device until it ends or the user stops it, without losing what it wrote."""

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oetrace import console
from oetrace.errors import OetraceError
from oetrace.target.base import Target

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# The recorder is told to finish when our end of its standard input closes. A dropped link closes it too.
_SUPERVISE = """
exec 3<&0
{command} </dev/null 3<&- &
recorder=$!
{{ read -r _ <&3; kill -TERM "$recorder"; }} >/dev/null 2>&1 &
watcher=$!
wait "$recorder" 2>/dev/null
status=$?
kill "$watcher" 2>/dev/null
exit "$status"
"""


@contextmanager
def scratch_file(target: Target, name: str) -> Iterator[str]:
    """A path in a private folder on the device. After an error, a file with content is left for the user."""
    script = f'folder="${{TMPDIR:-/tmp}}/oetrace-{os.urandom(4).hex()}"; mkdir -m 700 "$folder" && echo "$folder"'
    folder = os.fsdecode(target.run(script)).rstrip("\n").rpartition("\n")[2]
    path, remove = f"{folder}/{name}", f"rm -rf {shlex.quote(folder)}"
    try:
        yield path
    except NothingRecordedError:
        target.run(remove)
        raise
    except BaseException:
        kept = b"unknown"
        with suppress(OetraceError):
            kept = target.run(f"if [ -s {shlex.quote(path)} ]; then echo kept; else {remove}; fi")
        if kept:
            console.note(f"Whatever was recorded is still on {target.name}, in {path}")
        raise
    target.run(remove)


class NothingRecordedError(OetraceError):
    """The recorder left nothing worth keeping."""

    exit_status = 1


def run_recorder(target: Target, command: list[str], limit: float | None) -> int | None:
    """The recorder's exit status, or None if it was stopped: by a signal to us, or after `limit` seconds."""
    process = target.start(_SUPERVISE.format(command=shlex.join(command)))
    stdin = process.stdin
    assert stdin is not None

    def stop(*_: object) -> None:
        if stdin.closed:
            raise KeyboardInterrupt  # The user insists.
        stdin.close()

    handlers = {number: signal.signal(number, stop) for number in _STOP_SIGNALS}
    try:
        with suppress(subprocess.TimeoutExpired):
            status = process.wait(limit)
            return None if stdin.closed else status
        stdin.close()
        process.wait()
        return None
    finally:
        stdin.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def fetched(target: Target, path: str, beside: Path) -> Iterator[Path]:
    """The device's file on this machine. A copy goes beside the output, where the user has made room."""
    if target.is_local:
        yield Path(path)
        return
    folder = beside.parent if beside.is_file() or not beside.exists() else Path()
    copy = folder / f".oetrace-{os.urandom(6).hex()}.fetched"
    try:
        target.get(path, copy)
        yield copy
    finally:
        copy.unlink(missing_ok=True)
