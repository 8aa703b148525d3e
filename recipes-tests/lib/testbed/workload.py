"""Cross-compile the workload, and install it as a product would: stripped, with its symbols in a store."""

import shutil
import subprocess
from pathlib import Path

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from testbed import CHECKOUT
from testbed.machines import Machine
from testbed.qemu import Guest

SOURCES = CHECKOUT / "recipes-tests/recipes-workload/tracing-workload/files"
# For every recording with stack dumps. Once they have filled the default buffer, a slow guest drops whatever comes
# next, be it a plugin's mapping or a thread's name.
LARGE_BUFFER = ("--buffer", "64")


def build(machine: Machine, folder: Path, flags: str = "") -> Path:
    folder.mkdir(parents=True)
    # Copied, since make cannot take a path with spaces.
    shutil.copytree(SOURCES, folder / "src")
    command = ["make", "-s", "-f", "src/Makefile", f"CXX={machine.triplet}-g++", f"CXXFLAGS=-O2 -g {flags}"]
    subprocess.run([*command, "LDFLAGS=-Wl,--build-id"], cwd=folder, check=True)
    shutil.rmtree(folder / "src")
    return folder


def install(machine: Machine, folder: Path, store: Path, guest: Guest, path: str) -> None:
    """Every file of `folder` goes into the store, and then without its symbols to `path` in the guest."""
    ingest.add_path(StoreWriter(store), folder, ingest.Tally())
    stripped = shutil.copytree(folder, folder.with_name(f"{folder.name}-stripped"))
    subprocess.run([f"{machine.triplet}-strip", *stripped.iterdir()], check=True)
    guest.put(stripped, path)
