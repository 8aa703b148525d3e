"""A device without ssh: a script that records by itself, a serial console, and adb."""

import os
import subprocess

import pytest

from support import planted
from support.commands import OETRACE, folded, oetrace, refusal, wait_until
from testbed import free_port

pytestmark = pytest.mark.parametrize("device", ["arm64-adb"], indirect=True)


def put_script(device, *arguments):
    (folder := device.new_path("")).mkdir()
    oetrace("record", arguments[0], "--script", folder / "record.sh", *arguments[1:])
    device.guest.put(folder, "/root")
    device.guest.run("rm -rf /root/*.oetrace")


def fetched(device, pattern="*.oetrace"):
    assert device.leftovers() == []
    return device.guest.get(device.guest.run(f"ls /root/{pattern}").strip(), device.new_path())


def shares_in(stacks):
    return [100 * stacks.through(name) / stacks.through("app::run_cpu") for name in planted.STAGES]


def test_a_recording_travels_over_the_serial_console(device):
    put_script(device, "cpu", "--console", "--", "wl", "cpu", "150")
    device.guest.run("""
        cd /root; echo 8 >/proc/sys/kernel/printk; echo on >/proc/sys/kernel/printk_devkmsg
        while usleep 100000; do echo "usb 1-1: device descriptor read/64, error -71" >/dev/kmsg; done >/dev/null 2>&1 &
        sh record.sh >/dev/console; kill $!
    """)
    log = device.folder / "console.log"
    wait_until(lambda: b"OETRACE END" in log.read_bytes())
    printed = log.read_text().partition("OETRACE 2")[2]
    stacks = device.folded(log)
    print(shares_in(stacks), len(printed), printed.count("usb 1-1"))
    assert "usb 1-1" in printed.rpartition("~")[0]
    assert shares_in(stacks) == pytest.approx([60, 30, 10], abs=3)
    assert stacks == device.folded(fetched(device))


def test_a_flight_recorder_stops_at_a_marker(device):
    """With neither a command nor a duration, so that perf has no child."""
    put_script(device, "sched", "--ring", "--stop-on-marker", "it's $late", "-o", "/root/late.oetrace")
    device.guest.run("""
        sh /root/record.sh & script=$!
        for second in $(seq 120); do
            kill -0 $script || break
            sleep 1; echo "I|1|it's \\$late" >/sys/kernel/tracing/trace_marker
        done
        kill $script; wait
    """)
    assert "it's $late" in device.report(fetched(device))["answer"][0]


def test_a_service_is_stopped_or_killed_and_loses_nothing(device):
    put_script(device, "cpu", "--ring", "-p", "wl", "-o", "/root")
    run_until = """
        sh /root/record.sh 2>/tmp/said & script=$!
        until grep -q Ctrl-C /tmp/said && pidof perf || ! kill -0 $script; do sleep 1; done; sleep 8
        kill -{} $script; wait $script; :
    """
    device.guest.run("wl cpu 100000 >/dev/null 2>&1 &")
    device.guest.run(run_until.format("KILL"))
    wait_until(lambda: device.guest.run("ls /tmp/oetrace-*/finished 2>/dev/null; :"))
    device.guest.run(run_until.format("TERM") + "killall wl")
    for pattern in ("*-earlier.oetrace", "*[0-9].oetrace"):
        assert device.folded(fetched(device, pattern)).through("main;app::run_cpu") > 100


def test_a_script_needs_a_place_for_its_file_and_takes_away_a_partial_one(device):
    put_script(device, "sched", "--", "true")
    assert "cannot write to /proc" in device.guest.run("sh /root/record.sh -o /proc/out 2>&1; :")
    device.guest.run("""
        mkdir /tmp/bin; printf '#!/bin/sh\\nkill -KILL $PPID' >/tmp/bin/sync; chmod +x /tmp/bin/sync
        cd /root; sed 's,&& sync &&,\\&\\& /tmp/bin/sync \\&\\&,' record.sh >killed.sh; sh killed.sh; ls .oetrace-*
    """)
    assert device.guest.run("cd /root; sh record.sh; ls -A | grep -c oetrace") == "2\n"


@pytest.fixture(scope="module")
def adb(device, tmp_path_factory):
    """The environment for a server of our own, which looks for no device by itself."""
    environment = {**os.environ, "HOME": str(tmp_path_factory.mktemp("adb")), "ADB_MDNS": "0", "ADB_EMU": "0"}
    environment |= {"ANDROID_ADB_SERVER_PORT": str(free_port()), "ADB_USB": "0", "ADB_LOCAL_TRANSPORT_MAX_PORT": "0"}
    device.guest.run("adbd >/tmp/adbd.log 2>&1 &")
    wait_until(lambda: ":15B3 " in device.guest.run("cat /proc/net/tcp*"))
    yield environment
    subprocess.run(["adb", "kill-server"], env=environment, check=True)


def test_a_recording_over_adb(device, adb):
    target, recording = f"adb://127.0.0.1:{device.guest.adb_port}", device.new_path()
    oetrace("record", "cpu", "--target", target, "-o", recording, "--", "wl", "cpu", "150", env=adb)
    print(shares := shares_in(device.folded(recording)))
    assert (shares, device.leftovers()) == (pytest.approx([60, 30, 10], abs=3), [])
    assert "ok     cpu       perf" in oetrace("doctor", "cpu", "--target", "adb://", env=adb).stdout
    assert "not found" in refusal("doctor", "--target", "adb://other", env=adb)


def test_a_killed_adb_loses_nothing(device, adb):
    target = ["--target", f"adb://127.0.0.1:{device.guest.adb_port}", "-o", device.new_path()]
    with subprocess.Popen([*OETRACE, "record", "cpu", *target, "--", "wl", "cpu", "100000"], env=adb) as recorder:
        wait_until(lambda: device.guest.run("pidof wl && sleep 3; :"))
        subprocess.run(["adb", "disconnect"], env=adb, check=True)
    assert recorder.returncode == 2
    wait_until(lambda: device.guest.run("ls /tmp/oetrace-*/finished 2>/dev/null; :"))
    oetrace("record", "--recover", *target, env=adb)
    assert folded(target[-1], "--store", device.store).through("app::run_cpu") > 100
    assert device.leftovers() == []
