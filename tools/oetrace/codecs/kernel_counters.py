"""The kernel's counters at either end of a recording, as record/device/counters.sh prints them."""

import re

AT_START, HALFWAY, AT_END = "counters-at-start", "counters-halfway", "counters-at-end"  # Among the side files.
# Its ID, state, parent and count of threads. Its name may have brackets, and the last one ends it.
_PROCESS = re.compile(rb"^/proc/(\d{1,9})/stat:.*\) (\S) (\d{1,9}) (?:(?:\S+ ){15}(\d+) )?", re.MULTILINE)
_UPTIME = re.compile(rb"^/proc/uptime:(\d{1,10})\.(\d\d) ", re.MULTILINE)


def uptime(counters: bytes) -> int | None:
    """In nanoseconds."""
    found = _UPTIME.search(counters)
    return int(found[1] + found[2]) * 10**7 if found else None


def have_ended(pids: list[int], side_files: dict[str, bytes]) -> bool:
    """Whether there are some, and all had ended when the recording did."""
    processes = _PROCESS.findall(side_files.get(AT_END, b""))
    living = {int(pid) for pid, state, _, threads in processes if (state, threads) != (b"Z", b"1")}
    return bool(pids and living) and living.isdisjoint(pids)


def with_descendants(pids: set[int], side_files: dict[str, bytes], but_for: int | None = None) -> set[int]:
    """Those that lived at either end."""
    found = set(pids)
    for name in (AT_START, AT_END):
        children: dict[int, list[int]] = {}
        for pid, _, parent, _ in _PROCESS.findall(side_files.get(name, b"")):
            children.setdefault(int(parent), []).append(int(pid))
        waiting = list(pids)
        while waiting:
            new = [child for child in children.pop(waiting.pop(), []) if child != but_for]
            waiting += new
            found.update(new)
    return found
