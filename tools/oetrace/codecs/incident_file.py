"""The file that the black box writes: a tar file in gzip, whose first member has its facts."""

import re
import tarfile
from dataclasses import dataclass, fields
from typing import BinaryIO

from oetrace.base.errors import OetraceError

FORMAT, SUFFIX = 1, ".incident"
MAX_BYTES = 64 << 20
# The gravest is first.
KINDS = RESET, OOPS, OOM, CRASH, SERVICE, MARKER, COMMAND, PRESSURE, REPEATS = (
    *("reset", "oops", "oom", "crash", "service"),
    *("marker", "command", "pressure", "repeats"),
)
_FIRST_MEMBER, _TAR_END = b"incident\0", bytes(1024)


@dataclass
class IncidentFacts:
    """What the members `incident` and `system` hold; docs/formats.md describes each key."""

    format: int = 0
    kind: str = ""
    id: str = ""
    key: str = ""  # The device's own idea of which faults are alike.
    device: str = ""
    time: int = 0
    at: int = 0  # In nanoseconds since the boot. 0 for a reset.
    subject: str = ""
    service: str = ""
    result: str = ""
    status: str = ""
    pid: int = 0
    signal: int = 0
    handler: int = 0
    seconds: int = 0
    percent: int = 0
    release: str = ""
    image: str = ""
    hostname: str = ""
    machine: str = ""
    kernel_release: str = ""
    kernel_start: str = ""
    boot: str = ""
    page_size: int = 0
    daemon: int = 0
    cpus: int = 0  # That were online.
    ring_offset: int = 0  # From the ring's clock to that of `at`.


def looks_like_incident(head: bytes) -> bool:
    """Takes the start of the tar file."""
    return head.startswith(_FIRST_MEMBER) and head[257:262] == b"ustar"


def members_of(file: BinaryIO, name: str) -> dict[str, bytes]:
    size = file.seek(0, 2)
    if size > MAX_BYTES:
        raise OetraceError(f"{name} holds more than the limit of {MAX_BYTES >> 20} MiB for an incident")
    file.seek(0)
    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            regular = (entry for entry in tar if entry.type == tarfile.REGTYPE)
            members = {entry.name: content.read() for entry in regular if (content := tar.extractfile(entry))}
            file.seek(tar.offset)
    except (tarfile.TarError, ValueError) as error:
        raise OetraceError(f"{name} is cut short or damaged: {error}") from None
    # It is several pieces of gzip in a row, so a cut between two is no fault to gzip.
    if file.read(len(_TAR_END)) != _TAR_END:
        raise OetraceError(f"{name} is cut short or damaged: its last members are missing")
    return members


def facts_in(members: dict[str, bytes], name: str) -> IncidentFacts:
    text = (members.get("system", b"") + members.get("incident", b"")).decode(errors="replace")
    written, facts = dict(re.findall(r"(?m)^(\w+)=(.*)$", text)), IncidentFacts()
    for field in (field for field in fields(facts) if field.name in written):
        value = written[field.name]
        if field.type is int and not re.fullmatch(r"-?[0-9]{1,18}", value):
            raise OetraceError(f"{name} is damaged: its {field.name} is no number")
        setattr(facts, field.name, int(value) if field.type is int else value)
    if facts.format > FORMAT:
        raise OetraceError(f"{name} has format {facts.format}, and this oetrace reads {FORMAT}: upgrade oetrace")
    if facts.kind not in KINDS:
        raise OetraceError(f"{name} is an incident of the unknown kind '{facts.kind[:20]}': upgrade oetrace")
    return facts
