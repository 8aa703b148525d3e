"""What the workloads plant, and checks that JSON reports find it: first of `wl`, then of `controller`."""

import json
import re
from contextlib import contextmanager
from functools import partial

import pytest

from support.commands import STACK_A, STACK_B, STACK_C, by_name, functions, oetrace
from testbed.workload import CONTROLLER

# On 32-bit ARM, the graph tracer of Linux 6.1 records nothing for sys_read, which is only a jump to ksys_read.
READ_CALLS = {"arm64": "__arm64_sys_read", "armhf": "ksys_read", "amd64": "__x64_sys_read"}
READ = READ_CALLS["arm64"]
STAGES = ("app::stage_a", "app::stage_b", "app::recurse")


def cpu(report):
    weights = [
        sum(stack["weight"] for stack in report["stacks"] if part in functions(stack["frames"]))
        for part in ("app::run_cpu", STACK_A, STACK_B, STACK_C)
    ]
    assert [100 * weight / weights[0] for weight in weights[1:]] == pytest.approx([60, 30, 10], abs=7)
    assert report["coverage"]["named"] >= 0.97 * report["coverage"]["frames"], report["coverage"]


def sched(report):
    threads = by_name(report["thread_times"])
    assert (report["view"], threads.keys()) == ("sched", {"wl", "wl-waiter"})
    waiter = threads["wl-waiter"]
    assert waiter["pid"] == threads["wl"]["pid"]
    assert waiter["sleeping"] > 0.9e9 > waiter["running"] > 0
    assert waiter["switches"] >= waiter["wakeups"] >= 20
    assert 0 < waiter["worst_latency"] <= waiter["latency"] <= waiter["runnable"]


def system(machine_name, report):
    reads = by_name(report["system_calls"])["read"]
    # The loader reads the head of each library too.
    assert 500 <= reads["count"] <= 510
    assert reads["failed"] == 0
    assert reads["process"] == "wl"
    assert by_name(report["process_times"])["wl"]["page_faults"] > 20
    if machine_name != "amd64":  # There the timer's interrupt has events of its own, which are not recorded.
        assert any(name.startswith("arch_timer") for name in by_name(report["interrupts"]))


def blocked(report):
    wait = next(wait for wait in report["waits"] if wait["thread"]["name"] == "wl-waiter")
    assert "app::waiter_main;app::wait_for_db" in functions(wait["frames"])
    assert report["view"] == "blocked"
    assert wait["count"] == 20
    assert wait["total"] > 0.9e9
    assert wait["waker"]["name"] == "wl"
    assert "app::run_lock;app::hold_db" in functions(wait["waker_frames"])
    assert "futex_wake" in functions(wait["waker_frames"])
    assert "__schedule;__schedule" not in functions(wait["frames"])
    sleep = next(wait for wait in report["waits"] if "app::hold_db" in functions(wait["frames"]))
    assert sleep["woken_by"] == "interrupt"


def funcgraph(read, report):
    calls = by_name(report["calls"])
    assert calls.keys() == {read, "vfs_read", "read_zero"}
    assert calls["read_zero"]["count"] == 50
    assert 50 <= calls[read]["count"] <= 60
    totals = [calls[name]["total"] for name in (read, "vfs_read", "read_zero")]
    assert totals[0] > totals[1] > totals[2] >= calls["read_zero"]["worst"]
    assert f"{read};vfs_read;read_zero" in {functions(stack["frames"]) for stack in report["stacks"]}


def heap(report):
    (use,) = report["heaps"]
    # LTTng has only the caller of malloc. The line after each of these is where its call returns to.
    depth = 1 if len(use["peak"][0]["frames"]) == 1 else 3
    for measure, size, places in [
        ("peak", 16777216, [("app::run_heap", 76), ("app::heap_grow", 71), ("dsp::alloc_frame", 20)]),
        ("leaks", 100000, [("app::run_heap", 79), ("app::heap_leak", 73), ("plugin_leak", 21)]),
        ("allocated", 32768000, [("main", 94), ("app::run_heap", 75), ("app::heap_churn", 70)]),
    ]:
        found = [(frame["function"], frame["line"]) for frame in use[measure][0]["frames"][-depth:]]
        assert (use[measure][0]["weight"], found) == (size, places[-depth:])
    assert use["end_bytes"] < 110000


def planted_on(machine_name):
    read = READ_CALLS[machine_name]
    graph = ["--root", read, "--filter", "vfs_read", "--filter", "read_zer*"]
    return {
        "cpu": (["--", "wl", "cpu", "40"], cpu),
        "sched": (["--", "wl", "lock"], sched),
        "system": (["--", "wl", "sys", "500"], partial(system, machine_name)),
        "blocked": (["--", "wl", "lock"], blocked),
        "funcgraph": ([*graph, "--", "wl", "sys", "50"], partial(funcgraph, read)),
        "heap": (["--", "wl", "heap"], heap),
    }


def at(text):
    """As reports name the one line of `controller` that has this text."""
    (number,) = [n for n, line in enumerate(CONTROLLER.read_text().splitlines(), 1) if text in line]
    return f"controller.c:{number}"


def assert_named(report, *names):
    """Each is a whole word of the first sentence."""
    first = report["answer"][0]
    assert [name for name in names if not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", first)] == [], first


def past_huge_pages(report):
    """The answer. If khugepaged came by, it rightly starts with the growth that no event explains: that is left out."""
    first, *rest = report["answer"]
    return rest if "khugepaged" in first else [first, *rest]


def slow_disk(device):
    script = 'for disk in /sys/block/vd*; do [ "$(cat $disk/serial)" != slow ] || echo ${disk##*/}; done'
    return device.guest.run(script).strip()


@contextmanager
def running(device, command):
    pid = int(device.guest.run(f"controller {command} >/dev/null 2>&1 & echo $!; sleep 2"))
    try:
        yield pid
    finally:
        device.guest.run(f"kill -KILL {pid}")


def find_preemption(device):
    """Like the others below, it records one fault of `controller`, checks the report, and returns both."""
    recording = device.record("--", "controller", "preempt", "50", recipe="sched")
    assert_named(found := device.report(recording, "--view", "delays"), "control", "logger")
    worst = found["delays"][0]
    assert (worst["cause"], worst["cpu"]) == ("preemption", 0)
    assert (worst["thread"]["name"], worst["priority"]) == ("control", "real-time 50")
    assert (worst["rivals"][0]["name"], worst["rivals"][0]["priority"]) == ("logger", "real-time 80")
    assert 73e6 <= worst["duration"] == pytest.approx(sum(rival["duration"] for rival in worst["rivals"]), rel=0.01)
    return recording, found


def find_slow_cycle(device, recording):
    """In the recording of `find_preemption`."""
    assert_named(found := device.report(recording, "--view", "spans"), "cycle")
    assert by_name(found["span_spreads"])["cycle"]["instances"] == 50
    worst = found["worst_spans"][0]
    assert worst["split"]["runnable"] >= 73e6
    assert sum(worst["split"].values()) == worst["duration"]
    assert [(row["name"], row["last"]) for row in found["counters"]] == [("cycle number", 49)]
    return recording, found


def find_inversion(device):
    recording = device.record("--", "controller", "invert", recipe="sched")
    found = device.report(recording, "--view", "delays")
    assert_named(found, "inversion", "control", "housekeeping", "telemetry")
    worst = found["delays"][0]
    roles = worst["thread"]["name"], worst["holder"]["name"], worst["rivals"][0]["name"]
    assert roles == ("control", "housekeeping", "telemetry")
    assert worst["duration"] >= 150e6
    return recording, found


def find_contention(device, preset="wall"):
    recording = device.record("--", "controller", "contend", "10", recipe=preset)
    found = device.report(recording, "--view", "wall")
    (lock,) = found["locks"]
    # A busy host stalls the guest's CPUs, and then the threads do wait longer for those than for the lock.
    is_starved = sum(row["split"]["runnable"] for row in found["thread_splits"]) > lock["total"]
    told = {"answer": found["answer"][1:]} if is_starved else found
    assert_named(told, "cache_lock" if preset == "wall" else "lock", "look_up", "controller", "refresh_cache")
    assert [thread["name"] for thread in lock["threads"]] == ["reader"] * 4
    assert lock["holders"][0]["thread"]["name"] == "controller"
    assert lock["total"] > 1.6e9
    first, *others = found["wait_sites"]
    assert first["reason"] == "lock"
    assert any(site["total"] > first["total"] for site in others)
    return recording, found


def find_slow_call(device):
    options = ["--store", device.store, "--function", "handle_request", "--args", "id,len,kind,offset,weight"]
    recording = device.record(*options, "--", "controller", "serve", recipe="calls")
    call = 'handle_request(id=137, len=4096, kind="retry", offset=-5000000000)'
    assert_named(found := device.report(recording), "200", call, "retry_request")
    assert sum(bucket["calls"] for bucket in found["histogram"]) == 200
    assert found["slowest_calls"][0]["duration"] > 80e6
    assert any("'weight'" in warning and "floating-point" in warning for warning in found["warnings"])
    return recording, found


def find_slow_file(device):
    disk = slow_disk(device)
    recording = device.record("--", "controller", "store", f"/dev/{disk}", recipe="io")
    assert_named(found := device.report(recording), "fsync", f"/dev/{disk}", "commit", at("fsync("))
    file, busiest = found["files"][0], found["disks"][0]
    assert (file["file"], file["spread"]["name"], file["spread"]["instances"]) == (f"/dev/{disk}", "fsync", 20)
    assert (busiest["disk"], busiest["spread"]["name"], busiest["spread"]["instances"]) == (disk, "write", 20)
    assert busiest["spread"]["total"] > 1e9
    return recording, found


def find_hot_line(device, rounds=300):
    recording = device.record("--", "controller", "compute", rounds)
    annotated = oetrace("annotate", recording, "compute", "--store", device.store, "--asm", "--format=json")
    assert_named(found := json.loads(annotated.stdout), at("Its caller"), at("The hot line"), "scramble")
    (function,) = found["functions"]
    assert sum(row["total"] for row in function["instructions"]) == function["total"]
    return recording, found


def find_deadlock(device):
    with running(device, "hang") as pid:
        command = ["stacks", *device.guest.record_options, "--store", device.store, "-p", "controller"]
        found = json.loads(oetrace(*command, "--keep", recording := device.new_path(), "--format", "json").stdout)
        assert device.guest.run(f"grep -h State /proc/{pid}/task/*/status").count("sleeping") == 3
    assert_named(found, "controller", "config_lock", "reloader", "cache_lock")
    threads = {row["thread"]["name"]: row for row in found["whereabouts"]}
    assert threads.keys() == {"controller", "reloader", "pool"}
    assert re.search(r"main;hang;lock_both;.*futex_wait", functions(threads["controller"]["frames"]))
    waiters = threads["controller"], threads["reloader"]
    assert "config_lock" in waiters[0]["waits_for"]
    assert "cache_lock" in waiters[1]["waits_for"]
    if not device.has_musl():  # Its plain mutexes do not know their owner.
        assert_named(found, "deadlock")
        assert [waiter["owner"]["name"] for waiter in waiters] == ["reloader", "controller"]
    return recording, found


def find_leak(device):
    with running(device, "leak") as pid:
        recording = device.record("-p", pid, "-d", "3", recipe="heap")
    found = device.report(recording)
    assert_named({"answer": past_huge_pages(found)}, "controller", "forget_session", at("malloc("))
    leaks = {stack["frames"][-1]["function"]: stack["weight"] for stack in found["heaps"][0]["leaks"]}
    assert leaks["forget_session"] % 1000 == 0
    assert leaks["forget_session"] > 10000
    assert leaks.get("use_buffer", 0) <= 50000  # The recording may end while one is in use.
    return recording, found
