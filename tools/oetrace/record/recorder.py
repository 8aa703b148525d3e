"""`oetrace record`: choose an engine that the device can run, run it, and write the recording."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oetrace.base import atomic, console
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.record import session, supervisor, tracefs
from oetrace.record.aides import stopping
from oetrace.record.device import find_processes
from oetrace.record.engines import ENGINES
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Script
from oetrace.record.engines.perfetto import Perfetto
from oetrace.record.probe import Device, probe
from oetrace.record.request import Request
from oetrace.record.transports.base import Target

DEFAULT_LIMIT_BYTES, _SMALLEST_LIMIT_BYTES = 4 << 30, 256 << 10
_TIDYING_SECONDS = 300


def record(target: Target, request: Request, output: Path) -> str:
    """Write the recording, and say how much it holds."""
    engine, job = _plan(target, request)
    script, facts = script_for(engine, job), job.device.facts
    # The output is opened first: a path that cannot be written should not cost a recording.
    with _saving(target, job.folder, output) as destination:
        try:
            supervisor.install(job, script, session.notes_for_later(facts, job.limit_bytes))
        except OetraceError as error:
            session.remove(target, job.folder)
            raise NothingRecordedError(f"the recorder could not be set up {error}") from None
        if not request.preset.ends_at_once:
            console.note(f"Recording with {engine.name} on {target.name}. Ctrl-C stops it and keeps the recording.")
        if not supervisor.run(target, job.folder):
            _await_end(target, job.folder)
        return session.collect(target, job.folder, output, destination)


def script_for(engine: Engine, job: Job) -> Script:
    """It also notes in the device's facts what was asked for."""
    script, facts, request = engine.script(job), job.device.facts, job.request
    script.aides += stopping.aides(job)
    facts.events, facts.stop_marker, facts.stop_delay = request.events, request.stop_marker, request.stop_delay
    facts.recipe, facts.engine, facts.ring = request.preset.name, engine.name, request.ring
    facts.traced_command, facts.focus = request.command, job.pids if engine.takes_every_process(request.preset) else []
    return script


def faults_of(engine: Engine, request: Request, device: Device) -> list[Fault]:
    return [
        *engine.faults(request, device),
        *stopping.faults(request, device),
        *tracefs.missing_events(request, device),
    ]


def recover(target: Target, output: Path) -> str:
    """Bring home the latest recording whose recorder was cut off."""
    scratch = probe(target, {}, []).scratch
    for folder in reversed(session.left_behind(target, scratch) if scratch else []):
        if supervisor.take_over(target, folder):
            with _saving(target, folder, output) as destination:
                return session.collect(target, folder, output, destination)
        console.note(f"The recording in {folder} is still going on.")
    raise CheckFailedError(f"no finished recording was left on {target.name}")


def perfetto_config(target: Target, request: Request) -> str:
    _, job = _plan(target, request, insist=False)
    config, _ = Perfetto().config(job)
    return config


def _plan(target: Target, request: Request, *, insist: bool = True) -> tuple[Engine, Job]:
    engines = [ENGINES[name] for name in request.engines]
    questions = {key: line for engine in engines for key, line in engine.questions(request).items()}
    device = probe(target, questions, request.command, [*request.preset.tracepoints, *request.tracepoints])
    # Half, since the device has its own work to do, and the finished recording may go to the same place.
    limit = request.max_bytes or min(device.free_bytes // 2, DEFAULT_LIMIT_BYTES)
    pids = find_processes(target, request.processes) if request.processes else []
    job = Job(target, request, device, session.new_folder(device.scratch or ""), pids, limit)
    engine = _fit_engine(engines, job) if insist else engines[0]
    if insist and request.command and not device.answers["command"]:
        raise OetraceError(f"there is no command '{request.command[0]}' on {target.name}")
    if device.scratch is None:
        raise OetraceError(f"{target.name} has no folder to record into. Run there: mount -t tmpfs tmpfs /tmp")
    if not _SMALLEST_LIMIT_BYTES <= limit <= device.free_bytes:
        raise OetraceError(
            f"{device.scratch} on {target.name} has only {device.free_bytes >> 10} KiB free: "
            "make room, lower --max-size, or name another folder in its TMPDIR"
        )
    return engine, job


def _fit_engine(engines: list[Engine], job: Job) -> Engine:
    request, device = job.request, job.device
    faults = {engine: [*faults_of(engine, request, device), *engine.process_faults(job)] for engine in engines}
    for engine, found in faults.items():
        if not any(fault.is_fatal for fault in found):
            for fault in found:
                console.warn(str(fault))
            return engine
    raise OetraceError(f"on {device.name}, {next(fault for fault in faults[engines[0]] if fault.is_fatal)}")


def _await_end(target: Target, folder: str) -> None:
    """The supervisor was killed, and its guard takes over; or the link is gone, and this fails."""
    deadline = time.monotonic() + _TIDYING_SECONDS
    while not supervisor.take_over(target, folder):
        if time.monotonic() > deadline:
            raise OetraceError(f"the recorder on {target.name} does not end")
        time.sleep(1)


@contextmanager
def _saving(target: Target, folder: str, output: Path) -> Iterator[BinaryIO]:
    """The device's copy is removed only once ours is safe."""
    is_open = False
    try:
        with atomic.replacing(output, sync=True) as destination:
            is_open = True
            yield destination
    except NothingRecordedError:
        raise
    except BaseException:
        if is_open:
            console.note(
                f"What was recorded stays on {target.name}, in {folder}: 'oetrace record --recover' fetches it"
            )
        raise
    session.remove(target, folder)
