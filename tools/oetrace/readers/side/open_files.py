"""Names of descriptors as `ls -l /proc/PID/fd` gives them, and of disks as /proc/partitions does."""

import re

from oetrace.model.kernel_counters import MINOR_BITS
from oetrace.model.snapshots import OpenFiles
from oetrace.model.trace import Trace

_FOLDER = re.compile(r"/proc/(\d{1,9})/fd/?:")
_LINK = re.compile(r"l.*? (\d{1,9}) -> (.*)")
_PARTITION = re.compile(rb"^ *(\d{1,4}) +(\d{1,7}) +\d+ (\S+)$", re.MULTILINE)
_FILE_LOCK = re.compile(r"^(\d+): +(-> )?\w+ +\w+ +\w+ +(\d{1,9}) ", re.MULTILINE)


def add(trace: Trace, side_files: dict[str, bytes]) -> None:
    trace.file_lock_holders = _file_lock_holders(side_files.get("locks", b"").decode(errors="replace"))
    for name, content in side_files.items():
        if found := re.fullmatch(r"files-(?:at-(start)|at-end|(\d{1,9}))", name):
            lines = content.decode(errors="replace").split("\n")
            lister = int(lines[0]) if found[1] and re.fullmatch(r"\d{1,9}", lines[0], re.ASCII) else None
            trace.open_files.append(OpenFiles(lister, _names(lines, int(found[2] or 0))))


def _file_lock_holders(listing: str) -> dict[int, int]:
    """In /proc/locks, those who wait follow the holder under its number. An open file's own lock has no PID."""
    holders, found = {}, {}
    for number, is_waiting, pid in _FILE_LOCK.findall(listing):
        if not is_waiting:
            holders[number] = int(pid)
        elif number in holders:
            found[int(pid)] = holders[number]
    return found


def _names(lines: list[str], pid: int) -> dict[tuple[int, int], str]:
    names = {}
    for line in lines:
        if folder := _FOLDER.fullmatch(line):
            pid = int(folder[1])
        elif link := _LINK.fullmatch(line):
            names[pid, int(link[1])] = link[2]
    return names


def disk_names(side_files: dict[str, bytes]) -> dict[int, str]:
    return {
        int(major) << MINOR_BITS | int(minor): name.decode(errors="replace")
        for major, minor, name in _PARTITION.findall(side_files.get("partitions", b""))
    }
