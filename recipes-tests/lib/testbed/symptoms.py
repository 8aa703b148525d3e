"""Faults for `oetrace why` to find in the busy guest. Each runs as a service, and has the sentence that it must get."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from testbed import CHECKOUT, qemu

ARCHIVE = CHECKOUT / "tools/tests/data/symptoms.tar.xz"
_SET_UP = """
mkdir -p /data /slow /etc/gateway /small
disk() { echo /dev/$(grep -l $1 /sys/block/*/serial | cut -d / -f 4); }
mount -t ext4 $(disk data) /data
ln -s $(disk slow) /dev/slow
mount -t tmpfs -o size=1M tmpfs /small
mount --bind /data /slow
cp /opt/t/kiosk /opt/t/libtheme.so /slow
dd if=/dev/zero of=/data/assets.bin bs=1M count=16 2>/dev/null
(umask 77; echo key >/etc/gateway/device.key)
sync
"""


class Fault(NamedTuple):
    service: str  # The arguments of systemd-run.
    sentence: str  # A pattern, in which NAME stands for the service.


FAULTS = {
    "spin": Fault("/opt/t/encoder", r"CPU: .*NAME.* used \d+ % of a CPU, in encode encoder\.c:2"),
    "quota": Fault(
        "-p CPUQuota=10% /opt/t/encoder", r"CPU: NAME used up its CPU quota of 10 % .*, in encode encoder\.c:2"
    ),
    "crowd": Fault(
        "-p CPUAffinity=1 sh -c '/opt/t/encoder & /opt/t/encoder & wait'",
        r"CPU: a thread of NAME waited for a CPU .* behind its others.*, in encode encoder\.c:2",
    ),
    "thrash": Fault(
        "-p MemoryMax=4M sh -c 'truncate -s 16M /data/index; exec /opt/t/indexer /data/index'",
        r"Memory: NAME spent .* reclaiming .* memory limit of 4\.0 MiB, in scan indexer\.c:3",
    ),
    "oom": Fault(
        "-p MemoryMax=2M -p Restart=always /opt/t/tilecache",
        r"Memory: the OOM killer ended tilecache \(\d+\) of NAME.* keep_tile tilecache\.c:4",
    ),
    "heap": Fault("/opt/t/tilecache", r"Memory: NAME grew steadily.* first touched in keep_tile tilecache\.c:4"),
    "tmpfs": Fault("/opt/t/spoold", r"Memory: tmpfs grew steadily.* through NAME, taken in spool spoold\.c:4"),
    "sockets": Fault("/opt/t/watchd", r"Memory: NAME steadily gained \d+ descriptors.* subscribe watchd\.c:4"),
    "disk": Fault(
        "sh -c 'while :; do controller store /dev/slow; done'",
        r"Disk: vd\w was busy .* NAME waited longest.*, in commit controller\.c:165",
    ),
    "wear": Fault("/opt/t/statedb", r"Disk: storage gets .* a day .* by NAME to /data/state\.db in save statedb\.c:4"),
    "flood": Fault("/opt/t/flood", r"Interrupts: softirq NET_RX .* raised by NAME, in blast flood\.c:2"),
    "poll": Fault("/opt/t/buttond", r"Idle: timers woke NAME \d+ times a second, in wait_button buttond\.c:3"),
    "forks": Fault("sh -c 'while :; do (:); done'", r"Processes: NAME started \d+ processes"),
    "restarts": Fault(
        "-p Restart=always -p RestartSec=0.3 /opt/t/gatewayd",
        r"Processes: gatewayd of NAME exited with status 1, .*/etc/gateway/device\.key failed with EACCES in load_key",
    ),
    "crash": Fault(
        "-p Restart=always -p RestartSec=1 /opt/t/crasher",
        r"Processes: crasher of NAME crashed with SIGSEGV, .*, in read_gauge crasher\.c:3",
    ),
    "deadlock": Fault("controller hang", r"Stuck: .*NAME has waited for a lock .* in a deadlock: .*lock_both"),
}


def install(guest: qemu.Guest, folder: Path, store: Path) -> None:
    """The guest needs its slow disk and its data disk."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, [member for member in archive if member.name.startswith("bin/")])
    ingest.add_path(StoreWriter(store), folder / "bin", ingest.Tally())
    guest.put(folder / "bin", "/opt/t")
    guest.run(_SET_UP)


@contextmanager
def running(guest: qemu.Guest, services: dict[str, str]) -> Iterator[None]:
    """Takes the arguments of systemd-run by the name of each service."""
    settings = "-q -p DefaultDependencies=no -p StartLimitIntervalSec=0 -p StandardOutput=null"
    units = " ".join(f"{name}.service" for name in services)
    try:
        for name, arguments in services.items():
            guest.run(f"systemd-run {settings} -u {name} {arguments}")
        yield
    finally:
        guest.run(f"systemctl stop {units}; systemctl reset-failed; sync")
