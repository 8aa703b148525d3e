"""For each of the manual's questions, a planted fault is recorded in a guest, and the report starts with it."""

import re
import shutil

import pytest

from support import planted
from support.binaries import run
from support.commands import oetrace, refusal
from support.perfetto_engine import Engine, download

DEBIAN, YOCTO = "arm64", "tracing-test-image-minimal"


@pytest.fixture(scope="module", params=[DEBIAN, YOCTO])
def device(request, boot):
    with boot(request.param, slow_disk=True) as device:
        yield device
        assert device.leftovers() == []


def answered(device, recording, found, *arguments):
    """The text and the page start with the answer of the JSON report."""
    command = ["report", recording, "--store", device.store, *arguments]
    assert oetrace(*command).stdout.splitlines()[0] == found["answer"][0]
    heading = re.search(r'<h1 id="answer">(.*)</h1>', oetrace(*command, "--format", "html").stdout)[1]
    assert heading[:20] == found["answer"][0][:20]


def slices_in_bundle(device, recording, *arguments):
    oetrace("report", recording, "--store", device.store, *arguments, "-o", bundle := device.new_path(".tar"))
    with Engine(download(), bundle) as engine:
        assert engine.query("select name from stats where severity = 'error' and value > 0") == []
        return dict(engine.query("select name, max(dur) from slice group by name"))


@pytest.fixture(scope="module")
def preempted(device):
    return planted.find_preemption(device)


def test_a_preemption(device, preempted):
    recording, found = preempted
    answered(device, recording, found, "--view", "delays")
    assert slices_in_bundle(device, recording, "--view", "delays")["preemption"] == found["delays"][0]["duration"]


def test_a_programs_own_spans(device, preempted):
    recording, found = planted.find_slow_cycle(device, preempted[0])
    answered(device, recording, found, "--view", "spans")
    assert slices_in_bundle(device, recording, "--view", "spans")["cycle"] == found["worst_spans"][0]["duration"]


def test_a_priority_inversion(device):
    answered(device, *planted.find_inversion(device), "--view", "delays")


@pytest.mark.parametrize(
    ("option", "value", "names"),
    [
        ("--stop-on-marker", '[*] $(reboot) "dead', ["control", "[*]"]),
        ("--stop-on-delay", "70ms", ["control", "logger"]),
    ],
    ids=["marker", "delay"],
)
def test_a_recording_stops_itself(device, option, value, names):
    recording = device.record("--ring", option, value, "--", "controller", "preempt", "6000", recipe="sched")
    planted.assert_named(found := device.report(recording), *names)
    assert 30 <= found["counters"][0]["last"] < 5999
    assert device.guest.run("cd /sys/kernel/tracing; ls instances; cat synthetic_events") == ""


@pytest.mark.parametrize("preset", ["wall", "blocked"])
def test_a_lock_leads_and_not_the_idle_threads(device, preset):
    recording, found = planted.find_contention(device, preset)
    answered(device, recording, found, "--view", "wall")
    if preset == "wall":
        stacks = device.folded(recording)
        assert stacks.through("compute") > 0 < stacks.ending("[waiting for a lock]")
        assert any(name.startswith("lock in look_up") for name in slices_in_bundle(device, recording))


def test_the_slow_call_with_its_arguments_and_caller(device):
    recording, found = planted.find_slow_call(device)
    answered(device, recording, found)
    assert slices_in_bundle(device, recording)["handle_request"] == found["slowest_calls"][0]["duration"]


@pytest.mark.parametrize("function", ["write", "blkdev_fsync"], ids=["of a library", "of the kernel"])
def test_calls_outside_the_program(device, function):
    disk = planted.slow_disk(device)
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
    recording, found = planted.find_slow_file(device)
    answered(device, recording, found)
    assert f"fsync(file={found['files'][0]['file']})" in slices_in_bundle(device, recording)


def test_a_deadlock_is_named_and_the_program_is_left_running(device):
    planted.find_deadlock(device)


def test_deadlocked_threads_sleep_throughout(device):
    with planted.running(device, "hang") as pid:
        found = device.report(device.record("-p", pid, "-d", "0.5", recipe="blocked"))
    assert {row["thread"]["name"] for row in found["asleep_throughout"]} == {"controller", "reloader", "pool"}


def test_a_running_daemon_without_a_preload_leaks(device):
    answered(device, *planted.find_leak(device))


def test_further_events_are_shown_as_the_kernel_prints_them(device):
    wanted = {"sched_switch": r"prev_state=S ==> ", "hrtimer_start": r"hrtimer=0x[0-9a-f]+ function=hrtimer_wakeup "}
    recording = device.record("-e", "timer:hrtimer_start", "--", "controller", "serve", recipe="sched")
    events = device.report(recording, "--view", "events")["events"]
    for name, pattern in wanted.items():
        assert any(event["name"] == name and re.search(pattern, event["text"]) for event in events)


def test_another_event_is_sampled(device):
    found = device.report(device.record("-e", "page-faults", "--", "controller", "contend", "1"))
    assert found["subject"] == "page-faults"
    assert found["total"] > 20


def test_the_hot_line_and_more_work(device):
    less, (more, _) = device.record("--", "controller", "compute", 300), planted.find_hot_line(device, 900)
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
