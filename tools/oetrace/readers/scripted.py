"""What the script of `oetrace record --script` leaves: the device's folder, with the answers that a host asks for."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from oetrace.base.errors import OetraceError
from oetrace.codecs import recording
from oetrace.record import device, probe, session
from oetrace.record.presets import PRESETS
from oetrace.record.transports.base import sections_in

_KERNEL_NOTE = re.compile(r"/sys/kernel/notes|/sys/module/[^/]+/[^/]+/[^/]+")


class Left(NamedTuple):
    facts: recording.Facts
    side_files: dict[str, bytes]
    kallsyms: bytes
    output: Path


def left_in(folder: Path, paths: list[Path], name: str) -> Left:
    facts = recording.parse_facts(description := _content(folder / recording.SCRIPT_FACTS, name), name)
    engine = session.engine_of(facts, name)
    output = folder / engine.output
    if output not in paths:
        raise OetraceError(f"{name} is damaged: the output of {facts.engine} is missing")
    small = [path for path in paths if path != output]
    if sum(path.stat().st_size for path in small) > recording.MAX_TEXT_BYTES:
        raise OetraceError(f"{name} has more beside its trace than the limit of {recording.MAX_TEXT_BYTES >> 20} MiB")
    files = defaultdict(bytes, {path.name: path.read_bytes() for path in small if path.parent == folder})
    side_files = {path.name: path.read_bytes() for path in small if path.parent != folder and path.stat().st_size}
    try:
        _note_answers(facts, files, json.loads(description)["boundary"])
        if engine.takes_every_process(PRESETS[facts.recipe]):
            facts.focus = [int(pid) for pid in files["processes"].split()]
        session.note_focus(facts, engine, files)
        session.note_ending(facts, engine, files, side_files, output.stat().st_size)
    except (ValueError, KeyError, AttributeError) as error:
        raise OetraceError(f"{name} is damaged: {error}") from None
    return Left(facts, side_files, files["kallsyms"], output)


def _content(path: Path, name: str) -> bytes:
    if path.stat().st_size > recording.MAX_TEXT_BYTES:
        raise OetraceError(f"{name}: {path.name} is larger than the limit of {recording.MAX_TEXT_BYTES >> 20} MiB")
    return path.read_bytes()


def _note_answers(facts: recording.Facts, files: dict[str, bytes], boundary: str) -> None:
    probe.note_identity(facts, sections_in(files["device"], boundary))
    notes = sections_in(files["kernel-notes"], boundary)
    device.note_kernel_build_ids(facts, {path: note for path, note in notes.items() if _KERNEL_NOTE.fullmatch(path)})
    facts.file_build_ids = device.build_ids_of_heads(sections_in(files["heads"], boundary))
