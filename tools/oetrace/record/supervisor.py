"""Our end of supervisor.sh: put it on the device with an engine's script, run it, and tell it when to stop."""

import os
import signal
import subprocess
from contextlib import suppress
from shlex import join, quote

from oetrace.record import shell
from oetrace.record.engines.base import Job, Script
from oetrace.record.transports.base import Target

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A link that is cut closes nothing, so the device stops when it has not heard from us for a while.
_SECONDS_BETWEEN_CALLS, _PATIENCE_SECONDS = 5, 60
_SHORT_PAUSE_SECONDS, _LONG_PAUSE_SECONDS = 1, 3
_STILL_RUNNING = 3  # The status that supervisor.sh ends with then.


def engine_file(job: Job, script: Script) -> str:
    """The text of engine.sh."""
    settings = {
        # Each look of the guard starts processes, which show in the trace. A ring grows slowly, if at all.
        "pause": _SHORT_PAUSE_SECONDS if script.grows and not job.request.ring else _LONG_PAUSE_SECONDS,
        "limit_kb": job.limit_bytes >> 10 if script.grows else None,
        "duration": None if script.keeps_time else job.request.seconds,
        "patience": None if job.target.is_local else _PATIENCE_SECONDS,
        "command": join(job.request.command),
        "tracefs": job.device.tracefs,
        "needs_mount": job.device.needs_mount,
        "aides": " ".join(aide.name for aide in script.aides),
    }
    engine = shell.assignments({**settings, **script.variables}) + shell.script(f"engines/{script.name}")
    for aide in script.aides:
        engine += shell.assignments(aide.variables) + shell.script(f"aides/{aide.name}.sh")
    return engine


def install(job: Job, script: Script, extra_files: dict[str, str]) -> None:
    files = {"supervisor.sh": shell.script("supervisor.sh"), "engine.sh": engine_file(job, script)}
    files |= script.files | extra_files
    writes = [f"printf %s {quote(content)} >{name}" for name, content in files.items()]
    job.target.run(" &&\n".join([f"mkdir -m 700 {quote(job.folder)}", f"cd {quote(job.folder)}", *writes]))


def _command(folder: str, action: str) -> str:
    return f"sh {quote(folder)}/supervisor.sh {quote(folder)} {action}"


def run(target: Target, folder: str) -> bool:
    """Until the recording is over. A signal to us ends it in good order. False if we lost sight of the supervisor."""
    process = target.start(f"exec {_command(folder, 'run')}")
    stdin = process.stdin
    assert stdin is not None

    def stop(*_: object) -> None:
        if stdin.closed:
            raise KeyboardInterrupt  # The user insists. The device goes on tidying up by itself.
        stdin.close()

    handlers = {number: signal.signal(number, stop) for number in _STOP_SIGNALS}
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_BETWEEN_CALLS) == 0
            with suppress(OSError, ValueError):
                os.write(stdin.fileno(), b"\n")
    finally:
        stdin.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def take_over(target: Target, folder: str) -> bool:
    """Finish what a killed supervisor left. False if it, or its guard, is still at work."""
    return target.run(f"{_command(folder, 'finish')}; echo $?").split()[-1] != str(_STILL_RUNNING).encode()
