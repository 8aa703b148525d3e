"""Each kind of incident is provoked, fetched and read: on the busy guest, and on a Yocto image by its export alone."""

import gzip
import re
import shlex
import shutil
import tarfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from oetrace.base.errors import OetraceError
from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from support.commands import oetrace, report, wait_until
from testbed import blackbox, busy, qemu, workload
from testbed.machines import DEBIAN_MACHINES

YOCTO_IMAGE = "tracing-test-image-blackbox"
# As that image's recipe has them. Pressure need not last for its default minute.
SETTINGS = {"MARKERS": "'deadline missed' overrun", "PRESSURE_SECONDS": "20"}


class Box:
    """A guest with the black box, which can be reset and booted again."""

    def __init__(self, machine, image, store, folder, is_debian):
        self.machine, self.image, self.store, self.folder = machine, image, store, folder
        self.is_debian, self.running, self.guest = is_debian, ExitStack(), None
        self.troublemakers = blackbox.troublemakers(machine, folder / "troublemakers")
        if is_debian:
            self.root = blackbox.root_files(machine, folder / "root", **SETTINGS)
            crasher = workload.build_crasher(machine.triplet, folder / "crasher")
            ingest.add_path(StoreWriter(store), crasher, ingest.Tally())
            shutil.copytree(crasher, self.root / "usr/bin")

    def boot(self):
        self.running.close()
        command_line = f"{blackbox.COMMAND_LINE} {busy.COMMAND_LINE if self.is_debian else 'ro softdog.soft_margin=5'}"
        options = {"cpus": busy.CPUS if self.is_debian else 2, "data_disk": True, "keeps_memory": True}
        log = self.folder / "console.log"
        booted = qemu.boot(self.machine, self.image.kernel, self.image.root, log, command_line=command_line, **options)
        self.guest = self.running.enter_context(booted)
        self.guest.put(self.troublemakers, "/tmp/t")
        if self.is_debian:
            blackbox.start(self.guest, self.root)
        wait_until(lambda: self.guest.run("cat /sys/kernel/tracing/instances/blackbox/set_event 2>/dev/null; :"))
        self.has_systemd = bool(self.guest.run("ls -d /run/systemd/system 2>/dev/null; :"))
        self.start_command = "systemctl restart oetrace-blackbox" if self.has_systemd else "oetrace-blackbox start"

    def fetch(self):
        output = oetrace("fetch", *self.guest.record_options, "-o", self.folder / "incidents", "--remove").stdout
        return [Path(line) for line in output.splitlines()]

    def incidents(self, count=1, seconds=120):
        found = []
        wait_until(lambda: found.extend(self.fetch()) or len(found) >= count, seconds)
        return found

    def story(self, kind, seconds=120):
        (self.incident,) = self.incidents(seconds=seconds)
        found = report(self.incident, "--store", self.store)
        print(self.incident.stat().st_size, *found["answer"], sep="\n")
        assert [fault["kind"] for fault in found["incidents"]] == [kind]
        return found

    def reset_by(self, script):
        with suppress(OetraceError):  # The connection may go first.
            self.guest.run(f"({script}) </dev/null >/dev/null 2>&1 &")
        self.guest.qemu.wait(180)
        self.boot()

    def in_the_background(self, *commands):
        self.guest.run("".join(f"{command} </dev/null >/dev/null 2>&1 &\n" for command in commands))

    def start_service(self, name, command, *settings):
        """Its description has its command line, as systemd-run would make it."""
        unit = [
            "[Unit]",
            "DefaultDependencies=no",
            f"Description={command}",
            "[Service]",
            f"ExecStart={command}",
            *settings,
        ]
        self.guest.run(f"printf '%s\\n' {shlex.join(unit)} >/run/systemd/system/{name}.service; systemctl start {name}")

    def member(self, name):
        with tarfile.open(self.incident) as tar:
            return tar.extractfile(name).read()


@pytest.fixture(scope="module", params=[busy.NAME, pytest.param(YOCTO_IMAGE, marks=pytest.mark.tier("blackbox"))])
def box(request, tmp_path_factory, debian_image):
    folder = tmp_path_factory.mktemp("blackbox")
    if request.param == busy.NAME:
        machine = DEBIAN_MACHINES[busy.NAME]
        box = Box(machine, image := debian_image(machine), image.store, folder, is_debian=True)
    else:
        build = request.getfixturevalue("blackbox_build")
        image = build.image(YOCTO_IMAGE)
        box = Box(build.machine, image, Path(f"{image.store}.tar.zst"), folder, is_debian=False)
    with box.running:
        box.boot()
        yield box
    (folder / "memory").unlink()


def starts(found, pattern):
    assert re.match(pattern, found["answer"][0]), found["answer"]


def needs_systemd(box):
    if not box.has_systemd:
        pytest.skip("only systemd has services that fail")


def test_a_healthy_guest_makes_none_and_doctor_finds_nothing_amiss(box):
    time.sleep(5)
    assert box.fetch() == []
    checked = oetrace("doctor", "sched", *box.guest.record_options, status=0 if box.is_debian else 1)  # It has no perf.
    assert re.search(r"(?m)^ok +blackbox +0 in /", checked.stdout), checked.stdout


@pytest.mark.trial
def test_ten_busy_minutes_make_none(box):
    """A CPU is kept busy, files are written, and commands fail or are ended as they are in any script."""
    chores = "dd if=/dev/zero of=/data/chore bs=64k count=16 conv=fsync; false; sleep 9 & sleep 1; kill $!"
    box.in_the_background("/tmp/t/encoder", f"sh -c 'until [ -e /tmp/rest ]; do {chores}; done'")
    time.sleep(600)
    box.guest.run("killall encoder; touch /tmp/rest")
    assert box.fetch() == []


def test_a_crash_beside_a_hog(box):
    box.in_the_background("/tmp/t/encoder")
    box.guest.run("sleep 4; PASSWORD=hunter2 crasher null; :")
    try:
        found = box.story("crash")
    finally:
        box.guest.run("killall encoder")
    starts(found, r"crasher \(\d+\) crashed with SIGSEGV in read_level crasher\.c:26: it followed a null pointer")
    assert [frame["function"] for frame in found["crashes"][0]["stacks"][0]["frames"]][-3:] == [
        *("main", "poll_sensor", "read_level")
    ]
    assert box.incident.stat().st_size < 256 << 10
    assert box.incident.stat().st_mode & 0o077 == 0
    assert b"hunter2" not in box.member("core")
    assert "encoder" in {trend["service"] for trend in found["history"]} or box.has_systemd


def test_an_assertion_in_a_second_thread(box):
    box.guest.run("crasher abort; :")
    starts(box.story("crash"), r"crasher \(\d+\) crashed with SIGABRT in check_limits crasher\.c:\d+: ")


def test_a_crash_of_a_process_that_is_not_dumpable(box):
    box.guest.run("/tmp/t/webd; :")
    starts(box.story("crash"), r"webd \(\d+\) crashed with SIGSEGV\. Where is not known, since ")
    with pytest.raises(KeyError):
        box.member("core")


def test_the_kernels_own_pattern_goes_on_working(box):
    box.guest.run("echo whole.core >/proc/sys/kernel/core_pattern; echo 0 >/proc/sys/kernel/core_uses_pid")
    wait_until(lambda: "oetrace-blackbox" in box.guest.run("cat /proc/sys/kernel/core_pattern"))
    box.guest.run("cd /tmp; (ulimit -c unlimited; crasher wild); :")
    whole = report(box.guest.get("/tmp/whole.core", box.folder / "whole.core"), "--store", box.store)
    assert box.story("crash")["answer"][0] == whole["answer"][0]


def test_an_oom_kill(box):
    if box.has_systemd:
        box.start_service("maps", "/tmp/t/tilecache", "MemoryMax=16M")
    else:
        box.guest.run("/tmp/t/tilecache; :")
    starts(box.story("oom"), r"Out of memory .*: tilecache \(\d+\) was killed")


def test_a_service_that_fails(box):
    needs_systemd(box)
    box.start_service("gateway", "sh -c 'exit 3'")
    starts(box.story("service"), r"gateway\.service failed: it exited with status 3\.")


def test_a_service_that_is_restarted_at_once_keeps_its_status_and_its_arguments_stay_out(box):
    needs_systemd(box)
    script = "[ -e /run/again ] && exec sleep 5; : >/run/again; sleep 2; exit 4; password=hunter2"
    # Another child of init's ends beside it, with another status.
    box.start_service("decoy", "sh -c 'sleep 2; exit 5'", "SuccessExitStatus=5")
    box.start_service("uplink", f"sh -c '{script}'", "Restart=on-failure", "RestartSec=0")
    starts(box.story("service"), r"uplink\.service failed: it exited with status 4\.")
    assert b"hunter2" not in gzip.decompress(box.incident.read_bytes())


def test_a_service_that_fails_as_soon_as_it_has_started_keeps_its_status(box):
    """It is gone before the black box can look up its cgroup."""
    needs_systemd(box)
    script = "[ -e /run/once ] && exec sleep 5; : >/run/once; exit 6"
    box.guest.run("sleep 3")  # Longer than an earlier test's failure could be taken for this one.
    box.start_service("modem", f"sh -c '{script}'", "Restart=on-failure", "RestartSec=0")
    starts(box.story("service"), r"modem\.service failed: it exited with status 6\.")


def test_a_service_that_another_program_kills(box):
    needs_systemd(box)
    box.start_service("victim", "/tmp/t/encoder")
    box.guest.run("sleep 1; killall -KILL encoder")
    starts(box.story("service"), r"victim\.service failed: it was ended by SIGKILL from killall \(\d+\)\.")


def test_a_service_that_misses_systemds_watchdog_makes_one_incident(box):
    needs_systemd(box)
    box.start_service("stuck", "sleep 60", "WatchdogSec=1")
    time.sleep(4)
    starts(
        box.story("crash"),
        r"systemd aborted \w+ \(\d+\) of stuck\.service in .*, as it does when a service misses its Watch",
    )
    assert box.fetch() == []


def test_a_service_that_crashes_makes_one_incident(box):
    needs_systemd(box)
    box.start_service("sensors", "crasher overflow")
    time.sleep(3)
    found = box.story("crash")
    starts(found, r"crasher \(\d+\) crashed with SIGSEGV in descend .*: its stack overflowed")
    assert found["incidents"][0]["service"] == "sensors.service"
    assert box.fetch() == []


def test_a_service_that_writes_past_its_limit_makes_one_incident(box):
    needs_systemd(box)
    box.start_service("spool", "dd if=/dev/zero of=/run/spool bs=4k count=9", "LimitFSIZE=8192")
    time.sleep(3)
    starts(box.story("crash"), r"dd \(\d+\) crashed with SIGXFSZ .*: it wrote past its limit of file size\.")
    assert box.fetch() == []


def test_a_named_marker_and_no_other(box):
    box.guest.run("/tmp/t/gauged 'deadline met'; sleep 2; /tmp/t/gauged 'deadline missed by 3 ms'")
    starts(box.story("marker"), r"gauged \(\d+\) wrote the marker 'deadline missed by 3 ms'\.")


def test_a_command_beside_a_recording(box):
    recording = box.folder / "sched.oetrace"
    script = "/tmp/t/gauged calibrated; oetrace-blackbox save 'the door is stuck'"
    preset = ["sched"] if box.is_debian else ["funcgraph", "--root", "vfs_write"]
    oetrace("record", *preset, *box.guest.record_options, "-o", recording, "--", "sh", "-c", script)
    starts(box.story("command"), r"The product asked for this incident: 'the door is stuck'\.")
    assert report(recording)["total"] > 0
    for each in (recording, box.incident) if box.is_debian else [box.incident]:
        assert "calibrated" in oetrace("query", each, "SELECT name FROM slices").stdout


def test_long_pressure_on_the_cpus(box):
    box.in_the_background(*["/tmp/t/encoder"] * 24)  # With fewer, one CPU may be left with a single one.
    try:
        box.guest.run(f"until ls {blackbox.DIRECTORY}/*pressure* || [ $((n += 1)) = 45 ]; do sleep 2; done")
    finally:
        box.guest.run("killall encoder")
    found = box.story("pressure")
    starts(found, r"Tasks waited for a CPU during \d+ % of \d+ s, in which (encoder|shell\.service) used the most CPU")
    assert re.search("encoder|shell.service", found["answer"][1]), found["answer"]


def test_long_pressure_at_a_services_memory_limit(box):
    needs_systemd(box)
    box.start_service("squeezed", "/tmp/t/tilecache", "MemoryHigh=8M")
    time.sleep(30)
    found = box.story("pressure")
    at_start = box.member("counters-at-start")
    box.guest.run("systemctl kill -s KILL squeezed")
    failure = box.story("service")
    starts(found, r"Tasks waited for memory .*, in which squeezed\.service was held at its memory limit of 8\.0 MiB\.")
    starts(failure, r"squeezed\.service failed: it was ended by SIGKILL from systemd \(1\)\.")
    assert b"/squeezed.service/" in at_start  # And not the counters of the test before.


def test_a_crash_loop_keeps_the_first_few_and_counts_the_rest(box):
    box.guest.run(
        "cp /usr/bin/crasher /tmp/looper; for i in $(seq 12); do /tmp/looper null; done; oetrace-blackbox stop"
    )
    box.guest.run(box.start_command)
    found = report(*box.incidents(4), "--store", box.store)
    assert [fault["kind"] for fault in found["incidents"]] == ["crash"] * 3 + ["repeats"]
    assert [(row["subject"], row["times"]) for row in found["repeats"]] == [("looper", 9)]


def latest(box, kind):
    """The counts of the crash loop are written again at each boot."""
    (box.incident,) = [path for path in box.incidents() if f"-{kind}-" in path.name] or box.incidents()
    found = report(box.incident, "--store", box.store)
    print(*found["answer"], sep="\n")
    return found


def test_the_watchdog_after_a_real_time_hog_beside_an_ordinary_one(box):
    kernel_start = box.guest.run("grep ' _stext$' /proc/kallsyms")[:16]
    margin = "rmmod softdog; insmod /spare-modules/*/softdog.ko soft_margin=5" if box.is_debian else ":"
    # On a device that has run for a while, the ring has gone round.
    fill = "for n in 1 2; do dd if=/dev/zero of=$ring/trace_marker bs=1000 count=2500 & done; wait"
    box.guest.run(f"ring=/sys/kernel/tracing/instances/blackbox; {fill}")
    box.reset_by(f"{margin}; /tmp/t/feeder & /tmp/t/encoder & sleep 3; /tmp/t/motord")
    starts(
        latest(box, "reset"),
        r"The watchdog reset the device after motord \(\d+\) kept CPU 0 for [45]\.\d\d s, "
        r"while feeder \(\d+\), which fed it, waited for that CPU\.",
    )
    assert "WARNING" not in box.guest.run("dmesg")
    assert kernel_start.split()[0].encode() in box.member("system")
    if box.machine.name == "arm64":
        assert box.guest.run("grep ' _stext$' /proc/kallsyms")[:16] != kernel_start


def test_a_crash_of_systemd_itself(box):
    needs_systemd(box)
    # It then starts no more logins.
    await_it = f"until ls {blackbox.DIRECTORY}/*-crash-*; do sleep 1; done"
    box.reset_by(f"kill -SEGV 1; {await_it}; oetrace-blackbox stop; sync; reboot -ff")
    starts(latest(box, "crash"), r"systemd \(1\) crashed with SIGSEGV in .*: process \d+ sent that\.")


def test_a_panic(box):
    box.reset_by("echo c >/proc/sysrq-trigger")
    starts(latest(box, "reset"), r".*sysrq triggered crash")
    assert box.member("pstore/dmesg-ramoops-0").startswith(b"Panic#")


def test_an_emptied_directory_brings_no_old_panic_back(box):
    assert "dmesg-ramoops" in box.guest.run("ls /sys/fs/pstore")
    box.guest.run(f"oetrace-blackbox stop; rm {blackbox.DIRECTORY}/*; {box.start_command}")
    box.guest.run("until oetrace-blackbox save afresh; do sleep 1; done")
    box.story("command")


def test_an_unexplained_reset_and_then_a_clean_shutdown(box):
    box.guest.qemu.kill()
    box.boot()
    starts(
        latest(box, "reset"),
        r"The device was reset or lost its power without a shutdown, and the incident does not say why",
    )
    box.reset_by("systemctl stop oetrace-blackbox; umount /data; reboot -f" if box.is_debian else "reboot")
    box.guest.run("oetrace-blackbox save booted")
    assert [path.name.split("-")[1] for path in box.fetch() if "repeats" not in path.name] == ["command"]


def test_the_watchdog_after_a_modules_work_is_named_by_the_old_boots_addresses(box):
    if box.is_debian:
        pytest.skip("needs a module of our own")
    # The black box notes the modules when it starts, and after a minute.
    box.guest.run(f"modprobe fault; oetrace-blackbox stop; {box.start_command}; sleep 3")
    box.reset_by("/tmp/t/feeder & sleep 2; echo work >/sys/module/fault/parameters/kind")
    starts(
        latest(box, "reset"),
        r"The watchdog reset the device after kworker/0.* in the work function fault_await_bus, while",
    )


def test_the_watchdog_after_its_feeder_was_killed_and_another_incident_was_made(box):
    if box.is_debian:
        pytest.skip("needs Linux 6.17, which keeps the events that have been read")
    box.guest.run(f"oetrace-blackbox stop; rm {blackbox.DIRECTORY}/*; {box.start_command}; sleep 3")  # A new count.
    earlier = set(box.incident.parent.iterdir())
    box.reset_by("/tmp/t/encoder & /tmp/t/feeder & sleep 2; killall -KILL feeder; oetrace-blackbox save between")
    starts(latest(box, "reset"), r".* after feeder \(\d+\), which fed it, had been ended by a signal from killall ")
    assert (
        "The product asked for this incident: 'between'."
        in oetrace("report", *set(box.incident.parent.iterdir()) - earlier).stdout
    )


def test_an_oops(box):
    if box.is_debian:
        pytest.skip("needs a module of our own")
    box.guest.run(
        "modprobe fault; (echo oops >/sys/module/fault/parameters/kind); sleep 3; oetrace-blackbox save after"
    )
    oops, after = sorted(path for path in box.fetch() if "-repeats-" not in path.name)  # The shell's end is no crash.
    starts(report(oops, "--store", box.store), r"In fault_level_of fault\.c:15, for sh ")
    assert "-command-" in after.name
