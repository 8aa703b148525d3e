"""The first sentence names a cause only where the trace shows it, and says what the trace does not show."""

import re

import pytest

from support.commands import by_name, report
from support.forms import loaded, rows
from support.ftrace_writer import lines, switch, waking
from support.logs import board_log
from support.samples import recording


def delays(path, *options):
    return report(path, "--view", "delays", *options)


def gaps_in(found):
    """Without the moments between the CPUs' starts."""
    return [(gap["cpu"], gap["reason"]) for gap in found["gaps"] if gap["duration"] > 200e6]


@pytest.mark.parametrize(
    ("name", "options", "sentence"),
    [
        ("first-run.txt", "", r"control .* waited 30.0 ms .* while CPU 0 ran logger \(600"),
        ("migration.txt", "", r"control .* while CPU 0 ran logger .* for 30.0 ms; it was then moved to CPU 1\.$"),
        ("deadline.oetrace", "", r"servo \(429, deadline\) was throttled for 197.2 ms .* its runtime"),
        ("starve.oetrace", "--all", r"feeder .* waited at least 4.7\d s .* while CPU 1 ran hog \(493"),
        ("starve.oetrace", "-p feeder --from 3 --to 4", r"feeder .* waited at least 4.7\d s"),
        ("quota.oetrace", "-p limited", r"limited .* was throttled .*limited.service had used up its CPU quota"),
        ("short-quota.oetrace", "", r"batch .* was throttled .* its cgroup /q had used up its CPU quota"),
        ("short-quota.oetrace", "-p decoy", r"decoy .* was preempted .* ran batch [^;]*$"),
        ("early-wake-up.oetrace", "", r"redis-cli .* waited 6.5 ms after a wake-up .* ran interrupt arch_timer"),
        ("pinned.oetrace", "", r"md5sum .* waited 1.24 s in all for a CPU, .* CPUs 0, 2, 3 stayed mostly idle"),
        ("fifo-throttled-6.1.oetrace", "-p spinner", r"spinner .* was throttled .* had used up their share of CPU"),
    ],
)
def test_the_cause_of_a_wait(busy, name, options, sentence):
    assert re.match(sentence, delays(busy / name, *options.split())["answer"][0])


def test_a_thread_beside_a_throttled_one_is_not_called_throttled(busy):
    found = delays(busy / "quota.oetrace", "-p", "spinner")
    assert {delay["cause"] for delay in found["delays"]} <= {"wake-up", "preemption"}


def test_no_fault_gets_no_cause_and_the_recorder_stands_apart(busy):
    found = delays(busy / "no-fault.oetrace")
    assert {delay["cause"] for delay in found["delays"]} == {"wake-up", "preemption"}
    is_recorders = [delay["thread"]["process"] == "[recorder]" for delay in found["delays"]]
    assert is_recorders == sorted(is_recorders)
    assert any(is_recorders)


def test_a_watchdog_that_starved_until_the_panic(tmp_path):
    (path := tmp_path / "log").write_bytes(board_log("watchdog.log"))
    panic, wait, gap = delays(path)["answer"]
    assert "Software Watchdog Timer expired" in panic
    assert re.match(r"watchdog .* waited at least 5.0\d s .* ran motord \(4503, real-time 50\) for 5.0", wait)
    assert gap.startswith("The first 5.07 s of CPU 0 were overwritten")


@pytest.mark.parametrize(("name", "gap"), [("lost.txt", (0, "lost")), ("overwritten.txt", (1, "overwritten"))])
def test_a_wait_across_a_gap_is_not_known(busy, name, gap):
    found = delays(busy / name, "-p", "control")
    assert ({delay["duration"] for delay in found["delays"]}, gaps_in(found)) == ({50_000}, [gap])
    assert f"CPU {gap[0]}" in found["answer"][0]


@pytest.mark.parametrize(
    ("name", "gaps"),
    [
        ("old-hotplug.oetrace", [(1, "unplugged")]),
        ("hotplug.oetrace", [(2, "offline"), (2, "unplugged")]),
        ("lost.oetrace", [(1, "lost")]),
        ("ring.oetrace", [(0, "overwritten")]),
    ],
)
def test_what_perf_did_not_see(busy, name, gaps):
    found = delays(busy / name, "--all")
    assert gaps_in(found) == gaps
    assert max(delay["duration"] for delay in found["delays"]) < 200e6
    assert any(f"CPU {gaps[0][0]} " in sentence and "leave out" in sentence for sentence in found["answer"])


def test_a_cpu_is_busy_only_while_it_is_known(busy):
    cpu = report(busy / "old-hotplug.oetrace", "--all")["cpus"][1]
    assert cpu["busy"] + cpu["idle"] < 1.11e9


def test_a_trace_of_one_process_does_not_tell_how_busy_the_cpu_was():
    assert report(recording("offcpu-dwarf"), "--view", "sched")["answer"][0].startswith(
        "The trace has the switches of only"
    )


def test_a_suspend_is_no_running_time(busy):
    found = report(busy / "suspend.txt")
    assert (by_name(found["thread_times"])["sleepctl"]["running"], gaps_in(found)) == (5_000_000, [(None, "suspended")])
    assert "suspended for 60.00 s" in found["answer"][-1]


def test_a_wait_on_an_idle_cpu_or_an_unknown_one_gets_no_cause(tmp_path):
    events = [
        (0, "<idle>-0", switch("swapper/0:0", "R", "b:8")),
        (1, "c-9", switch("c:9", "S", "swapper/1:0"), 1),
        (100, "b-8", waking("a", 7)),
        (9000, "<idle>-0", switch("swapper/1:0", "R", "a:7"), 1),
        (9100, "b-8", switch("b:8", "S", "swapper/0:0")),
        (9200, "a-7", waking("b", 8), 1),
        (19000, "<idle>-0", switch("swapper/0:0", "R", "b:8")),
    ]
    (path := tmp_path / "trace").write_text(lines(*events))
    assert delays(path, "-p", "a")["answer"][0].endswith("does not show on which CPU it was queued.")
    assert delays(path, "-p", "b")["answer"][0].endswith("of that; the cause is not in the recording.")


def test_sched_leads_with_the_longest_wait_of_either_kind(questions):
    first = report(questions / "sched.oetrace")["answer"][0]
    assert re.match(r"A program's longest wait for a CPU: control .* was preempted for 76.7 ms .* ran logger", first)


@pytest.mark.parametrize(("name", "reasons"), [("musl-condition.txt", {"idle"}), ("rt-spinlock.txt", {"lock"})])
def test_what_a_sleep_was_for(busy, name, reasons):
    assert {site["reason"] for site in report(busy / name, "--view", "wall")["wait_sites"]} == reasons


@pytest.mark.parametrize(
    ("name", "who"), [("stopped.oetrace", "3 threads of redis-server"), ("frozen.oetrace", "batch")]
)
def test_a_process_that_is_held_still(busy, name, who):
    assert re.match(rf"{who} .*waited .* while stopped or frozen", report(busy / name)["answer"][0])


def test_a_span_that_hangs_comes_before_those_that_ended(busy):
    assert report(busy / "hung-span.oetrace", "--view", "spans")["answer"][0].startswith("frame took at least 2.17 s")


def test_the_state_d_alone_is_not_called_io(questions):
    first = report(questions / "io.oetrace", "--view", "wall")["answer"][0]
    assert re.match(r"controller \(\d+\) waited 1.72 s in uninterruptible sleep", first)


def test_a_wake_up_over_loopback_is_the_senders(busy):
    wait = report(busy / "blocked-redis.oetrace")["waits"][0]
    assert wait["woken_by"] == "thread"
    assert wait["waker"]["name"] == "redis-server"
    assert wait["count"] > 300


@pytest.mark.parametrize(("interrupt", "waker"), [("arch_timer", "b"), ("eth0", "[interrupt]")])
def test_a_softirq_after_a_devices_interrupt_is_not_the_threads(tmp_path, interrupt, waker):
    events = [
        (0, "a-7", switch("a:7", "S", "b:8")),
        (100, "b-8", f"irq_handler_entry: irq=11 name={interrupt}", 0, "d.h.."),
        (110, "b-8", "irq_handler_exit: irq=11 ret=handled", 0, "d.h.."),
        (900, "b-8", "softirq_entry: vec=3 [action=NET_RX]", 0, "..s.."),
        (910, "b-8", waking("a", 7), 0, "d.s.."),
        (920, "b-8", "softirq_exit: vec=3 [action=NET_RX]", 0, "..s.."),
        (999, "b-8", switch("b:8", "R", "a:7")),
    ]
    (path := tmp_path / "trace").write_text(lines(*events))
    assert ("sleeping", waker) in rows(loaded(path), "states", "state", "waker")


def test_a_descriptor_that_outlives_an_exec(busy, tmp_path):
    assert report(busy / "io-inherited.txt", "--view", "io")["answer"][0].startswith("fsync on /data/db took the most")
    closed = (busy / "io-inherited.txt").read_text().replace("flags=1", f"flags={0o2000001}")
    (path := tmp_path / "trace").write_text(closed)
    assert report(path, "--view", "io")["answer"][0].startswith("fsync on descriptor 3 took the most")


def test_a_heap_says_first_how_little_it_explains(busy):
    first, second = report(busy / "heap-mmap.oetrace")["answer"]
    assert first.startswith("mapleak grew by 8,392,704 B, and its new allocations account for only 192 B")
    assert second.startswith("mapleak allocated and did not free 192 B")


def test_the_heaps_of_running_services(busy, stored):
    assert "redis-server allocated and did not free 923,012 B" in report(busy / "grow.oetrace")["answer"][-1]
    assert "in work svc.c:12" in report(busy / "svc-heap.oetrace", "--store", stored(busy / "svc"))["answer"][-1]


def test_the_critical_path_of_a_boot(busy):
    found = report(busy / "boot.oetrace")
    (boot,) = found["boots"]
    waited_for = {link["name"]: round(link["duration"] / 1e9) for link in boot["waited_for"][:3]}
    assert waited_for == {"systemd (1)": 22, "provision.service": 18, "kworker/u8:1 (28)": 10}
    assert not any("decoy" in link["name"] for link in boot["chain"])
    assert by_name(boot["steps"])["crypto_kdf108_init"]["waited_for"] == "kworker/u8:1 (28)"
    assert found["answer"][1].startswith("The kernel's slowest step was unpacking the initramfs")
    assert report(busy / "boot.oetrace", "--to", "30")["boots"][0]["end"] == 30e9
