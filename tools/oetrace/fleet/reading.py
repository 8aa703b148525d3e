"""What a worker makes of one file. A process here and a Dask worker elsewhere run the same."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from oetrace.analysis.places import source
from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.codecs import incident_file
from oetrace.fleet.inputs import Input, on_disk
from oetrace.model.code import MappingKind
from oetrace.model.selection import Selection
from oetrace.model.trace import Trace
from oetrace.reporting.answers import answer
from oetrace.reporting.running import profile_of
from oetrace.session import load, select
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.library import Library
from oetrace.symbolize.missing import MissingError
from oetrace.views.crash.result import CrashGroup
from oetrace.views.crash.view import shortened
from oetrace.views.incident.faults import fault_of_crash
from oetrace.views.incident.result import Fault
from oetrace.views.incident.view import weigh_fault

ABSENT, UNKNOWN = "absent", "unknown"  # No store has the file; its Build ID is not known.
_OF_THE_KERNEL = (incident_file.RESET, incident_file.OOPS)
_HASHED_BYTES = 1 << 20


class Symbols(NamedTuple):
    """Where a worker finds them."""

    stores: tuple[str, ...]
    image: str = ""


class Sighting(NamedTuple):
    """One fault in one file. Of a device's counts, it has only a kind, a title, a key and `times`."""

    kind: str
    signature: str
    title: str
    id: str  # The same for a copy of the file.
    device: str = ""
    release: str = ""
    machine: str = ""
    key: str = ""  # The device's own for this fault.
    time: int = 0
    times: int = 1
    is_only_counted: bool = False


class Story(NamedTuple):
    sentences: list[str]
    stack: list[list[str]]  # The function, the module and the line of each frame, leaf first.


class Need(NamedTuple):
    """A file on a crashed stack, and how good the stores' copy of it was."""

    build_id: str
    name: str
    quality: str


class Summary(NamedTuple):
    sightings: tuple[Sighting, ...] = ()
    needs: tuple[Need, ...] = ()
    stories: tuple[Story, ...] = ()  # Of each sighting, if they were asked for.
    error: str = ""


@cache
def library_of(symbols: Symbols) -> Library:
    return Library(symbols.stores, Path(symbols.image) if symbols.image else None)


@cache
def quality_of(library: Library, build_id: str) -> str:
    if not build_id:
        return UNKNOWN
    try:
        binaries = library.layouts(build_id)
    except MissingError:
        return ABSENT
    return " ".join(sorted(f"{binary.quality.name}{'+code' * bool(binary.code_path)}" for binary in binaries))


def summarize(files: Iterable[Input], symbols: Symbols, wants_stories: bool) -> list[Summary]:
    library = library_of(symbols)
    return [_summary_or_error(file, library, wants_stories) for file in files]


def _summary_or_error(file: Input, library: Library, wants_stories: bool) -> Summary:
    name = file.location
    try:
        with on_disk(file) as path:
            name = str(path)
            return _summary(file, path, library, wants_stories)
    except OetraceError as error:
        if isinstance(error, CheckFailedError) and not file.name.endswith(incident_file.SUFFIX):
            return Summary()  # Most logs have no crash.
        message = str(error).replace(name, file.location)
        return Summary(error=message if file.location in message else f"{file.location}: {message}")
    except OSError as error:
        return Summary(error=f"{file.location}: {error.strerror or error}")


def _summary(file: Input, path: Path, library: Library, wants_stories: bool) -> Summary:
    tells_more = wants_stories and file.name.endswith(incident_file.SUFFIX)
    names = load(path, library, wants_crashes=not tells_more)
    trace = names.trace
    _, story = weigh_fault(select(names, Selection()))
    if trace.incident:
        sightings = _of_an_incident(trace, story.incidents[0])
        stories = [Story(_sentences(names, file), _stack(story.crashes[:1]))] if wants_stories else []
    else:
        crashes = [crash for crash in story.crashes if crash.is_a_crash]
        faults = [fault_of_crash(file.location, crash) for crash in crashes]
        with path.open("rb") as content:
            digest = hashlib.sha256(content.read(_HASHED_BYTES)).hexdigest()[:16]
        sightings = [
            Sighting(
                fault.kind,
                fault.signature or "",
                fault.title,
                digest,
                machine=trace.device.machine,
                times=crash.crashes,
            )
            for fault, crash in zip(faults, crashes, strict=True)
        ]
        stories = [Story([fault.text], _stack([crash])) for fault, crash in zip(faults, crashes, strict=True)]
    return Summary(tuple(sightings), _needs(trace, library), tuple(stories) if wants_stories else ())


def _of_an_incident(trace: Trace, fault: Fault) -> list[Sighting]:
    assert trace.incident
    facts = trace.incident.facts
    own = Sighting(
        *(fault.kind, fault.signature or "", fault.title, facts.id),
        device=facts.device,
        release=facts.release,
        machine=facts.machine,
        key=facts.key,
        time=facts.time,
    )
    if facts.kind != incident_file.REPEATS:
        return [own]
    return [
        own._replace(kind=kind, signature="", title=subject, key=key, times=times, is_only_counted=True)
        for key, kind, subject, times in trace.incident.repeats
    ]


def _sentences(names: Symbolizer, file: Input) -> list[str]:
    sentences = answer(profile_of([names], "incident"))
    return [sentence.replace(names.trace.name, file.name) for sentence in sentences]


def _stack(crashes: list[CrashGroup]) -> list[list[str]]:
    """Of the kernel's, without the frames that only print the report. That of an OOM kill is of whoever came last."""
    rows = []
    for crash in (crash for crash in crashes if crash.kind != "oom"):
        frames = shortened(crash.stacks[0].frames, tells_rounds=True)[::-1]
        start = frames.index(crash.blamed) if crash.kind and crash.blamed in frames else 0
        rows += [
            [frame.label + " (inlined)" * frame.is_inlined, frame.module, source(frame)] for frame in frames[start:]
        ]
    return rows


def _needs(trace: Trace, library: Library) -> tuple[Need, ...]:
    """Unwinding ends in the first file that is missing, so that one is on the stack too."""
    sites = {site for crash in trace.crashes for site in crash.stacks[0].sites}
    mappings = {trace.mappings[trace.sites[site].mapping] for site in sites}
    names = {mapping.build_id: mapping.name for mapping in mappings if mapping.build_id}
    for mapping in (mapping for mapping in mappings if mapping.kind == MappingKind.FILE and not mapping.build_id):
        shipped = (file for file in library.image.files if mapping.path in file.paths) if library.image else ()
        names[next((file.build_id for file in shipped), None) or ""] = mapping.name
    if trace.device.kernel.build_id and trace.incident and trace.incident.facts.kind in _OF_THE_KERNEL:
        names[trace.device.kernel.build_id] = "[kernel]"
    return tuple(Need(build_id, name, quality_of(library, build_id)) for build_id, name in sorted(names.items()))
