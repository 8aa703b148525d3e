"""Choose a QEMU in which a kernel can patch its own code, as it does to turn on a tracepoint.

With a thread for each CPU, QEMU 7.2 now and then goes on running the old code. A recording then lacks all events of one
tracepoint. So on a host with such a QEMU, Debian 13's is unpacked into the cache and runs with its own libraries.
"""

import re
import subprocess
from functools import cache
from pathlib import Path

from testbed import cache_folder, cache_lock, debian
from testbed.machines import Machine

_SUITE, _OLDEST_TRUSTED = "trixie", 8
# x86 is not among them, since its guests run on one thread.
_PACKAGES = {
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-arm": "qemu-system-arm",
    "qemu-system-riscv64": "qemu-system-riscv",
}


def command_for(machine: Machine) -> list[str]:
    program, *options = machine.qemu
    if program not in _PACKAGES or _major_version(program) >= _OLDEST_TRUSTED:
        return [program, *options]
    usr = _unpacked(_PACKAGES[program]) / "usr"
    (loader,) = usr.glob("lib/*-linux-gnu/ld-linux-*")
    start = [loader, "--library-path", loader.parent, usr / "bin" / program, "-L", usr / "share/qemu"]
    return [*map(str, start), *options]


def _major_version(program: str) -> int:
    return int(
        re.findall(r"\d+", subprocess.check_output([program, "--version"], text=True).partition("version")[2])[0]
    )


@cache
def _unpacked(package: str) -> Path:
    root = cache_folder("qemu", _SUITE) / package
    if root.exists():
        return root
    archive = debian.Archive(_SUITE, subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip())
    files = archive.download(archive.with_dependencies([package]))
    with cache_lock():
        if not root.exists():  # Another test may have been first.
            debian.unpack(files, unfinished := root.with_suffix(".unfinished"))
            unfinished.rename(root)
    return root
