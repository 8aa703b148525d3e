"""Cross-compile the workload, and install it as a product would: stripped, with its symbols in a store."""

import shutil
import subprocess
from pathlib import Path

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from testbed import CHECKOUT, debian
from testbed.machines import Machine
from testbed.qemu import Guest

SOURCES = CHECKOUT / "recipes-tests/recipes-workload/tracing-workload/files"
CONTROLLER = CHECKOUT / "recipes-tests/recipes-workload/tracing-test-questions/files/controller.c"
CRASHER = CHECKOUT / "recipes-tests/recipes-workload/tracing-test-crashes/files/crasher.c"
MARKER_HEADER = CHECKOUT / "meta-tracing/recipes-devtools/oetrace-marker/files/marker.h"
# For every recording with stack dumps. Once they have filled the default buffer, a slow guest drops whatever comes
# next, be it a plugin's mapping or a thread's name.
LARGE_BUFFER = ("--buffer", "64")


def build(machine: Machine, folder: Path, flags: str = "") -> Path:
    folder.mkdir(parents=True)
    # Copied, since make cannot take a path with spaces.
    shutil.copytree(SOURCES, folder / "src")
    command = ["make", "-s", "-f", "src/Makefile", f"CXX={machine.triplet}-g++", f"CXXFLAGS=-O2 -g {flags}"]
    linking = _older_libraries(machine, folder / "src/sysroot") if machine.suite == "bullseye" else []
    subprocess.run([*command, " ".join(["LDFLAGS=-Wl,--build-id", *linking])], cwd=folder, check=True)
    shutil.rmtree(folder / "src")
    return folder


def build_controller(machine: Machine, folder: Path) -> Path:
    """The program of tracing-test-questions, as its recipe builds it."""
    (headers := folder / "include/oetrace").mkdir(parents=True)
    shutil.copy(MARKER_HEADER, headers)
    flags = [f"-ffile-prefix-map={path}=/usr/src/controller" for path in (CONTROLLER.parent, folder)]
    if machine.name == "armhf":
        flags.append("-marm")
    if machine.suite == "bullseye":
        flags += _older_libraries(machine, folder / "src/sysroot")
    command = [f"{machine.triplet}-gcc", "-O2", "-g", "-Iinclude", "-pthread", str(CONTROLLER), "-o", "controller"]
    subprocess.run([*command, *flags], cwd=folder, check=True)
    for scratch in ("include", "src"):
        shutil.rmtree(folder / scratch, ignore_errors=True)
    return folder


def build_crasher(triplet: str, folder: Path, *flags: str) -> Path:
    """The program of tracing-test-crashes, as its recipe builds it."""
    folder.mkdir(parents=True)
    command = [f"{triplet}-gcc", "-O2", "-g", "-funwind-tables", "-pthread", "-Wl,--build-id", *flags]
    mapped = [f"-ffile-prefix-map={path}=/usr/src/crasher" for path in (CRASHER.parent, folder)]
    subprocess.run([*command, *mapped, str(CRASHER), "-o", "crasher"], cwd=folder, check=True)
    return folder


def compile_source(machine: Machine, source: str, program: Path, *flags: str) -> None:
    command = [f"{machine.triplet}-gcc", "-O2", "-g", "-funwind-tables", *flags, "-xc", "-", "-o", str(program)]
    subprocess.run(command, input=source, text=True, check=True)


def _older_libraries(machine: Machine, sysroot: Path) -> list[str]:
    """Flags that link with the guest's C library, which lacks symbols that the cross compiler's has."""
    archive = debian.Archive(machine.suite, machine.name)
    debian.unpack(archive.download(["libc6", "libc6-dev", "libstdc++6"]), sysroot)
    libraries = f"src/sysroot/usr/lib/{machine.triplet}"
    (sysroot / f"usr/lib/{machine.triplet}/libstdc++.so").symlink_to("libstdc++.so.6")
    # By their full names, since the links that -l looks for are absolute.
    split_off = [f"{libraries}/libdl.so.2", f"{libraries}/libpthread.so.0", f"{libraries}/libm.so.6"]
    return ["--sysroot=src/sysroot", f"-B{libraries}", f"-L{libraries}", *split_off]


def install(machine: Machine, folder: Path, store: Path, guest: Guest, path: str) -> None:
    """Every file of `folder` goes into the store, and then without its symbols to `path` in the guest."""
    ingest.add_path(StoreWriter(store), folder, ingest.Tally())
    stripped = shutil.copytree(folder, folder.with_name(f"{folder.name}-stripped"))
    subprocess.run([f"{machine.triplet}-strip", *stripped.iterdir()], check=True)
    guest.put(stripped, path)


def cores_of(guest: Guest, program: str, ways: list[str], folder: Path) -> list[Path]:
    """One for each of those arguments, fetched together."""
    guest.run(f"""
        rm -rf /tmp/cores; mkdir /tmp/cores; cd /tmp/cores
        echo core >/proc/sys/kernel/core_pattern; echo 0 >/proc/sys/kernel/core_uses_pid
        for way in {" ".join(ways)}; do
            (ulimit -c unlimited; ulimit -s 512; exec {program} $way) 2>/dev/null
            mv core $way.core
        done
        tar -cf cores.tar *.core
    """)
    folder.mkdir(parents=True)
    archive = guest.get("/tmp/cores/cores.tar", folder / "cores.tar")
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    archive.unlink()
    return [folder / f"{way}.core" for way in ways]


def core_of(guest: Guest, command: str, destination: Path) -> Path:
    """In gzip. The stack is small, so that an overflow leaves a small core."""
    guest.run(f"""
        echo /tmp/core >/proc/sys/kernel/core_pattern; echo 0 >/proc/sys/kernel/core_uses_pid
        (ulimit -c unlimited; ulimit -s 512; exec {command})
        gzip -1 -f /tmp/core
    """)
    return guest.get("/tmp/core.gz", destination)
