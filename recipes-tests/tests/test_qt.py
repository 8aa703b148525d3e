"""A Qt 5 program on 32-bit ARM, with Debian's Qt and GLib, which have no symbols but those that they export."""

import shutil
from pathlib import Path

import pytest

from support.binaries import run
from support.commands import oetrace
from testbed import debian
from testbed.workload import LARGE_BUFFER

pytestmark = [pytest.mark.shares_guests, pytest.mark.parametrize("device", ["armhf"], indirect=True)]


def install_with_qt(device):
    """Returns the command that runs it."""
    machine, qt, folder = device.machine, device.new_path(".qt"), device.new_path("")
    archive = debian.Archive(machine.suite, machine.name)
    debian.unpack(archive.download([*archive.with_dependencies(["libqt5core5t64"]), "qtbase5-dev"]), qt)
    headers, libraries = qt / f"usr/include/{machine.triplet}/qt5", qt / f"usr/lib/{machine.triplet}"
    folder.mkdir()
    compiler = [
        f"{machine.triplet}-g++",
        "-O2",
        "-g",
        "-fPIC",
        "-funwind-tables",
        f"-I{headers}",
        f"-I{headers}/QtCore",
    ]
    # Qt needs a newer C library than the cross compiler has, and finds it in the guest.
    linking = [libraries / "libQt5Core.so.5", "-Wl,--build-id,--allow-shlib-undefined"]
    run(*compiler, Path(__file__).with_name("event_loop.cpp"), *linking, "-o", folder / "event-loop")

    needed = device.new_path(".libraries")
    needed.mkdir()
    for name in ("Qt5Core", "atomic", "double-conversion", "glib-2.0", "pcre2-", "zstd", "icu"):
        for path in libraries.glob(f"lib{name}*.so.*"):
            shutil.copy(path, needed, follow_symlinks=False)
    oetrace("store", "add", device.store, needed)
    device.guest.put(needed, f"/usr/lib/{machine.triplet}")
    return device.install(folder) + "/event-loop"


def test_stacks_pass_through_the_event_loop_to_main(device):
    stacks = device.folded(device.record("-F", "299", *LARGE_BUFFER, "--", install_with_qt(device)))
    print(stacks.most_common(3), stacks.messages)
    loop = ";main;QCoreApplication::exec;QEventLoop::exec;QEventDispatcherGlib::processEvents;g_main_context_iteration;"
    for function, caller in [("redraw", "QTimer::timeout"), ("handle_message", "QObject::event;Inbox::customEvent")]:
        whole = sum(count for stack, count in stacks.items() if loop in stack and caller in stack and function in stack)
        assert whole >= 0.95 * stacks.through(function) > 0
