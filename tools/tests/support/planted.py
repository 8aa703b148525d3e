"""For each recipe, a command of the workload and a check that its JSON report has the planted answer."""

from functools import partial

import pytest

from support.commands import STACK_A, STACK_B, STACK_C, by_name, functions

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
    assert (500 <= reads["count"] <= 510, reads["failed"], reads["process"]) == (True, 0, "wl")
    assert by_name(report["process_times"])["wl"]["page_faults"] > 20
    if machine_name != "amd64":  # There the timer's interrupt has events of its own, which are not recorded.
        assert any(name.startswith("arch_timer") for name in by_name(report["interrupts"]))


def blocked(report):
    wait = next(wait for wait in report["waits"] if wait["thread"]["name"] == "wl-waiter")
    assert "app::waiter_main;app::wait_for_db" in functions(wait["frames"])
    assert (report["view"], wait["count"], wait["total"] > 0.9e9, wait["waker"]["name"]) == ("blocked", 20, True, "wl")
    assert "app::run_lock;app::hold_db" in functions(wait["waker_frames"])
    assert "futex_wake" in functions(wait["waker_frames"])
    assert "__schedule;__schedule" not in functions(wait["frames"])
    sleep = next(wait for wait in report["waits"] if "app::hold_db" in functions(wait["frames"]))
    assert sleep["woken_by"] == "interrupt"


def funcgraph(read, report):
    calls = by_name(report["calls"])
    assert calls.keys() == {read, "vfs_read", "read_zero"}
    assert (calls["read_zero"]["count"], 50 <= calls[read]["count"] <= 60) == (50, True)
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
