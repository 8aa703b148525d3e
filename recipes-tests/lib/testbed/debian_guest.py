"""A guest from Debian's kernel and packages, which boots in seconds and needs no Yocto build."""

import lzma
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from testbed import CHECKOUT, busy, debian
from testbed.machines import Machine

_PACKAGES = ["busybox-static", "libstdc++6", "linux-perf", "python3"]
_RECORDERS = ["libheaptrack", "lttng-tools", "trace-cmd"]
_LTTNG_UST = {"bullseye": "liblttng-ust0", "bookworm": "liblttng-ust1", "trixie": "liblttng-ust1t64"}
# Perfetto is in sid alone, and runs there with sid's libraries.
_PERFETTO_WRAPPER = """#!/bin/sh
libraries=/opt/sid/usr/lib/aarch64-linux-gnu
exec $libraries/ld-linux-aarch64.so.1 --library-path $libraries:$libraries/../perfetto /opt/sid/usr/*bin/"${0##*/}" "$@"
"""
_ON_THE_DEVICE = ["arch", "base", "binaries", "cli", "codecs", "record"]  # As the recipe oetrace installs it.
_MODULES = ["virtio_mmio", "virtio_pci", "virtio-rng", "virtio_net", "virtio_blk", "overlay"]
_SPARE_MODULES = ["ramoops", "softdog"]  # For tests to load.
# lttng-sessiond needs its schema, in usr/share/xml.
_UNUSED = ["usr/share/[!x]*", "usr/lib/*/gconv", "usr/lib/*/perl", "usr/lib/*/perl-base", "usr/lib/python3*/config-*"]
_FILES = {
    "etc/passwd": "root::0:0::/root:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\nsshd:x:99:99::/:/bin/false\n",
    "etc/group": "root:x:0:\n",
    "usr/bin/oetrace": '#!/bin/sh\nPYTHONPATH=/opt/oetrace exec python3 -m oetrace "$@"\n',
    "init": """#!/usr/bin/busybox sh
/usr/bin/busybox --install -s /usr/bin
mkdir -p /dev /proc /root /run /sys /tmp /var/run
chmod 1777 /tmp
if [ $$ = 1 ]; then
    mount -t devtmpfs dev /dev
    mkdir -p /dev/shm
    mount -t proc proc /proc
    mount -t sysfs sys /sys
    mount -t tracefs tracefs /sys/kernel/tracing
fi
for module in /modules/*/*.ko; do insmod "$module"; done
hostname debian-guest
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
! grep -q trace_event /proc/cmdline || [ $$ != 1 ] || echo boot finished >/sys/kernel/tracing/trace_marker
if [ -x /usr/sbin/sshd ]; then
    mkdir /run/sshd
    ssh-keygen -q -t ed25519 -N '' -f /etc/key
    exec /usr/sbin/sshd -D -e -f /dev/null -h /etc/key -o PermitRootLogin=yes -o PermitEmptyPasswords=yes
fi
dropbearkey -t ed25519 -f /etc/key
exec dropbear -B -E -F -r /etc/key
""",
}


class Image(NamedTuple):
    kernel: Path
    root: Path  # The initramfs.
    store: Path


def assemble(machine: Machine, folder: Path) -> Image:
    """The store has the C library with its debug files. The kernel is named by kallsyms."""
    archive, tree = debian.Archive(machine.suite, machine.name), folder / "tree"
    packages = [*_PACKAGES, *machine.further_packages, "openssh-server" if machine.has_openssh else "dropbear-bin"]
    if machine.suite == "bullseye":
        packages += ["bash", "linux-base"]  # There, perf is a script that chooses the kernel's own.
    if machine.has_all_recorders:
        packages += [*_RECORDERS, _LTTNG_UST[machine.suite]]
    _install(archive, packages, tree)
    if machine.has_all_recorders:
        _install(debian.Archive("sid", machine.name), ["perfetto"], tree / "opt/sid")
        for name in ("perfetto", "traced", "traced_probes"):
            (tree / "usr/bin" / name).write_text(_PERFETTO_WRAPPER)
            (tree / "usr/bin" / name).chmod(0o755)
    for name, content in _FILES.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(content)
        (tree / name).chmod(0o755)
    if "systemd" in packages:
        busy.add_services(tree)
    for part in _ON_THE_DEVICE:
        shutil.copytree(
            CHECKOUT / "tools/oetrace" / part,
            tree / "opt/oetrace/oetrace" / part,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for path in (CHECKOUT / "tools/oetrace").glob("__*__.py"):
        shutil.copy(path, tree / "opt/oetrace/oetrace")

    image = Image(folder / "kernel", folder / "root.cpio", folder / "store")
    add_kernel(archive.download([archive.dependency_of(machine.kernel_package)]), folder, tree, image.kernel)
    pack(tree, image.root)

    writer = StoreWriter(image.store)
    for package in archive.download(["libc6", "libc6-dbg", "libstdc++6"]):
        ingest.add_path(writer, package, ingest.Tally())
    return image


def pack(tree: Path, initramfs: Path) -> None:
    listing = b"\0".join(bytes(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    with initramfs.open("wb") as output:
        command = ["cpio", "--create", "--null", "--quiet", "--format=newc", "--owner=0:0"]
        subprocess.run(command, input=listing, cwd=tree, stdout=output, check=True)


def _install(archive: debian.Archive, packages: list[str], tree: Path) -> None:
    debian.unpack(archive.download(archive.with_dependencies(packages)), tree)
    for path in [path for pattern in _UNUSED for path in tree.glob(pattern) if path.is_dir() and not path.is_symlink()]:
        shutil.rmtree(path)


def add_kernel(packages: list[Path], folder: Path, tree: Path, kernel: Path) -> None:
    unpacked = folder / "kernel-package"
    debian.unpack(packages, unpacked)
    shutil.copyfile(next(unpacked.glob("boot/vmlinu*")), kernel)
    available = {path.name.partition(".")[0].replace("-", "_"): path for path in unpacked.rglob("*.ko*")}
    for place, names in (("modules", _MODULES), ("spare-modules", _SPARE_MODULES)):
        for number, (name, content) in enumerate(dict(_with_dependencies(names, available)).items()):
            (tree / f"{place}/{number:02}").mkdir(parents=True)
            (tree / f"{place}/{number:02}/{name}.ko").write_bytes(content)
    shutil.rmtree(unpacked)


def _with_dependencies(names: list[str], available: dict[str, Path]) -> Iterator[tuple[str, bytes]]:
    """In the order to load them. One that is not there is built in."""
    for name in (name.replace("-", "_") for name in names):
        if path := available.get(name):
            content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
            if needs := re.search(rb"\0depends=([\w,-]+)\0", content):
                yield from _with_dependencies(needs[1].decode().split(","), available)
            yield name, content
