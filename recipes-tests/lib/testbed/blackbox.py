"""The black box in a Debian guest, with the layer's own sources, units and default settings."""

import re
import shutil
import subprocess
from pathlib import Path

from meta_tracing import blackbox
from testbed import CHECKOUT, qemu
from testbed.machines import Machine
from testbed.workload import MARKER_HEADER

FILES = CHECKOUT / "meta-tracing/recipes-devtools/oetrace-blackbox/files"
DIRECTORY = "/data/blackbox"
_KAS_FILE = (CHECKOUT / "kas/blackbox.yml").read_text()
COMMAND_LINE = "".join(re.findall(r'QB_KERNEL_CMDLINE_APPEND:append = "(.*)"', _KAS_FILE))
_TROUBLEMAKERS = "feeder motord encoder tilecache webd gauged"
# Debian has ramoops as a module, and BusyBox's insmod does not read the command line.
_START = f"""
    mkdir -p /data
    mount /dev/$(grep -lx data /sys/block/*/serial | cut -d/ -f4) /data
    for module in /spare-modules/*/*.ko; do
        case $module in
        */ramoops.ko) insmod $module {" ".join(re.findall(r"ramoops[.]([^ ]+)", COMMAND_LINE))} ;;
        *) insmod $module ;;
        esac
    done
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload && systemctl start oetrace-blackbox
    else
        oetrace-blackbox start
    fi
"""


def compile_to(program: Path, triplet: str, *flags: str) -> Path:
    sources = sorted((FILES / "src").glob("*.c"))
    warnings = ["-Wall", "-Wextra", "-Werror"]
    subprocess.run([f"{triplet}-gcc", "-O2", "-g", *warnings, *flags, *sources, "-o", program], check=True)
    return program


def settings(**changes: str) -> str:
    """Takes the names of variables without TRACING_BLACKBOX_."""
    defaults = re.findall(r'(?m)^(\w+) \?= "(.*)"', (CHECKOUT / "meta-tracing/conf/tracing-blackbox.inc").read_text())
    values = dict(defaults) | {"SYMBOL_STORE_RELEASE": "1.0", "IMAGE_BASENAME": "debian-guest"}
    values |= {f"TRACING_BLACKBOX_{name}": value for name, value in {"DIR": DIRECTORY, **changes}.items()}
    return blackbox.settings(values.__getitem__)


def root_files(machine: Machine, root: Path, **changes: str) -> Path:
    """What the package and the image class put into a root file system."""
    units = root / "usr/lib/systemd/system"
    for folder in (root / "usr/sbin", root / "etc", units / "service.d", units / "oetrace-blackbox-failed@.service.d"):
        folder.mkdir(parents=True)
    compile_to(root / "usr/sbin/oetrace-blackbox", machine.triplet, "-s")
    (root / "etc/oetrace-blackbox.conf").write_text(settings(**changes))
    for unit in (FILES / "init").glob("*.service"):
        shutil.copy(unit, units)
    drop_in = Path(shutil.copy(FILES / "init/50-oetrace-blackbox.conf", units / "service.d"))
    (units / "oetrace-blackbox-failed@.service.d" / drop_in.name).symlink_to("/dev/null")
    return root


def start(guest: qemu.Guest, root: Path) -> None:
    """The guest needs its data disk."""
    guest.put(root, "/")
    guest.run(_START)


def troublemakers(machine: Machine, folder: Path) -> Path:
    """Linked statically, so that they run in any image."""
    folder.mkdir()
    source, (first, *others) = Path(__file__).with_name("troublemaker.c"), _TROUBLEMAKERS.split()
    flags = ["-O1", "-s", "-static", f"-I{MARKER_HEADER.parent}"]
    subprocess.run([f"{machine.triplet}-gcc", *flags, source, "-o", folder / first], check=True)
    for name in others:
        (folder / name).symlink_to(first)
    return folder
