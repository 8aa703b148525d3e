"""What the black box costs a device: instructions, memory and room in the root file system."""

import re
from pathlib import Path

from benchmark import counting
from testbed import blackbox, qemu
from testbed.small_guest import MACHINE, SmallGuest

_MOST_TIME, _MOST_MEMORY_KIB, _MOST_ROOM_KIB = 0.01, 8 << 10, 200
# Free pages wait on lists of each CPU's, where MemFree does not count them.
_MEMORY = """
free_kib() {
    sync; echo 3 >/proc/sys/vm/drop_caches; sleep 2
    awk '/^MemFree:/ { k += $2 } / count: / { k += 4 * $2 } END { print "free", k }' /proc/meminfo /proc/zoneinfo
}
busy() { for n in $(seq 1500); do /usr/bin/true; done; }
mount -t tracefs tracefs /sys/kernel/tracing; busy; free_kib
oetrace-blackbox start
for n in 1 2 3; do busy; crasher null; oetrace-blackbox save $n; done
free_kib
grep -e VmHWM -e VmRSS /proc/$(pidof oetrace-blackbox)/status
"""


def within_its_bars(guest: qemu.Guest, idle: list[int], scratch: Path) -> bool:
    """Prints its row and its sizes. The guest counts instructions, and has the jobs."""
    root = blackbox.root_files(MACHINE, scratch / "blackbox", DIR="/tmp/blackbox")
    guest.put(root, "/")
    guest.run("oetrace-blackbox start; oetrace-blackbox save started")
    costs = counting.print_row("The black box (Debian guest)", counting.unrecorded(guest), idle)
    guest.run("oetrace-blackbox stop")
    room = sum(path.stat().st_size for path in root.rglob("*") if path.is_file()) / 1024
    steady, peak = _memory(scratch / "small")
    print(f"\nThe black box: {room:.0f} KiB of files; on two CPUs, {steady} KiB of memory and {peak} KiB at its peak.")
    return max(costs[:2]) < _MOST_TIME and peak < _MOST_MEMORY_KIB and room < _MOST_ROOM_KIB


def _memory(folder: Path) -> tuple[int, int]:
    """By the free memory of the whole guest, with a full ring that is not in reserved memory."""
    folder.mkdir()
    guest = SmallGuest(folder)
    guest.start_afresh()
    before, after, highest, resident = map(int, re.findall(r"(?m)^(?:free|VmHWM:|VmRSS:)\s+(\d+)", guest.run(_MEMORY)))
    return before - after, before - after + highest - resident
