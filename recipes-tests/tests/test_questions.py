"""For each of the manual's questions, a planted fault is recorded in a guest, and the report starts with it."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest

from support.binaries import run
from support.commands import functions, oetrace, refusal
from support.perfetto_engine import Engine, download
from testbed import workload

DEBIAN, YOCTO = "arm64", "tracing-test-image-minimal"
SLOW_DISK = 'for disk in /sys/block/vd*; do [ "$(cat $disk/serial)" != slow ] || echo ${disk##*/}; done'


@pytest.fixture(scope="module", params=[DEBIAN, YOCTO])
def device(request, boot):
    with boot(request.param, slow_disk=True) as device:
        yield device
        assert device.leftovers() == []


def at(text):
    """As reports name the one line of the program that has this text."""
    (number,) = [n for n, line in enumerate(workload.CONTROLLER.read_text().splitlines(), 1) if text in line]
    return f"controller.c:{number}"


def answered(device, recording, *arguments):
    """The JSON report, once the text and the page have been seen to start with its answer."""
    found = device.report(recording, *arguments)
    command = ["report", recording, "--store", device.store, *arguments]
    assert oetrace(*command).stdout.splitlines()[0] == found["answer"][0]
    heading = re.search(r"<h1>(.*)</h1>", oetrace(*command, "--format", "html").stdout)[1]
    assert heading[:20] == found["answer"][0][:20]
    return found


def slices_in_bundle(device, recording, *arguments):
    oetrace("report", recording, "--store", device.store, *arguments, "-o", bundle := device.new_path(".tar"))
    with Engine(download(), bundle) as engine:
        assert engine.query("select name from stats where severity = 'error' and value > 0") == []
        return dict(engine.query("select name, max(dur) from slice group by name"))


@contextmanager
def running(device, command):
    pid = int(device.guest.run(f"controller {command} >/dev/null 2>&1 & echo $!; sleep 2"))
    try:
        yield pid
    finally:
        device.guest.run(f"kill -KILL {pid}")


@pytest.fixture(scope="module")
def preempted(device):
    return device.record("--", "controller", "preempt", "50", recipe="sched")


def test_a_preemption(device, preempted):
    found = answered(device, preempted, "--view", "delays")
    assert re.match(
        r"control \(\d+, real-time 50\) was preempted .* ran logger \(\d+, real-time 80\)", found["answer"][0]
    )
    worst = found["delays"][0]
    assert 73e6 <= worst["duration"] == pytest.approx(sum(rival["duration"] for rival in worst["rivals"]), rel=0.01)
    assert slices_in_bundle(device, preempted, "--view", "delays")["preemption"] == worst["duration"]


def test_a_programs_own_spans(device, preempted):
    found = answered(device, preempted, "--view", "spans")
    assert re.match(r"cycle took .* at the median of 50, .*: [\d.]+ ms runnable", found["answer"][0])
    worst = found["worst_spans"][0]
    assert worst["split"]["runnable"] >= 73e6
    assert sum(worst["split"].values()) == worst["duration"]
    assert [(row["name"], row["last"]) for row in found["counters"]] == [("cycle number", 49)]
    assert slices_in_bundle(device, preempted, "--view", "spans")["cycle"] == worst["duration"]


def test_a_priority_inversion(device):
    found = answered(device, device.record("--", "controller", "invert", recipe="sched"), "--view", "delays")
    assert re.match(r"A priority inversion: control .* for housekeeping .* ran telemetry", found["answer"][0])
    assert found["delays"][0]["duration"] >= 150e6


@pytest.mark.parametrize(
    ("option", "value", "answer"),
    [
        (
            "--stop-on-marker",
            '[*] $(reboot) "dead',
            r"The recording stopped itself after control \(\d+\) wrote '\[\*\]",
        ),
        ("--stop-on-delay", "70ms", r"control \(\d+, real-time 50\) was preempted"),
    ],
    ids=["marker", "delay"],
)
def test_a_recording_stops_itself(device, option, value, answer):
    recording = device.record("--ring", option, value, "--", "controller", "preempt", "6000", recipe="sched")
    found = device.report(recording)
    assert re.match(answer, found["answer"][0])
    assert 31 <= found["counters"][0]["count"] < 600
    assert device.guest.run("cd /sys/kernel/tracing; ls instances; cat synthetic_events") == ""


@pytest.mark.parametrize("preset", ["wall", "blocked"])
def test_a_lock_leads_and_not_the_idle_threads(device, preset):
    recording = device.record("--", "controller", "contend", "10", recipe=preset)
    found = answered(device, recording, "--view", "wall")
    name = "cache_lock" if preset == "wall" else "a lock"
    pattern = rf"4 threads waited .* for {name} in look_up .*, held mostly by controller \(\d+\) in refresh_cache"
    assert re.match(pattern, found["answer"][0])
    assert (len(found["locks"]), found["locks"][0]["total"] > 1.6e9) == (1, True)
    first, *others = found["wait_sites"]
    assert (first["reason"], any(site["total"] > first["total"] for site in others)) == ("lock", True)
    if preset == "wall":
        stacks = device.folded(recording)
        assert stacks.through("compute") > 0 < stacks.ending("[waiting for a lock]")
        assert any(name.startswith("lock in look_up") for name in slices_in_bundle(device, recording))


def test_the_slow_call_with_its_arguments_and_caller(device):
    options = ["--store", device.store, "--function", "handle_request", "--args", "id,len,kind,offset,weight"]
    recording = device.record(*options, "--", "controller", "serve", recipe="calls")
    found = answered(device, recording)
    call = 'handle_request(id=137, len=4096, kind="retry", offset=-5000000000)'
    assert re.match(
        rf"handle_request was called 200 times.* {re.escape(call)}.* from retry_request", found["answer"][0]
    )
    assert sum(bucket["calls"] for bucket in found["histogram"]) == 200
    assert "'weight' of handle_request is left out: it is a floating-point number" in " ".join(found["warnings"])
    assert slices_in_bundle(device, recording)["handle_request"] == found["slowest_calls"][0]["duration"] > 80e6


@pytest.mark.parametrize("function", ["write", "blkdev_fsync"], ids=["of a library", "of the kernel"])
def test_calls_outside_the_program(device, function):
    disk = device.guest.run(SLOW_DISK).strip()
    options = ["--store", device.store, "--function", function]
    found = device.report(device.record(*options, "--", "controller", "store", f"/dev/{disk}", recipe="calls"))
    assert found["call_spreads"][0]["instances"] == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--function", "scramble"], "scramble was inlined into compute"),
        (["--function", "handle_request", "--args", "size"], "has no parameter 'size', but has: id, len"),
        (["--function", "a; reboot %ax"], "there is no function 'a; reboot %ax' in controller"),
    ],
)
def test_a_call_that_cannot_be_probed_is_explained(device, options, message):
    record = ["record", "calls", *device.guest.record_options, "-o", device.new_path(), "--store", device.store]
    assert message in refusal(*record, *options, "--", "controller", "serve")


def test_the_slow_file_and_its_disk(device):
    disk = device.guest.run(SLOW_DISK).strip()
    recording = device.record("--", "controller", "store", f"/dev/{disk}", recipe="io")
    found = answered(device, recording)
    assert re.match(rf"fsync on /dev/{disk} took the most: .* in 20 calls .* commit {at('fsync(')}", found["answer"][0])
    busiest = found["disks"][0]
    assert (busiest["disk"], busiest["spread"]["name"], busiest["spread"]["instances"]) == (disk, "write", 20)
    assert busiest["spread"]["total"] > 1e9
    assert f"fsync(file=/dev/{disk})" in slices_in_bundle(device, recording)


def test_a_deadlock_is_named_and_the_program_is_left_running(device):
    with running(device, "hang") as pid:
        command = ["stacks", *device.guest.record_options, "--store", device.store, "-p", "controller"]
        found = json.loads(oetrace(*command, "--format", "json").stdout)
        assert device.guest.run(f"grep -h State /proc/{pid}/task/*/status").count("sleeping") == 3
        blocked = device.report(device.record("-p", pid, "-d", "0.5", recipe="blocked"))
    pattern = r"A deadlock: controller .* config_lock, held by reloader .*; reloader .* cache_lock, held by controller"
    if device.has_musl():  # Its plain mutexes do not know their owner.
        pattern = r"controller .* for the lock config_lock; reloader .* for the lock cache_lock"
    assert re.match(pattern, found["answer"][0])
    stacks = {row["thread"]["name"]: functions(row["frames"]) for row in found["whereabouts"]}
    assert re.search(r"main;hang;lock_both;.*futex_wait", stacks["controller"])
    assert {row["thread"]["name"] for row in blocked["asleep_throughout"]} == stacks.keys()
    assert stacks.keys() == {"controller", "reloader", "pool"}


def test_a_running_daemon_without_a_preload_leaks(device):
    with running(device, "leak") as pid:
        recording = device.record("-p", pid, "-d", "3", recipe="heap")
    found = answered(device, recording)
    assert re.match(rf"controller allocated and did not free .* forget_session {at('malloc(')}", found["answer"][0])
    leaks = {stack["frames"][-1]["function"]: stack["weight"] for stack in found["heaps"][0]["leaks"]}
    assert (leaks["forget_session"] % 1000, leaks["forget_session"] > 10000) == (0, True)
    assert leaks.get("use_buffer", 0) <= 50000  # The recording may end while one is in use.


def test_further_events_are_shown_as_the_kernel_prints_them(device):
    wanted = {"sched_switch": r"prev_state=S ==> ", "hrtimer_start": r"hrtimer=0x[0-9a-f]+ function=hrtimer_wakeup "}
    recording = device.record("-e", "timer:hrtimer_start", "--", "controller", "serve", recipe="sched")
    events = device.report(recording, "--view", "events")["events"]
    for name, pattern in wanted.items():
        assert any(event["name"] == name and re.search(pattern, event["text"]) for event in events)


def test_another_event_is_sampled(device):
    found = device.report(device.record("-e", "page-faults", "--", "controller", "contend", "1"))
    assert (found["subject"], found["total"] > 20) == ("page-faults", True)


def test_the_hot_line_and_more_work(device):
    less, more = (device.record("--", "controller", "compute", rounds) for rounds in (300, 900))
    found = json.loads(oetrace("annotate", more, "compute", "--store", device.store, "--asm", "--format=json").stdout)
    assert re.match(rf"{at('Its caller')} is the hottest line .* at {at('The hot line')}, in", found["answer"][0])
    (function,) = found["functions"]
    assert sum(row["total"] for row in function["instructions"]) == function["total"]
    gate = ["report", "--store", device.store, "--fail-above", "10%", "--function", "compute", "--diff"]
    assert "the growth is above 10 %. compute: +" in oetrace(*gate, less, more, status=1).stderr
    assert "Passed. compute: -" in oetrace(*gate, more, less).stderr


def test_python_functions_are_named(device):
    if device.name == YOCTO:
        pytest.skip("this image has no Python")
    script = "def spin():\n    for _ in range(1000000): pass\nspin()"
    stacks = device.folded(device.record("--", "python3", "-S", "-X", "perf", "-c", script))
    assert stacks.through("py::spin") > 0.1 * stacks.total()  # The rest is Python's start.


def test_a_go_program_with_only_its_own_build_id(device):
    (folder := device.folder / "go").mkdir()
    source = device.folder / "spin.go"
    source.write_text(
        "package main\n//go:noinline\nfunc spin() (n int) { for i := 0; i < 3e8; i++ { n ^= i }; return }\n"
        "func main() { println(spin()) }\n"
    )
    architecture = {"armhf": "arm"}.get(device.machine.name, device.machine.name)
    go = ["env", f"GOARCH={architecture}", "CGO_ENABLED=0", f"GOCACHE={device.folder / 'cache'}", shutil.which("go")]
    run(*go, "build", "-o", folder / "spin", source)
    if "NT_GNU_BUILD_ID" in run("readelf", "-n", folder / "spin"):  # Go adds one since 1.24.
        run(*go, "build", "-ldflags=-B none", "-o", folder / "spin", source)
    stacks = device.folded(device.record("--", f"{device.install(folder)}/spin"))
    assert stacks.ending("main.main;main.spin") > 0.5 * stacks.total()
