"""Boot a guest and reach it over ssh, through a port on loopback. The guest itself can reach nothing."""

import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from oetrace.base.compression import decompressed
from oetrace.record.transports.ssh import SshTarget
from testbed import TestbedError, emulators, free_port
from testbed.machines import Machine

_BOOT_SECONDS = 300
# Each boot makes a new host key, and the user's own settings and keys have no part in this.
_SSH_OPTIONS = [
    *("StrictHostKeyChecking=no", f"UserKnownHostsFile={os.devnull}", "LogLevel=ERROR", "BatchMode=yes"),
    *("ProxyCommand=none", "ConnectTimeout=120"),
]


class Guest:
    def __init__(
        self, url: str, target: SshTarget, adb_port: int, options: list[str], qemu: "subprocess.Popen[bytes]"
    ) -> None:
        self.qemu = qemu
        self.adb_port = adb_port  # On loopback, for an adbd that a test starts in the guest.
        self.target, self._url, self._options = target, url, options
        self.record_options = ["--target", url, *(f"--ssh-option={option}" for option in options)]

    def log_in(self) -> SshTarget:
        """A further connection."""
        return SshTarget(self._url, self._options)

    def run(self, script: str) -> str:
        return self.target.run(f"PATH=/usr/sbin:/usr/bin:/sbin:/bin\n{script}").decode(errors="replace")

    def get(self, path: str, destination: Path) -> Path:
        with self.target.stream(f"exec cat {shlex.quote(path)}") as content, destination.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        return destination

    def put(self, folder: Path, path: str) -> None:
        """Copy a folder's contents."""
        content = subprocess.run(["tar", "-C", folder, "-c", "."], capture_output=True, check=True).stdout
        script = f"mkdir -p {shlex.quote(path)} && tar -xo -C {shlex.quote(path)}"
        subprocess.run(self.target.argv(script), input=content, check=True)


def plain_copy(image: Path, copy: Path) -> Path:
    with image.open("rb") as file, decompressed(file, str(image)) as content, copy.open("wb") as output:
        shutil.copyfileobj(content, output)
    return copy


@contextmanager
def boot(
    machine: Machine,
    kernel: Path,
    root: Path,
    log: Path,
    cpus: int = 2,
    command_line: str = "",
    slow_disk: bool = False,
    key: Path | None = None,
    data_disk: bool = False,
    keeps_memory: bool = False,
) -> Iterator[Guest]:
    """`root` is an ext4 image, of which the guest gets a copy beside `log`, or else an initramfs.

    The slow disk has the serial number "slow", and takes ten writes a second. The data disk has the serial
    number "data" and an empty ext4, and takes 100 reads a second. `key` is root's private key.

    A reset ends QEMU. With `keeps_memory`, the next boot with that `log` finds the memory and the disks as they were.
    """
    port, no_boot_rom = free_port(), ",romfile=" if machine.bus == "pci" else ""
    adb_port = free_port()
    command = [
        *emulators.command_for(machine),
        *("-m", "1024", "-smp", str(cpus), "-nodefaults", "-display", "none", "-no-reboot"),
        *("-serial", "stdio", "-kernel", str(kernel), "-device", f"virtio-rng-{machine.bus}"),
        *(
            "-netdev",
            f"user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22,hostfwd=tcp:127.0.0.1:{adb_port}-:5555",
        ),
        *("-device", f"virtio-net-{machine.bus},netdev=net{no_boot_rom}"),
    ]
    arguments = f"console={machine.console} panic=-1 quiet"
    memory = log.with_name("memory")
    is_first_boot = not (keeps_memory and memory.exists())
    if keeps_memory:
        command += ["-object", f"memory-backend-file,id=ram,size=1G,share=on,mem-path={str(memory).replace(',', ',,')}"]
        command += ["-machine", "memory-backend=ram"]
    if ".ext4" in root.suffixes:
        root = plain_copy(root, log.with_name("root.ext4")) if is_first_boot else log.with_name("root.ext4")
        command += ["-drive", f"if=none,id=root,format=raw,file={str(root).replace(',', ',,')}"]
        command += ["-device", "virtio-blk-pci,drive=root"] * (machine.bus == "pci")
        arguments += " root=/dev/vda rw"
    else:
        command += ["-initrd", str(root)]
    if slow_disk:
        command += ["-drive", "if=none,id=slow,driver=null-co,read-zeroes=on,throttling.iops-write=10"]
        command += ["-device", f"virtio-blk-{machine.bus},drive=slow,serial=slow"]
    if data_disk:
        disk = log.with_name("data.ext4")
        options = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
        if is_first_boot:
            subprocess.run(["/sbin/mkfs.ext4", *options, disk, "256M"], check=True, capture_output=True)
        drive = f"if=none,id=data,format=raw,cache=unsafe,throttling.iops-read=100,file={str(disk).replace(',', ',,')}"
        command += ["-drive", drive, "-device", f"virtio-blk-{machine.bus},drive=data,serial=data"]
    # Of the devices on MMIO, the last one is vda.
    command += ["-device", "virtio-blk-device,drive=root"] * (".ext4" in root.suffixes and machine.bus != "pci")
    command += ["-append", f"{arguments} {command_line}"]
    with log.open("wb") as output:
        qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        _wait_for_ssh(qemu, port, log)
        url = f"ssh://root@127.0.0.1:{port}"
        login = [f"IdentityFile={key}", "IdentitiesOnly=yes"] if key else ["PubkeyAuthentication=no"]
        with closing(SshTarget(url, _SSH_OPTIONS + login)) as target:
            yield Guest(url, target, adb_port, _SSH_OPTIONS + login, qemu)
    finally:
        qemu.kill()
        qemu.wait()


def _wait_for_ssh(qemu: "subprocess.Popen[bytes]", port: int, log: Path) -> None:
    """QEMU accepts connections from the start, so only the server's greeting counts."""
    deadline = time.monotonic() + _BOOT_SECONDS
    while qemu.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=3) as connection:
            if connection.recv(4) == b"SSH-":
                return
        time.sleep(0.5)
    raise TestbedError(f"the guest did not come up. Its console ends with:\n{log.read_text(errors='replace')[-2000:]}")
