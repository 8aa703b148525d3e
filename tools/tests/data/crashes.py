"""Makes crashes.tar.xz in the current folder. Run it with recipes-tests/lib in PYTHONPATH.

An arm64 guest with Debian 12 runs crasher.c. The archive has that program, its cores, and what the kernel, glibc and
systemd-coredump print of its crashes.
"""

import subprocess
from pathlib import Path

from oetrace.codecs import core_file
from testbed import debian_guest, qemu, workload
from testbed.machines import QEMUARM64

IN_THE_GUEST = """
    mkdir /tmp/out /run/systemd; cd /tmp/out; ulimit -c unlimited; ulimit -s 512
    echo 1 >/proc/sys/debug/exception-trace
    dmesg -c >/dev/null
    for how in null abort overflow; do crasher $how; mv core $how.core; done
    dmesg >kernel.log
    crasher null; mv core null-again.core
    (ulimit -s 256; crasher overflow; mv core overflow-again.core)
    (echo 3 >/proc/self/coredump_filter; crasher null; mv core no-headers.core)
    crasher backtrace 2>backtrace.log

    echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    mkdir -p /run/systemd/journal /run/log/journal /var/lib/systemd/coredump; mount -t cgroup2 none /sys/fs/cgroup
    helper=/lib/systemd/systemd-coredump
    /lib/systemd/systemd-journald >/tmp/journald.log 2>&1 &
    systemd-socket-activate --accept --seqpacket -l /run/systemd/coredump $helper >/tmp/helper.log 2>&1 &
    sleep 15
    sysctl -qp /usr/lib/sysctl.d/50-coredump.conf
    crasher handler; crasher abort; sleep 40
    journalctl -t systemd-coredump >journal.log
    tar -cf /tmp/out.tar .
"""

machine = QEMUARM64._replace(bus="device", suite="bookworm", further_packages=("systemd-coredump",))
Path("guest").mkdir()
image = debian_guest.assemble(machine, Path("guest"))
with qemu.boot(machine, image.kernel, image.root, Path("console.log")) as guest:
    workload.install(
        machine, workload.build_crasher(machine.triplet, Path("out").absolute()), image.store, guest, "/usr/bin"
    )
    guest.run(IN_THE_GUEST)
    subprocess.run(["tar", "-xf", guest.get("/tmp/out.tar", Path("out.tar")), "-C", "out"], check=True)
for path in Path("out").glob("*.core"):  # The vDSO is not ours to keep.
    with path.open("r+b") as file:
        with core_file.opened(file, path.name) as core:
            vdso = core.segment_at(core.auxiliary[core_file.AT_VDSO])
        file.seek(vdso.offset)
        file.write(bytes(vdso.file_size))
subprocess.run(["tar", "-cJf", "crashes.tar.xz", "--owner=0", "--group=0", "-C", "out", "."], check=True)
