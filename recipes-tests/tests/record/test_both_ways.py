"""One recorder: each preset gets the same checks live and by script, on a guest with two CPUs."""

import json
import re
import shlex
import struct
import subprocess
import zipfile
from io import BytesIO
from pathlib import Path

import pytest

from oetrace.codecs.perf_file import RECORD_LOST, PerfFile
from support import planted
from support.binaries import run
from support.commands import OETRACE, by_name, functions, oetrace, patched, wait_until
from support.ways import Live, Script

SECRET = "hunter2-of-a-command-line"
MARKING = "while :; do echo 'I|1|tick' >/sys/kernel/tracing/trace_marker; : >/tmp/busy; wl cpu 2; done >/dev/null"


@pytest.fixture(scope="module")
def device(boot):
    with boot("arm64") as device:
        device.guest.run(f"""
            mount -t cgroup2 cgroup2 /sys/fs/cgroup; echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
            mkdir '/sys/fs/cgroup/a service'
            sh -c 'while :; do sleep 1000; done' {SECRET} >/dev/null 2>&1 &
            echo $! >'/sys/fs/cgroup/a service/cgroup.procs'
        """)
        yield device


def await_work(device):
    wait_until(lambda: device.guest.run("ls /tmp/busy 2>/dev/null; :"))


def wall(report):
    """On a busy host the guest's threads may wait even longer for a CPU, and that then comes first."""
    assert any(
        re.match(r"4 threads of controller waited .* for cache_lock in look_up", answer)
        for answer in report["answer"][:2]
    )


def io(report):
    assert "/tmp/a b" in [row["file"] for row in report["files"]]


def stacks(report):
    assert "nanosleep" in functions(report["whereabouts"][0]["frames"])


PRESETS = {
    **planted.planted_on("arm64"),
    "wall": (["--", "controller", "contend", "5"], wall),
    "io": (["--", "sh", "-c", "echo \"it's\" >'/tmp/a b'; sync"], io),
    "stacks": (["-p", "sleep"], stacks),
}
del PRESETS["heap"]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_planted_answer_with_what_every_recording_keeps(device, way, preset):
    arguments, check = PRESETS[preset]
    recording, said = way.record(preset, *arguments)
    check(report := device.report(recording))
    ending = (
        {"ended_by": "command", "exit_status": 0}
        if "--" in arguments
        else {"ended_by": "snapshot", "exit_status": None}
    )
    assert report["endings"] == [ending]
    assert "perf record" not in said

    members = way.members(recording)
    for end in ("start", "end"):
        counters = members[f"side/counters-at-{end}"].decode()
        for line in [
            *("/proc/stat:cpu1 ", "/proc/meminfo:MemAvailable", "/proc/vmstat:pgmajfault", "/proc/pressure/io:some"),
            *("/proc/1/stat:1 (dropbear) S 0 ", "/proc/1/statm:", "/proc/1/io:write_bytes", "/cgroup:0::/a service"),
            *("/sys/fs/cgroup/a service/cpu.stat:usage_usec", "/sys/fs/cgroup/a service/memory.current:"),
        ]:
            assert line in counters
    assert not any(SECRET.encode() in content for content in members.values())
    assert len(members.get("kallsyms", b"")) < (3 << 20 if isinstance(way, Script) else 100 << 10)


def test_migrations_and_a_cpu_that_goes_offline(device, way):
    online = "/sys/devices/system/cpu/cpu1/online"
    script = f"taskset 2 wl cpu 100000 & sleep 1; taskset -p 1 $!; echo 0 >{online}; echo 1 >{online}; kill $!"
    recording, _ = way.record("sched", "--", "sh", "-c", script)
    events = device.report(recording, "--view", "events", "--all")["events"]
    moves = [event["fields"] for event in events if event["name"] == "sched_migrate_task"]
    assert ("wl", 1, 0) in {(move["comm"], move["orig_cpu"], move["dest_cpu"]) for move in moves}
    assert {event["fields"]["cpu"] for event in events if event["name"] == "cpuhp_enter"} == {1}


def test_a_command_that_fails(device, way):
    recording, said = way.record("cpu", "--", "sh", "-c", "wl cpu 2; echo its own words >&2; exit 3")
    report = device.report(recording)
    assert report["endings"] == [{"ended_by": "command", "exit_status": 3}]
    assert "its own words" in said
    assert report["sources"][0].endswith("The command ended with status 3.")
    gate = oetrace("report", "--diff", recording, recording, "--fail-above", "10%", status=1)
    assert "the command ended with status 3" in gate.stderr.splitlines()[-1]


def test_a_command_that_crashes_keeps_its_own_core(device):
    device.guest.run("""
        echo /tmp/core >/proc/sys/kernel/core_pattern; echo 0 >/proc/sys/kernel/core_uses_pid; ulimit -c unlimited
        oetrace record cpu -o /tmp/crash -- sh -c 'wl cpu 2; kill -SEGV $$'
    """)
    report = device.report(device.guest.get("/tmp/crash", device.new_path()))
    assert report["sources"][0].endswith("The command ended with status 139 (SIGSEGV).")
    assert device.guest.run("grep -c 'perf record' /tmp/core; grep -q 'kill -SEGV' /tmp/core && rm /tmp/core") == "0\n"


def test_a_process_that_ends_before_the_time_does(device, way):
    until_recorded = "until grep -qs PERF /tmp/oetrace-*/perf.data; do sleep 1; done; sleep 2; wl cpu 10"
    pid = device.guest.run(f"sh -c '{until_recorded}' >/dev/null 2>&1 & echo $!").strip()
    recording, _ = way.record("cpu", "-p", pid, "-d", "100")
    assert "s of 100 s, since the processes of -p had ended" in device.report(recording)["sources"][0]


def test_lost_events_have_their_cpu_and_time(device):
    script = "kill -STOP $PPID; taskset 2 wl sys 20000; kill -CONT $PPID; sleep 1; taskset 2 wl sys 1"
    recording, said = Live(device).record("system", "--buffer", "1", "--", "sh", "-c", script)
    with zipfile.ZipFile(recording) as archive:
        perf = PerfFile(BytesIO(archive.read("perf.data")), "perf.data")
    # Each record ends with its time, its CPU and its event's ID.
    losses = [
        struct.unpack_from("QI", data, end - 24) for kind, _, data, _, end in perf.records() if kind == RECORD_LOST
    ]
    assert "the kernel dropped" in said
    assert any(time > 0 and cpu == 1 for time, cpu in losses)


def test_the_link_is_cut(device, way):
    with way.started("cpu", "-d", "600", "--", "sh", "-c", MARKING):
        await_work(device)
        way.kill()
    wait_until(lambda: device.guest.run("ls /tmp/oetrace-*/finished 2>/dev/null; :"))
    report = device.report(way.recover())
    assert report["total"] > 0
    assert re.search(r"ended after [\d.]+ s of 600 s, since the link to the host was closed", report["sources"][0])


def test_a_link_that_falls_silent_fails_the_command(device):
    patch = "from oetrace.record import supervisor as s; s._SECONDS_BETWEEN_CALLS, s._PATIENCE_SECONDS = 600, 3"
    command = Live(device).command("cpu", ["-d", "600"], recording := device.new_path())
    said = oetrace(*command, program=patched(patch), status=1).stderr
    assert "s of 600 s, since the link to the host had fallen silent" in said
    assert "had fallen silent" in oetrace("report", recording).stdout.partition("\n\n")[2].splitlines()[1]


def test_the_whole_recorder_is_killed(device, way):
    with way.started("sched", "--buffer", "1", "--", "sh", "-c", MARKING):
        await_work(device)
        device.guest.run("""
            until [ -n "$(find /tmp/oetrace-*/perf.data -size +400)" ]; do sleep 1; done
            group=$(cut -d ' ' -f 1 /tmp/oetrace-*/pids); kill -STOP -$group
        """)
        way.kill()
        device.guest.run("kill -KILL -$(cut -d ' ' -f 1 /tmp/oetrace-*/pids)")
    report = device.report(way.recover(), "--view", "cpu", "--all")
    assert report["endings"][0]["ended_by"] == "killed"
    assert "the recorder was killed" in report["sources"][0]
    assert device.guest.run("grep -o '\\[.*\\]' /sys/kernel/tracing/trace_clock") == "[local]\n"


def test_a_killed_recorder_does_not_say_that_nothing_was_called(device):
    options = ["--store", device.store, "--function", "main", "--in", "/usr/bin/wl", "--", "sh", "-c", MARKING]
    device.guest.run("rm -f /tmp/busy")
    command = Live(device).command("calls", options, device.new_path())
    with subprocess.Popen([*OETRACE, *map(str, command)], stderr=subprocess.PIPE, text=True) as recorder:
        await_work(device)
        device.guest.run("kill -KILL -$(cut -d ' ' -f 1 /tmp/oetrace-*/pids)")
        last_words = recorder.stderr.read().splitlines()[-1]
    assert recorder.returncode == 1, last_words
    assert "the recorder was killed" in last_words, last_words
    assert (device.leftovers(), device.guest.run("cat /sys/kernel/tracing/uprobe_events")) == ([], "")


def test_ending_one_recording_leaves_the_markers_of_another(device, way):
    first = Live(device)
    with first.started("cpu"):
        wait_until(lambda: device.guest.run("ls /tmp/oetrace-*/prepared 2>/dev/null; :"))
        script = "echo 'I|1|before' >$0; : >/tmp/busy; while [ -e /tmp/busy ]; do sleep 1; done; echo 'I|1|after' >$0"
        with way.started(
            "sched", "--", "sh", "-c", f"{script}; : >/tmp/busy; sleep 99999", "/sys/kernel/tracing/trace_marker"
        ):
            await_work(device)
            first.stop()
            device.guest.run("rm /tmp/busy")
            await_work(device)
            report = device.report(way.stop(), "--view", "spans", "--all")
    assert [span["name"] for span in report["spans"]] == ["before", "after"]
    assert report["endings"] == [{"ended_by": "user", "exit_status": None}]
    assert device.guest.run("grep -o '\\[.*\\]' /sys/kernel/tracing/trace_clock; ls /run") == "[local]\n"


def test_a_ring_keeps_children_whose_forks_have_left_it(device, way):
    script = "(wl sys 30000; :) & wait"
    recording, _ = way.record("system", "--ring", "--buffer", "1", "--", "taskset", "1", "sh", "-c", script)
    assert "wl" in by_name(device.report(recording)["process_times"])
    events = device.report(recording, "--view", "events")["events"]
    assert "sched_process_fork" not in {event["name"] for event in events}


def test_the_recorders_own_processes_are_known(device):
    recording, _ = Live(device).record("sched", "-d", "1", "--", "sleep", "99999")
    facts = json.loads(zipfile.ZipFile(recording).read("recording.json"))
    threads = {row["tid"]: row for row in device.report(recording, "--all")["thread_times"]}
    assert {threads[pid]["process"] for pid in facts["recorder_pids"] if pid in threads} == {"[recorder]"}
    own = {threads[pid]["name"] for pid in facts["recorder_pids"] if pid in threads}
    assert "perf" in own, own
    assert own <= {"perf", "sh", "dropbear", "sleep", "cat"}, own
    assert not {1, facts["command_pid"]} & set(facts["recorder_pids"])


@pytest.mark.parametrize(
    ("arguments", "before", "after", "message"),
    [
        ("cpu -- nothing", ":", ":", "there is no command 'nothing'"),
        ("cpu -p nobody", ":", ":", "no process 'nobody' is running"),
        ("sched -e no:such", ":", ":", "the kernel has no tracepoint no:such"),
        ("cpu", "mv /usr/bin/perf /usr/bin/hidden", "mv /usr/bin/hidden /usr/bin/perf", "there is no perf: add to"),
        (
            "funcgraph",
            "sysctl -w kernel.ftrace_enabled=0",
            "sysctl -w kernel.ftrace_enabled=1",
            "function tracing is switched off",
        ),
        (
            "sched",
            "cd /usr/bin; mv perf hidden; echo 'echo \"libtraceevent: [ OFF ]\"' >perf; chmod +x perf",
            "mv /usr/bin/hidden /usr/bin/perf",
            "perf was built without libtraceevent",
        ),
    ],
    ids=["command", "process", "tracepoint", "perf", "ftrace_enabled", "libtraceevent"],
)
def test_the_same_checks_of_the_device(device, way, arguments, before, after, message):
    device.guest.run(before)
    try:
        assert message in way.failure(*shlex.split(arguments)).splitlines()[-1]
    finally:
        device.guest.run(after)


def test_hidden_kernel_addresses_are_warned_of(device, way):
    device.guest.run("sysctl -w kernel.kptr_restrict=2")
    try:
        recording, said = way.record("cpu", "--", "wl", "cpu", "2")
    finally:
        device.guest.run("sysctl -w kernel.kptr_restrict=0")
    assert said.count("the kernel hides its addresses") == 1
    assert "the kernel hides its addresses" in " ".join(device.report(recording)["warnings"])


def test_perfs_advice_about_its_own_options_is_not_passed_on(way):
    said = way.failure("cpu", "-e", "no-such-counter", "--", "true", status=1)
    assert "it does not know the event 'no-such-counter'" in said.splitlines()[-1]
    assert not re.search(r"Usage|--event|perf record", said)


def test_generated_code_of_a_service_with_a_tmp_of_its_own(device, way):
    spin = "def spin():\n    open('/root/spinning', 'w')\n    while True: pass\nspin()"
    private = f"mount -t tmpfs tmpfs /tmp && exec python3 -S -X perf -c {shlex.quote(spin)}"
    pid = device.guest.run(f"""
        unshare -m sh -c {shlex.quote(private)} >/dev/null 2>&1 &
        until rm /root/spinning; do sleep 1; done; echo $!
    """).strip()
    recording, _ = way.record("cpu", "-p", pid, "-d", "0.5")
    device.guest.run(f"kill {pid}")
    assert (stacks := device.folded(recording)).through("py::spin") > 0.5 * stacks.total()


def test_a_process_whose_main_thread_has_ended(device, way):
    (folder := device.new_path("")).mkdir()
    source = Path(__file__).with_name("programs") / "headless.c"
    run(
        "aarch64-linux-gnu-gcc",
        "-O2",
        "-g",
        "-pthread",
        source,
        "-Wl,--no-as-needed",
        "-lgcc_s",
        "-o",
        folder / "headless",
    )
    pid = device.guest.run(f"{device.install(folder)}/headless >/dev/null 2>&1 & echo $!; sleep 2").strip()
    recording, _ = way.record("stacks", "-p", "headless")
    device.guest.run(f"kill {pid}")
    assert re.match(
        r"A deadlock: headless \(\d+\) waits in take_both headless.c:9", device.report(recording)["answer"][0]
    )
