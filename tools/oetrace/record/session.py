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
from oetrace.record.engines.base import NothingRecordedError, Result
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
    names = (recording.FACTS, "limit", "reason", "log", "focus", "pids")
    said = target.sections(f"cd {quote(folder)} || exit\n" + "".join(f"section {n}; cat {n}\n" for n in names))
    facts = recording.parse_facts(said[recording.FACTS], f"{folder} on {target.name}")
    if facts.engine not in ENGINES or facts.recipe not in PRESETS:
        raise OetraceError(f"{folder} on {target.name} is of '{facts.recipe}' with '{facts.engine}': upgrade oetrace")
    preset = PRESETS[facts.recipe]
    engine, reason, limit = ENGINES[facts.engine], said["reason"].decode().strip(), int(said["limit"])
    if reason == "failure":
        raise NothingRecordedError(f"{engine.name} did not start: {_cause_in(said['log']) or 'it gave no message'}")
    ending = f"it ended with {reason}" if reason.startswith("status") and reason != "status 0" else ""
    if facts.traced_command and engine.takes_every_process(preset):
        # Unless the engine starts it, the command is the launched process, which is the last of those.
        facts.focus += [int(pid) for pid in (said["focus"] or said["pids"]).split()[-1:]]
        if engine.starts_the_command and not said["focus"]:
            facts.warnings.append("the recording was stopped before the command had started")

    with _fetched(target, folder, engine.output, output) as members:
        if not members:
            cause = ending and f"{ending}, and its own message above gives the cause"
            raise NothingRecordedError(
                f"{engine.name} recorded nothing: {cause or _cause_in(said['log']) or engine.why_nothing}"
            )
        name, path = next(iter(members.items()))
        root = path.parents[name.count("/")] / engine.output
        result = Result(target, folder, facts, preset, root, said["log"].decode(errors="replace"), ending)
        amount = engine.examine(result)
        if reason == "size" or (not facts.ring and sum(p.stat().st_size for p in members.values()) >= limit):
            facts.warnings.append(_SIZE_WARNING.format(limit >> 20))
        facts.has_stopped_itself = reason == "fault"
        side_files = _side_files(target, folder)
        facts.warnings += [*markers.warnings(facts, side_files), *stopping.warnings(facts, side_files)]
        recording.write(destination, facts, result.kallsyms, members, side_files)
    if facts.has_stopped_itself:
        console.note("The recording stopped itself.")
    for warning in facts.warnings:
        console.warn(warning)
    if ending:
        console.warn(f"the command or {engine.name} ended with {reason}")
    return amount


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
