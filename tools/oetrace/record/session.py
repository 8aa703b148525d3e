"""The folder that a recording has on the device, from which it is brought home: at once, or after a dropped link."""

import json
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import BinaryIO

from oetrace.base import console
from oetrace.base.errors import OetraceError
from oetrace.codecs import recording
from oetrace.codecs.recording import Facts
from oetrace.record.aides import markers, stopping
from oetrace.record.engines import ENGINES
from oetrace.record.engines.base import Engine, NothingRecordedError, Result
from oetrace.record.presets import PRESETS
from oetrace.record.transports.base import Target, last_line

_PREFIX = "oetrace-"
_SIZE_WARNING = "the recording was stopped at its limit of {} MiB: raise --max-size, or keep only the end with --ring"


def new_folder(scratch: str) -> str:
    return posixpath.join(scratch, _PREFIX + os.urandom(4).hex())


def notes_for_later(facts: Facts, limit_bytes: int) -> dict[str, str]:
    """The files with which `collect` needs nothing but the folder."""
    return {recording.FACTS: json.dumps({"format": recording.FORMAT, **asdict(facts)}), "limit": str(limit_bytes)}


def left_behind(target: Target, scratch: str) -> list[str]:
    """Oldest first. Only this user's, since we run the script that is in them."""
    script = f"""
        cd {quote(scratch)} && for name in $(ls -dtr {_PREFIX}????????); do
            [ ! -h "$name" ] && [ -O "$name" ] && [ -f "$name/{recording.FACTS}" ] && echo "$name"
        done 2>/dev/null; :
    """
    return [posixpath.join(scratch, os.fsdecode(name)) for name in target.run(script).split()]


def collect(target: Target, folder: str, output: Path, destination: BinaryIO) -> str:
    """Write the recording, and say how much it holds. The folder is removed unless it has something unsaved."""
    try:
        return _collect(target, folder, output, destination)
    except NothingRecordedError:
        remove(target, folder)
        raise


def remove(target: Target, folder: str) -> None:
    target.run(f"rm -rf {quote(folder)}")


def _collect(target: Target, folder: str, output: Path, destination: BinaryIO) -> str:
    names = {recording.FACTS, "limit", "reason", "log", "focus", "pids"}
    names.update(name for engine in ENGINES.values() for name in engine.leftovers)
    said = target.sections(f"cd {quote(folder)} || exit\n" + "".join(f"section {n}; cat {n}\n" for n in names))
    facts = recording.parse_facts(said[recording.FACTS], f"{folder} on {target.name}")
    engine, reason = engine_of(facts, f"{folder} on {target.name}"), said["reason"].decode().strip()
    if reason == "failure":
        raise NothingRecordedError(f"{engine.name} did not start: {_cause_in(said['log']) or 'it gave no message'}")
    ending = f"it ended with {reason}" if reason.startswith("status") and reason != "status 0" else ""
    with _fetched(target, folder, engine.output, output) as members:
        if not members:
            cause = ending and f"{ending}, and its own message above gives the cause"
            raise NothingRecordedError(
                f"{engine.name} recorded nothing: {cause or _cause_in(said['log']) or engine.why_nothing}"
            )
        note_focus(facts, engine, said)
        name, path = next(iter(members.items()))
        root = path.parents[name.count("/")] / engine.output
        log = said["log"].decode(errors="replace")
        result = Result(target, folder, facts, PRESETS[facts.recipe], root, log, ending)
        amount = engine.examine(result)
        side_files = _side_files(target, folder)
        note_ending(facts, engine, said, side_files, sum(member.stat().st_size for member in members.values()))
        recording.write(destination, facts, result.kallsyms, members, side_files)
    if facts.has_stopped_itself:
        console.note("The recording stopped itself.")
    for warning in facts.warnings:
        console.warn(warning)
    if ending:
        console.warn(f"the command or {engine.name} ended with {reason}")
    return amount


def engine_of(facts: Facts, name: str) -> Engine:
    if facts.engine not in ENGINES or facts.recipe not in PRESETS:
        raise OetraceError(f"{name} is of '{facts.recipe}' with '{facts.engine}': upgrade oetrace")
    return ENGINES[facts.engine]


def note_focus(facts: Facts, engine: Engine, files: dict[str, bytes]) -> None:
    """`files` are the small ones of the folder, here and in the next function."""
    if facts.traced_command and engine.takes_every_process(PRESETS[facts.recipe]):
        # Unless the engine starts it, the command is the launched process, which is the last of those.
        facts.focus += [int(pid) for pid in (files["focus"] or files["pids"]).split()[-1:]]
        if engine.starts_the_command and not files["focus"]:
            facts.warnings.append("the recording was stopped before the command had started")


def note_ending(facts: Facts, engine: Engine, files: dict[str, bytes], side_files: dict[str, bytes], size: int) -> None:
    reason, limit = files["reason"].strip(), int(files["limit"])
    engine.note_leftovers(facts, {name: files[name].decode(errors="replace") for name in engine.leftovers})
    if reason == b"size" or (not facts.ring and size >= limit):
        facts.warnings.append(_SIZE_WARNING.format(limit >> 20))
    facts.has_stopped_itself = reason == b"fault"
    facts.warnings += [*markers.warnings(facts, side_files), *stopping.warnings(facts, side_files)]


def _side_files(target: Target, folder: str) -> dict[str, bytes]:
    script = f"""
        cd {quote(folder)}/side || exit 0
        for name in *; do [ -s "$name" ] && section "$name" && cat "./$name"; done
    """
    return target.sections(script)


def _cause_in(log: bytes) -> str:
    """Perfetto marks a fault in a config over several lines, of which one has the message."""
    errors = [line for line in log.splitlines() if b"error" in line.lower()]
    return last_line(errors[0] if errors else log)


@contextmanager
def _fetched(target: Target, folder: str, name: str, beside: Path) -> Iterator[dict[str, Path]]:
    """The file, or the files under it, on this machine. Copies go beside the output, where the user has made room."""
    listing = target.run(f"cd {quote(folder)} && find {name} -type f -size +0 2>/dev/null; :")
    names = sorted(map(os.fsdecode, listing.splitlines()))
    if odd := [found for found in names if found.split("/")[0] != name or ".." in found.split("/")]:
        raise OetraceError(f"{target.name} lists {odd[0]} as a part of {name}")
    if target.is_local:
        yield {found: Path(folder, found) for found in names}
        return
    room = beside.parent if beside.is_file() or not beside.exists() else Path()
    copies = Path(tempfile.mkdtemp(prefix=".oetrace-", dir=room))
    try:
        for found in names:
            (copies / found).parent.mkdir(parents=True, exist_ok=True)
            target.get(f"{folder}/{found}", copies / found)
        yield {found: copies / found for found in names}
    finally:
        with suppress(OSError):
            shutil.rmtree(copies)
