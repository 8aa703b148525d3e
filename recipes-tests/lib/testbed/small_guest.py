"""A guest of Debian's kernel, BusyBox, the black box and one script, for trials that boot a hundred times."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testbed import blackbox, debian, debian_guest, emulators, workload
from testbed.machines import QEMUARM64

MACHINE = QEMUARM64._replace(bus="device")
_INIT = """#!/usr/bin/busybox sh
/usr/bin/busybox --install -s /usr/bin
export PATH=/usr/sbin:/usr/bin
mkdir -p /dev /proc /run /sys /tmp /data
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in /modules/*/*.ko; do insmod "$module"; done
mount /dev/vda /data
. /script
poweroff -f
"""


class SmallGuest:
    def __init__(self, folder: Path) -> None:
        """What is added to `programs` must be linked statically. Its disk is mounted at /data."""
        tree = folder / "tree"
        self._tree, self._folder, self.disk, self.programs = tree, folder, folder / "data.ext4", tree / "usr/sbin"
        archive = debian.Archive(MACHINE.suite, MACHINE.name)
        debian.unpack(archive.download(["busybox-static"]), tree)
        kernel = archive.download([archive.dependency_of(MACHINE.kernel_package)])
        debian_guest.add_kernel(kernel, folder, tree, folder / "kernel")
        (tree / "init").write_text(_INIT)
        (tree / "init").chmod(0o755)
        for place in (self.programs, tree / "etc"):
            place.mkdir(exist_ok=True)
        blackbox.compile_to(self.programs / "oetrace-blackbox", MACHINE.triplet, "-static", "-s")
        shutil.copy(workload.build_crasher(MACHINE.triplet, folder / "built", "-static") / "crasher", self.programs)

    def start_afresh(self, size: str = "256M", **settings: str) -> None:
        """With an empty disk, and those settings of the black box."""
        (self._tree / "etc/oetrace-blackbox.conf").write_text(blackbox.settings(**settings))
        self.disk.unlink(missing_ok=True)
        options = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
        subprocess.run(["/sbin/mkfs.ext4", *options, self.disk, size], check=True, capture_output=True)

    @contextmanager
    def running(self, script: str, cpus: int = 2, *options: str) -> Iterator["subprocess.Popen[str]"]:
        """Its console is QEMU's standard output. It is killed when the block ends."""
        (self._tree / "script").write_text(script)
        debian_guest.pack(self._tree, self._folder / "root.cpio")
        command = [
            *emulators.command_for(MACHINE),
            *(*options, "-m", "512", "-smp", str(cpus), "-nodefaults", "-display", "none", "-no-reboot"),
            *(
                "-serial",
                "stdio",
                "-kernel",
                "kernel",
                "-initrd",
                "root.cpio",
                "-append",
                "console=ttyAMA0 panic=-1 quiet",
            ),
            *("-drive", f"if=none,id=data,format=raw,file={self.disk.name}", "-device", "virtio-blk-device,drive=data"),
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=self._folder, stdin=subprocess.DEVNULL, stdout=pipe, text=True) as qemu:
            try:
                yield qemu
            finally:
                qemu.kill()

    def run(self, script: str, cpus: int = 2, *options: str) -> str:
        with self.running(script, cpus, *options) as qemu:
            return qemu.communicate(timeout=1800)[0]

    def files_in(self, directory: str) -> Path:
        """A copy of that directory of the disk, after its journal has been replayed."""
        shutil.rmtree(copy := self._folder / "copy", ignore_errors=True)
        copy.mkdir()
        subprocess.run(["/sbin/e2fsck", "-E", "journal_only", "-y", self.disk], capture_output=True)
        subprocess.run(["/sbin/debugfs", "-R", f"rdump {directory} {copy}", self.disk], check=True, capture_output=True)
        return copy / Path(directory).name
