"""What one short recording costs a device in all: logging in, checking, starting, saving and fetching."""

import json
import shlex
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from oetrace.record import shell
from testbed import qemu

_BAR = 2
_COUNTERS = shell.script("device/counters.sh") + shell.script("sources/vitals.sh")
_SECONDS_TO_SETTLE = 1  # For the ssh server's processes to end.


def _busy(guest: qemu.Guest) -> float:
    """In millions of instructions, to the nearest ten."""
    time.sleep(_SECONDS_TO_SETTLE)
    uptime, idle = map(float, guest.run("read -r line </proc/uptime; echo $line").split())
    return 1000 * (uptime - idle)


def _cost(guest: qemu.Guest, work: Callable[[], object]) -> float:
    """The lowest of three runs, without what measuring takes."""

    def once(step: Callable[[], object]) -> float:
        before = _busy(guest)
        step()
        return _busy(guest) - before

    return min(once(work) for _ in range(3)) - min(once(lambda: None) for _ in range(3))


def of_why(guest: qemu.Guest, scratch: Path) -> None:
    """Its rows leave out the three readings of the counters, which this has."""
    options = ["-d", "10", *guest.record_options, "-o", str(scratch / "why.oetrace")]
    record = [sys.executable, "-m", "oetrace", "record", "why", *options]
    ours = _cost(guest, lambda: subprocess.run(record, check=True, capture_output=True))
    reading = _cost(guest, lambda: guest.run(f"has_vitals=1 folder=/run\n{_COUNTERS}\nprint_counters >/dev/null"))
    print(f"\n`record why -d 10`: {ours:.0f} million instructions, of which one reading takes {reading:.0f} million.")


def compare_with_perf(guest: qemu.Guest, scratch: Path) -> bool:
    """Prints both costs, and says whether the bar holds. perf gets oetrace's options, but for one that saves work."""
    recording = scratch / "whole.oetrace"
    record = [sys.executable, "-m", "oetrace", "record", "cpu", "-d", "1", *guest.record_options, "-o", str(recording)]
    ours = _cost(guest, lambda: subprocess.run(record, check=True, capture_output=True))
    with zipfile.ZipFile(recording) as archive:
        command = json.loads(archive.read("recording.json"))["command"]
    command[command.index("-o") + 1] = "/tmp/perf.data"
    command.remove("--no-bpf-event")

    def plain() -> None:
        with closing(guest.log_in()) as target:
            target.run(f"{shlex.join(command)} && cat /tmp/perf.data && rm /tmp/perf.data")

    theirs = _cost(guest, plain)
    print(
        f"\n`record cpu -d 1`: {ours:.0f} million instructions, {ours / theirs:.2f} times perf's {theirs:.0f} million."
    )
    return ours <= _BAR * theirs
