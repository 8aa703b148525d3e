"""Perfetto's profilers, as BitBake built them and at their defaults."""

import re

import pytest

from support import planted
from support.commands import functions, oetrace, refusal
from support.samples import outside

pytestmark = pytest.mark.parametrize("device", ["tracing-test-image-perfetto"], indirect=True)
PERFETTO = ("--engine", "perfetto")


def lost_in(messages):
    return sum(map(int, re.findall(r"(\d+) samples (?:were lost|have no stack)", messages)))


def test_cpu_follows_a_script_its_child_and_its_exec(device):
    recording = device.record(*PERFETTO, "--", "sh", "-c", "wl cpu 150; exec wl cpu 150")
    stacks = device.folded(recording)
    shares = [100 * stacks.through(name) / stacks.through("app::run_cpu") for name in planted.STAGES]
    print(shares, stacks.total(), stacks.messages)
    assert shares == pytest.approx([60, 30, 10], abs=3)
    assert lost_in(stacks.messages) < 0.01 * stacks.total()
    assert stacks.through("main") > 0.97 * stacks.total()
    report = device.report(recording)
    assert [thread["weight"] > 0.25 * report["total"] for thread in report["threads"][:2]] == [True, True]
    assert device.report(recording, "--view", "sched")["thread_times"][0]["name"] == "wl"
    assert device.leftovers() == []


def test_blocked_finds_the_mutex_and_its_holder(device):
    device.find_planted("blocked", *PERFETTO)


def test_heap_finds_the_peak_and_the_leak(device):
    # Several times, since how far heapprofd falls behind the program must not matter.
    for _ in range(10):
        _, report = device.find_planted("heap", "--sampling-interval", "1")
        assert report["warnings"] == []


def test_heap_follows_a_script_and_says_that_it_samples(device):
    recording = device.record(*PERFETTO, "--", "sh", "-c", "wl heap; exec wl heap", recipe="heap")
    report = device.report(recording)
    assert [(heap["thread"]["name"], heap["peak"][0]["weight"]) for heap in report["heaps"]] == [("wl", 16 << 20)] * 2
    assert "are estimates" in " ".join(report["warnings"])
    assert "summed over the peaks of 2 heaps" in oetrace("report", recording).stdout


def test_a_daemon_that_runs_since_boot_is_profiled_twice_and_left_as_it_was(device):
    footprint = "pid=$(pidof leaky); echo $pid; ls /proc/$pid/task /proc/$pid/fd /run/*heapprofd 2>/dev/null; :"
    before = device.guest.run(footprint)
    for _ in range(2):
        recording = device.record("-p", "leaky", "-d", "4", "--sampling-interval", "1", recipe="heap")
        (heap,) = device.report(recording)["heaps"]
        peak, leak = heap["peak"][0], heap["leaks"][0]
        if "take_frames" in functions(leak["frames"]):  # The recording ended while it held them.
            leak = heap["leaks"][1]
        assert (peak["weight"], functions(peak["frames"][-2:])) == (16 << 20, "main;take_frames")
        assert leak["weight"] >= 200000
        assert functions(leak["frames"][-2:]) == "main;forget_sessions"
        assert device.guest.run(f"sleep 3; {footprint}") == before


def test_a_process_without_the_library_is_refused(device):
    command = ["record", "heap", *device.guest.record_options, "-o", device.new_path(), *PERFETTO, "-p", "1"]
    assert "process 1 was not started with heapprofd's dormant library" in refusal(*command)


def test_the_library_still_works_as_upstream_describes(device):
    device.guest.run("""
        cd /tmp; echo 'buffers { size_kb: 4096 } data_sources { config { name: "android.heapprofd"
            heapprofd_config { all: true block_client: true sampling_interval_bytes: 1 } } }' >heap.cfg
        tracebox --system-sockets --txt -c heap.cfg -o heap.pftrace >/dev/null 2>&1 & sleep 10
        LD_PRELOAD=libheapprofd_glibc_preload.so PERFETTO_HEAPPROFD_BLOCKING_INIT=1 wl heap >/dev/null 2>&1
        sleep 3; kill $!; wait; echo 1 >/sys/kernel/tracing/tracing_on
    """)
    (heap,) = device.report(device.guest.get("/tmp/heap.pftrace", device.new_path()))["heaps"]
    assert (heap["leaks"][0]["weight"], heap["leaks"][0]["frames"][-1]["function"]) == (100000, "plugin_leak")


def test_the_cookbooks_configs(device):
    device.guest.run("ln -sf wl /usr/bin/myapp")
    script = ("--", "sh", "-c", "myapp cpu 100; :")
    stacks = device.folded(device.record("--config", outside("perfetto-configs/cpu.cfg"), *script))
    assert stacks.through("app::stage_a") / stacks.through("app::run_cpu") == pytest.approx(0.6, abs=0.1)
    assert lost_in(stacks.messages) < 0.01 * stacks.total()

    config = outside("perfetto-configs/blocked.cfg")
    recording = device.record("--config", config, "--", "myapp", "lock", recipe="system")  # The default with --config.
    assert any("app::hold_db" in functions(wait["frames"]) for wait in device.report(recording)["waits"])

    command = ["record", *device.guest.record_options, "-o", device.new_path(), "--config"]
    errors = oetrace(*command, outside("perfetto-configs/funcgraph.cfg"), status=1).stderr
    assert "the kernel has no function '__schedule' that can be traced" in errors
