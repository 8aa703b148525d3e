"""What runs in the guest `arm64-busy`: systemd, two servers with their clients, and a script that forks."""

import shutil
from pathlib import Path

NAME = "arm64-busy"
CPUS = 4
COMMAND_LINE = "rdinit=/usr/lib/systemd/systemd"
PACKAGES = ("systemd", "mosquitto", "mosquitto-clients", "redis-server", "sqlite3", "dbus-daemon", "dbus-bin")

# For each service: what it starts after, and its settings.
SERVICES = {
    "calibrate": ("", "Type=oneshot\nExecStart=busybox sleep 5"),  # It holds up the boot.
    "shell": ("calibrate", "ExecStartPre=busybox --install -s /usr/bin\nExecStart=/init"),
    "redis": ("", "Type=notify\nEnvironment=LANG=C\nExecStart=redis-server --save '' --supervised systemd"),
    "mosquitto": ("", "Type=notify\nExecStart=mosquitto"),
    "visits": ("redis", "ExecStart=redis-cli -r -1 -i 0.2 incr visits"),
    "sensor": ("mosquitto", "ExecStart=mosquitto_pub -h 127.0.0.1 -t level -m 42 --repeat 9999999 --repeat-delay 0.2"),
    "display": ("mosquitto", "ExecStart=mosquitto_sub -h 127.0.0.1 -t level"),
    "health": ("shell", "ExecStart=/usr/bin/health-check"),
}
# By their paths, so that BusyBox's shell starts a program for each.
_HEALTH_CHECK = """#!/bin/sh
while /usr/bin/sleep 1; do
    /usr/bin/grep Mem /proc/meminfo | /usr/bin/sort >/run/memory
done
"""
# This leaves out sysinit.target, and with it udev, the journal and all else that would only cost time.
_UNIT = "[Unit]\nDefaultDependencies=no\n"


def add_services(tree: Path) -> None:
    units = tree / "etc/systemd/system"
    units.mkdir(parents=True, exist_ok=True)
    wanted = " ".join(f"{name}.service" for name in SERVICES)
    (units / "default.target").write_text(f"{_UNIT}Wants=sys-kernel-tracing.mount {wanted}\nAfter={wanted}\n")
    for name, (earlier, settings) in SERVICES.items():
        order = f"After={earlier}.service\n" if earlier else ""
        service = f"[Service]\n{settings}\nStandardOutput=null\nTimeoutStartSec=infinity\n"
        (units / f"{name}.service").write_text(f"{_UNIT}{order}{service}")
    shutil.rmtree(tree / "usr/lib/systemd/system-generators")
    (tree / "etc/machine-id").write_text("0123456789abcdef0123456789abcdef\n")
    (tree / "usr/bin/health-check").write_text(_HEALTH_CHECK)
    (tree / "usr/bin/health-check").chmod(0o755)
