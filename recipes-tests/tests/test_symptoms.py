"""From a symptom to the line, on the busy guest: `oetrace why`, and the questions that it leads to."""

import json
import re
from contextlib import contextmanager

import pytest

from support.commands import oetrace
from support.planted import past_huge_pages
from testbed import busy, symptoms
from testbed.machines import DEBIAN_MACHINES

KIB = 1 << 10


@contextmanager
def prepared(boot):
    with boot(busy.NAME, cpus=busy.CPUS, command_line=busy.COMMAND_LINE, slow_disk=True, data_disk=True) as device:
        symptoms.install(device.guest, device.folder, device.store)
        yield device
        assert device.leftovers() == []


@pytest.fixture(scope="module")
def device(boot):
    with prepared(boot) as device:
        yield device


def why(device, *options):
    return json.loads(
        oetrace("why", *device.guest.record_options, "--store", device.store, "--format", "json", *options).stdout
    )


def planted(device, *names):
    return symptoms.running(device.guest, {name: symptoms.FAULTS[name].service for name in names})


def pattern_of(name):
    return symptoms.FAULTS[name].sentence.replace("NAME", rf"{name}\.service")


def programs(device, *names):
    return symptoms.running(device.guest, {name: f"/opt/t/{name}" for name in names})


def test_memory_of_three_kinds(device):
    with programs(device, "tilecache", "spoold", "watchd"):
        found = device.report(device.record("-d", "2", recipe="memory"))
    growing = {(row["subject"], row["kind"], row["place"]) for row in found["kept"] if row["is_growth"]}
    assert growing >= {
        ("tilecache.service", "anonymous", "keep_tile tilecache.c:4"),
        ("spoold.service", "tmpfs", "spool spoold.c:4"),
        ("watchd.service", "descriptors", "subscribe watchd.c:4"),
    }
    assert [place for *_, place in growing if re.match("scratch|reserve", place)] == []
    assert re.match(r"(tilecache|spoold|watchd)\.service kept", past_huge_pages(found)[0])


def test_the_fatal_call_and_an_address(device):
    found = device.report(device.record("--", "/opt/t/gatewayd", recipe="errors"))
    cause = (
        "exited with status 1, most likely since openat of "
        "/etc/gateway/device.key failed with EACCES in load_key gatewayd.c:6"
    )
    assert cause in found["answer"][0]
    assert ("connect", "/dev/log", "routine") in {
        (row["call"], row["subject"], row["verdict"]) for row in found["failed_calls"]
    }
    answer = device.report(
        device.record("--", "mosquitto_pub", "-h", "127.0.0.1", "-p", "1999", "-t", "a", "-n", recipe="errors")
    )["answer"][0]
    assert "connect of 127.0.0.1:1999 failed with ECONNREFUSED" in answer


def test_a_service_that_fails_after_systemctl_has_returned(device):
    unit = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStartPre=sleep 2\nExecStart=mosquitto -c /etc/typo.conf"
    device.guest.run(f"echo '{unit}' >/etc/systemd/system/typo.service; echo 'alow_anonymous true' >/etc/typo.conf")
    device.guest.run("systemctl daemon-reload")
    command = ["-d", "8", "--", "systemctl", "restart", "typo"]
    answer = device.report(device.record(*command, recipe="errors"))["answer"][0]
    assert re.match(
        r"mosquitto \(\d+\) of typo\.service exited with status 3, and no failed system call stands out", answer
    )
    answer = device.report(device.record(*command, recipe="startup"))["answer"][0]
    assert re.match(r"typo\.service took [\d.]+ s before systemd started its main process, as in ExecStartPre", answer)
    device.guest.run("systemctl reset-failed")


def test_why_of_a_process_that_retries_a_lock(device):
    query = "exec sqlite3 /data/a.db '.timeout 999000' 'select * from t'"
    services = {
        "holder": "sqlite3 /data/a.db 'create table t(a); begin exclusive' '.shell touch /tmp/held; sleep 999'",
        "waiter": f'sh -c "until [ -e /tmp/held ]; do sleep 1; done; {query}"',
    }
    with symptoms.running(device.guest, services):
        pid = device.guest.run("systemctl show --value -p MainPID waiter").strip()
        device.guest.run(f"until grep -q sqlite3 /proc/{pid}/comm; do sleep 1; done")
        answer = " ".join(why(device, "-d", "2", "-p", pid)["answer"])
    assert re.search(r"holds waiter\.service back.* fcntl of /data/a\.db failed with EAGAIN \d+ times", answer)


def test_writes_by_calls_by_syncs_and_through_a_mapping(device):
    with programs(device, "bulklog", "statedb", "ringmap"):
        device.guest.run("echo 100 | tee /proc/sys/vm/dirty_expire_centisecs >/proc/sys/vm/dirty_writeback_centisecs")
        device.guest.run(
            "until [ -s /data/bulk.log ] && [ -s /data/state.db ] && [ -s /data/ring.bin ]; do sleep 1; done"
        )
        found = device.report(device.record("-d", "4", recipe="writes"))
    files = {row["file"]: row for row in found["written_files"]}
    ring, bulk, state = (files[f"/data/{name}"] for name in ("ring.bin", "bulk.log", "state.db"))
    assert (ring["subject"], ring["place"], ring["written"]) == ("ringmap.service", "stamp ringmap.c:3", 0)
    assert ring["cost"] >= 512 * KIB
    assert bulk["place"] == "append bulklog.c:4"
    assert bulk["cost"] == pytest.approx(bulk["written"], abs=64 * KIB)
    assert state["place"] == "save statedb.c:4"
    assert state["cost"] > 100 * state["written"]
    assert files["/data/scratch.tmp"]["deleted"] >= 256 * KIB


def test_writes_keep_their_names_while_another_cpu_loses_events(device):
    flood = "taskset 2 dd if=/dev/zero of=/dev/null bs=1 count=30000"
    write = "taskset 1 dd if=/dev/zero of=/data/journal bs=64k count=4"
    script = f"kill -STOP $PPID; {flood}; {write}; kill -CONT $PPID; sleep 1; taskset 2 true"
    found = device.report(device.record("--buffer", "4", "--", "taskset", "4", "sh", "-c", script, recipe="writes"))
    assert {(gap["cpu"], gap["reason"]) for gap in found["gaps"]} == {(1, "lost")}
    first = found["written_files"][0]
    assert (first["file"], first["written"], first["cost"]) == ("/data/journal", 256 * KIB, 256 * KIB)


def test_who_wakes_the_cpus(device):
    with programs(device, "buttond"):
        found = device.report(device.record("-d", "2", recipe="idle"))
    threads = [row for row in found["wakeup_sources"] if row["kind"] == "thread"]
    assert (threads[0]["name"], threads[0]["place"]) == ("buttond.service", "wait_button buttond.c:3")


def test_a_start_until_it_waits_for_input(device):
    device.guest.run("echo 'nameserver 127.0.0.1\noptions timeout:1 attempts:2' >/etc/resolv.conf; sync")
    mute = (
        "import socket, time; s = socket.socket(2, 2); "
        "s.bind(('127.0.0.1', 53)); open('/tmp/mute', 'w'); time.sleep(999)"
    )
    with symptoms.running(device.guest, {"mute": f'python3 -S -c "{mute}"'}):
        device.guest.run("until [ -e /tmp/mute ]; do sleep 1; done; echo 1 >/proc/sys/vm/drop_caches")
        found = device.report(device.record("--", "/slow/kiosk", recipe="startup"))
    assert (found["startups"][0]["ready_by"], found["startups"][0]["ready_in"]) == ("wait for input", "main kiosk.c:14")
    costs = {(row["cost"]["kind"], row["cost"]["place"]): row for row in found["startup_costs"]}
    assert costs["timeout", "find_server kiosk.c:8"]["cost"]["duration"] == pytest.approx(2e9, rel=0.2)
    assert costs["sleep", "settle kiosk.c:11"]["cost"]["duration"] == pytest.approx(0.7e9, rel=0.2)
    assert costs["page fault", "load_assets kiosk.c:5"]["file"] == "/slow/assets.bin"


def test_a_service_is_ready_when_it_tells_systemd(device):
    found = device.report(
        device.record(
            "-d", "1", "--", "systemctl", "restart", "--job-mode=ignore-dependencies", "redis", recipe="startup"
        )
    )
    assert re.match(r"redis\.service took .* until it sent READY=1", found["answer"][0])
    device.guest.run("systemctl restart visits")


def test_the_path_through_a_socket_and_a_pipe(device):
    found = device.report(device.record("--", "/opt/t/chain", recipe="blocked"), "--view", "critical-path")
    (cause,) = [row for row in found["causes"] if row["cost"]["place"] == "retry_bus chain.c:5"]
    assert cause["cost"]["route"] == "panel → Unix socket → broker → pipe → storaged"
    assert (cause["cost"]["times"], cause["usual"]) == (3, 0)


@pytest.mark.parametrize("names", [("quota", "heap"), ("deadlock", "crash")], ids="+".join)
def test_why_names_two_faults_at_once(device, names):
    with planted(device, *names):
        answer = "\n".join(why(device, "-d", "3")["answer"])
    for name in names:
        assert re.search(pattern_of(name), answer), answer


@pytest.mark.trial
@pytest.mark.parametrize("name", symptoms.FAULTS)
def test_why_leads_with_the_planted_fault(device, name):
    with planted(device, name):
        answer = why(device, "-d", "4")["answer"]
    print(*answer, sep="\n")
    assert re.match(pattern_of(name), answer[0]), answer


@pytest.mark.trial
@pytest.mark.timeout(3600)
def test_why_blames_nothing_on_a_healthy_device(boot, monkeypatch):
    """Time is the count of instructions, so that the host's load is no fault of the guest's."""
    machine = DEBIAN_MACHINES[busy.NAME]
    monkeypatch.setitem(
        DEBIAN_MACHINES, busy.NAME, machine._replace(qemu=(*machine.qemu, "-icount", "shift=0,sleep=off"))
    )
    with prepared(boot) as device:
        answers = [why(device)["answer"][0] for _ in range(20)]
    assert [answer for answer in answers if not answer.startswith("No problem was found")] == []
