"""The black box on a device: bring its incidents home, and check what it needs."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import NamedTuple

from oetrace.base import atomic, compression
from oetrace.base.errors import OetraceError
from oetrace.codecs import incident_file
from oetrace.record.checkup import Check, Requirement
from oetrace.record.transports.base import Target

_SETTINGS = "/etc/oetrace-blackbox.conf"
_DIRECTORY = f"directory=$(sed -n 's/^directory=//p' {_SETTINGS} 2>/dev/null)"
# The device chooses these names, so no other may become a path on the host.
_LISTED = re.compile(r"(?m)^([0-9a-f]{64})  ([0-9]+-[a-z]+-[0-9a-f]+\.incident)$")
_STATE = f"""
{_DIRECTORY}
section directory; printf %s "$directory"
section lock; cat /proc/[0-9]*/comm 2>/dev/null | grep -x oetrace-blackbo
section disk; [ -z "$directory" ] || stat -f -c %T "$directory"
section incidents; ls "$directory"/*.incident 2>/dev/null
section pattern; cat /proc/sys/kernel/core_pattern
section pstore; cat /sys/module/pstore/parameters/backend 2>/dev/null
section boot; grep -o 'trace_instance=blackbox[@^]' /proc/cmdline
section ring; ls /sys/kernel/tracing/instances/blackbox/last_boot_info 2>/dev/null
section pressure; cat /proc/pressure/cpu 2>/dev/null
"""
_RESERVE = "reserve memory for it, as 'Memory that survives a reset' in docs/blackbox.md says"


class Fetched(NamedTuple):
    path: Path
    is_new: bool
    is_removed: bool


def fetch(target: Target, destination: Path, *, removes: bool) -> Iterator[Fetched]:
    """An incident leaves the device only once its copy is on the disk and has the device's checksum."""
    said = target.sections(
        f'{_DIRECTORY}; section directory; printf %s "$directory"; section files\n'
        '[ -n "$directory" ] && cd "$directory" && section open && sha256sum -- *.incident 2>/dev/null'
    )
    if not said["directory"]:
        raise OetraceError(f'{target.name} has no black box: build it with IMAGE_FEATURES += "tracing-blackbox"')
    directory = said["directory"].decode(errors="replace")
    if "open" not in said:
        raise OetraceError(f"cannot read {directory} on {target.name}: log in as root, once the black box has started")
    destination.mkdir(0o700, parents=True, exist_ok=True)
    for checksum, name in _LISTED.findall(said["open"].decode(errors="replace")):
        copy, remote = destination / name, quote(f"{directory}/{name}")
        is_new = not copy.is_file() or _checksum_of(copy) != checksum
        if is_new:
            _copy(target, remote, copy)
        script = f'if [ "$(sha256sum <{remote})" = "{_checksum_of(copy)}  -" ]; then rm {remote} && echo removed; fi'
        yield Fetched(copy, is_new, removes and bool(target.run(script)))


def _checksum_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _copy(target: Target, remote: str, copy: Path) -> None:
    """The checksum is asked for again, since the file of counts may have been replaced meanwhile."""
    with atomic.replacing(copy, sync=True, private=True) as file:
        script = f"{{ sha256sum <&3; cat <&4; }} 3<{remote} 4<{remote}"
        with target.stream(script) as stream:
            checksum, content = stream.readline(128)[:64], stream.read(incident_file.MAX_BYTES)
            compression.drain(stream)
        if hashlib.sha256(content).hexdigest().encode() != checksum:
            raise OetraceError(f"{copy.name} did not arrive whole, and is still on {target.name}: fetch again")
        file.write(content)


def examine(target: Target) -> Check | None:
    """None for a device that has no black box."""
    said = {name: text.decode(errors="replace").strip() for name, text in target.sections(_STATE).items()}
    if not said["directory"]:
        return None
    count = len(said["incidents"].splitlines())
    return Check("blackbox", f"{count} in {said['directory']}", list(_unmet(said)))


def _unmet(said: dict[str, str]) -> Iterator[Requirement]:
    if not said["lock"]:
        yield Requirement("the black box is not running", "run: oetrace-blackbox start")
    elif "oetrace-blackbox" not in said["pattern"]:
        problem = "crashes will have no stack, since kernel.core_pattern is a socket, or too long to be shared"
        yield Requirement(problem, "keep the other handler's pattern under 80 characters", False)
    if said["disk"] in ("tmpfs", "ramfs"):
        problem = f"{said['directory']} is in memory, so a restart loses every incident"
        yield Requirement(problem, "set TRACING_BLACKBOX_DIR to a directory on a writable partition")
    if said["pstore"] in ("", "(null)"):
        yield Requirement("a panic's log will be lost, since pstore has no backend", _RESERVE, False)
    if not (said["boot"] and said["ring"]):
        problem = "the ring will be lost in a reset, since it is not in reserved memory"
        yield Requirement(problem, f"on Linux 6.12 or later, {_RESERVE}", False)
    if not said["pressure"]:
        fix = 'add to local.conf: TRACING_KERNEL_FEATURES:append = " blackbox", and boot without psi=0'
        yield Requirement("pressure goes unnoticed, since the kernel has no PSI", fix, False)
