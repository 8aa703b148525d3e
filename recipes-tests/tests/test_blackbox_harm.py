"""The black box does the product no harm: power cuts, crash loops, a full disk, and a large process that crashes."""

import random
import re
import time

import pytest

from oetrace import api
from testbed import incidents, workload
from testbed.small_guest import MACHINE, SmallGuest

KIB = 1 << 10
WRITTEN = "sync; echo written $(awk '{ print $7 / 2 }' /sys/block/vda/stat)"
START = "oetrace-blackbox start; oetrace-blackbox save started"


LARGE = """
#include <stdlib.h>
#include <string.h>
int main() { memset(malloc(300 << 20), 1, 300 << 20); system("cat /proc/uptime"); abort(); }
"""
# Its stack runs out in another function in each run.
DEEP = """
void a(), b(), c();
void a() { volatile char room[32]; room[0] = 1; b(); }
void b() { volatile char room[32]; room[0] = 1; c(); }
void c() { volatile char room[32]; room[0] = 1; a(); }
int main() { a(); }
"""


@pytest.fixture(scope="module")
def small_guest(tmp_path_factory):
    guest = SmallGuest(tmp_path_factory.mktemp("small"))
    workload.compile_source(MACHINE, LARGE, guest.programs / "large", "-static", "-fno-builtin")
    workload.compile_source(MACHINE, DEEP, guest.programs / "deep", "-static", "-O0")
    return guest


@pytest.fixture
def guest_with(small_guest):
    def prepared(*size, **settings):
        small_guest.start_afresh(*size, **settings)
        return small_guest

    return prepared


def faults_on(guest):
    """Each incident has to be whole."""
    paths = sorted(guest.files_in("/blackbox").glob("*.incident"))
    return [api.load_trace(path).findings() for path in paths]


def figures(output, name):
    return [float(number) for number in re.findall(rf"(?m)^{name} ([\d.]+)", output)]


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.trial)])
def test_a_power_cut_loses_at_most_the_incident_being_written(guest_with, kills):
    guest = guest_with(REPEATS="999999", DAILY_KIB="999999", ROOM_KIB="200000")
    chance, promised = random.Random(1), set()
    for boot in range(kills):
        script = (
            "oetrace-blackbox start; echo started; for n in $(seq 999); "
            f"do oetrace-blackbox save {boot}-$n && echo saved {boot}-$n; done"
        )
        with guest.running(script, 1) as qemu:
            # One cut in five comes while the last reset is being written.
            awaited = "started" if chance.random() < 0.2 else "saved"
            output = next(line for line in qemu.stdout if line.startswith(awaited))
            time.sleep(chance.uniform(0, 0.6))
            qemu.kill()
            promised.update(re.findall(r"saved (\S+)\n", output + qemu.stdout.read()))
    faults = [found.incidents[0] for found in faults_on(guest)]
    print(len(promised), "were promised, and", len(faults), "are there")
    assert promised <= {fault.subject for fault in faults}
    assert len(promised) >= kills // 2
    assert len({fault.device for fault in faults}) == 1


@pytest.mark.parametrize(
    ("command", "crashes"),
    [("crasher null", 20), ("(ulimit -s 256; deep)", 12), pytest.param("crasher null", 1000, marks=pytest.mark.trial)],
)
def test_a_crash_loop_keeps_three_and_counts_the_rest(guest_with, command, crashes):
    guest = guest_with()
    output = guest.run(
        f"{START}; for n in $(seq {crashes}); do {command}; done 2>/dev/null; oetrace-blackbox stop; {WRITTEN}"
    )
    found = faults_on(guest)
    print(figures(output, "written"), "KiB were written")
    assert [each.incidents[0].kind for each in found].count("crash") == 3
    assert [repeat.times for each in found for repeat in each.repeats] == [crashes - 3]
    assert figures(output, "written")[0] < 4096


def test_faults_that_all_differ_stay_within_the_budget_and_the_room(guest_with):
    guest = guest_with(DAILY_KIB="4096", ROOM_KIB="512")
    flood = (
        "for n in $(seq 30); do oetrace-blackbox save $n; done; "
        "for n in $(seq 20); do cp /usr/sbin/crasher /tmp/c$n; /tmp/c$n null; done"
    )
    output = guest.run(
        f"{WRITTEN}; {START}; {flood}; oetrace-blackbox stop; {WRITTEN}; echo room $(du -sk /data/blackbox)"
    )
    before, after = figures(output, "written")
    print(after - before, "KiB were written, and", figures(output, "room"), "kept")
    assert after - before <= 4096
    assert figures(output, "room")[0] <= 512
    assert "budget of writes is used up" in output
    # What the product asks for leaves some of the budget to crashes.
    assert "crash" in [each.incidents[0].kind for each in faults_on(guest)]


def test_a_full_disk_keeps_what_is_there_and_leaves_the_rest_to_the_product(guest_with):
    guest = guest_with("16M")
    fill = (
        "cat /dev/zero >/data/full; crasher null; oetrace-blackbox save lost; rm /data/full; oetrace-blackbox save kept"
    )
    output = guest.run(f"{START}; {fill}; oetrace-blackbox stop; sync")
    assert "the disk is nearly full" in output
    found = faults_on(guest)
    assert [each.incidents[0].subject for each in found if not each.repeats] == ["started", "kept"]
    assert {(repeat.kind, repeat.times) for each in found for repeat in each.repeats} == {("crash", 1), ("command", 1)}


def test_the_product_can_unmount_the_partition_and_remove_the_directory(guest_with):
    guest = guest_with()
    away = "umount /data && echo unmounted; oetrace-blackbox save away; mount /dev/vda /data; rm -r /data/blackbox"
    output = guest.run(f"{START}; {away}; oetrace-blackbox save back; sync")
    assert "unmounted" in output
    assert "partition is not mounted" in output
    assert [each.incidents[0].subject for each in faults_on(guest) if not each.repeats] == ["back"]


def test_a_large_process_is_let_go_without_its_core_being_read(guest_with):
    """The clock counts instructions, so that a busy host does not matter."""
    guest = guest_with()
    timed = "echo took $({ large; cat /proc/uptime; } 2>/dev/null | awk '{ time = $1 - time } END { print time }')"
    without, with_it = figures(
        guest.run(f"{timed}; {START}; {timed}; oetrace-blackbox stop; sync", 1, "-icount", "shift=1"), "took"
    )
    print("without:", without, "with:", with_it)
    assert with_it - without < 1
    assert len(incidents.members_of(next(guest.files_in("/blackbox").glob("*-crash-*")))["core"]) < 64 * KIB
