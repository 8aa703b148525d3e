"""`oetrace fleet` on incidents that are all distinct, with warm indexes."""

import os
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmark.measure import Row, once
from oetrace.base import caching
from testbed import incidents

_COUNT, _DEVICES, _RATE = 10_000, 2000, 20
_WAYS = ("null", "abort", "overflow", "handler", "wild")
_NOISE_OF_A_TIME = 0.5  # No peer is slowed along with it.


def _generate(scratch: Path) -> None:
    """A tenth are resets, whose ring has to be read."""
    chance, cut = random.Random(1), incidents.cutter(scratch)
    releases = [
        incidents.Release(name, scratch, cut, flag) for name, flag in (("1.0", "-O1"), ("1.1", "-O2"), ("1.2", "-Os"))
    ]
    for release in releases:
        release.add_to(scratch / "store")
    for number in range(_COUNT):
        device, release = f"{chance.randrange(_DEVICES):032x}", chance.choice(releases)
        path = scratch / ("first" if number < _COUNT // 10 else "rest") / device[-2:] / f"{number:012x}.incident"
        if chance.random() < 0.1:
            incidents.write(path, chance.choice(["watchdog", "panic"]), device=device, release=release.name)
        else:
            release.crash(path, chance.choice(_WAYS), device=device, time=1_800_000_000 + number)


def grouping(scratch: Path, _runs: int) -> Iterator[Row]:
    _generate(scratch)
    command: list[str | Path] = [
        sys.executable,
        "-m",
        "oetrace",
        "fleet",
        "--store",
        scratch / "store",
        scratch / "first",
    ]
    once(command)
    shutil.rmtree(caching.cache_folder() / "fleets")
    tenth, whole, again = (once([*command, *more]) for more in ([], [scratch / "rest"], [scratch / "rest"]))
    allowed = _COUNT / _RATE
    yield Row(
        f"fleet, {_COUNT:,} incidents; peer: {_RATE} a second", whole.cpu_seconds, allowed, "s", 1, _NOISE_OF_A_TIME
    )
    by_the_clock = allowed / len(os.sched_getaffinity(0))
    yield Row("The same by the clock, on all cores", whole.seconds, by_the_clock, "s", 1, _NOISE_OF_A_TIME)
    yield Row("A second run; peer: the first", again.cpu_seconds, whole.cpu_seconds, "s", 0.1, _NOISE_OF_A_TIME)
    growth = max(whole.megabytes, again.megabytes) - tenth.megabytes
    yield Row("The memory that 9,000 of them add; peer: 1 KiB for each", growth, 0.9 * _COUNT / 1024, "MiB", 1, 0.5)
