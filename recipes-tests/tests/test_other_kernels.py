"""On old and real-time kernels, and through OpenSSH: every recipe, and their own tools' files against those tools."""

import re
from collections import Counter
from pathlib import Path

import pytest

from oetrace.record.presets import PRESETS
from support.binaries import run
from support.commands import functions, oetrace, refusal
from support.peers import calls_by_trace_cmd
from support.planted import assert_named, planted_on
from testbed.workload import LARGE_BUFFER

pytestmark = pytest.mark.parametrize("device", ["linux-5.10", "linux-6.1-openssh", "linux-6.1-rt"], indirect=True)
# Debian's Perfetto has no profilers, and its kernels have no modules of LTTng's.
LACKING = {
    **dict.fromkeys([("cpu", "perfetto"), ("blocked", "perfetto")], "this Perfetto has no traced_perf"),
    ("heap", "perfetto"): "this Perfetto has no heapprofd",
    **dict.fromkeys([("sched", "lttng"), ("system", "lttng")], "there is no lttng-modules for this kernel"),
    ("boot", "tracefs"): "this boot is not being traced",
}
WORKING = [
    (recipe, engine)
    for recipe, preset in PRESETS.items()
    for engine in preset.engines
    if (recipe, engine) not in LACKING
]


@pytest.fixture
def _once_for_each_version(device):
    if device.name.endswith("openssh"):
        pytest.skip("the real-time guest has the same versions of Linux and of its tools")


once_for_each_version = pytest.mark.usefixtures("_once_for_each_version")


def test_it_is_the_guest_that_it_is_meant_to_be(device):
    facts = device.guest.run("uname -rv; perf --version; cat /proc/1/comm")
    version = device.name.split("-")[1]
    assert facts.startswith(version)
    assert f"perf version {version}" in facts
    assert ("PREEMPT_RT" in facts, "sshd" in facts) == (device.name.endswith("rt"), device.name.endswith("openssh"))


def test_doctor_says_what_cannot_run_and_why(device):
    verdicts = oetrace("doctor", *device.guest.record_options).stdout
    assert re.findall(r"^ok +(\w+) +([a-z]+)$", verdicts, re.MULTILINE) == WORKING
    refused = {
        (recipe, engine): why
        for recipe, engine, why in re.findall(r"^no +(\w+) +(\w+)\n +([^,\n]*)", verdicts, re.MULTILINE)
    }
    assert refused == LACKING


@pytest.mark.parametrize(
    ("recipe", "engine"), [pair for pair in WORKING if pair[0] in planted_on("arm64") and pair != ("heap", "perf")]
)
def test_the_planted_answer(device, recipe, engine):
    device.find_planted(recipe, "--engine", engine)
    assert device.leftovers() == []
    assert device.guest.run("cat /sys/kernel/tracing/set_ftrace_pid") == "no pid\n"


@once_for_each_version
def test_probes_markers_and_triggers(device):
    options = ["--store", device.store, "--function", "handle_request", "--args", "id"]
    calls = device.report(device.record(*options, "--", "controller", "serve", recipe="calls"))
    assert_named(calls, "handle_request(id=137)")
    if "partly" not in oetrace("doctor", "io", *device.guest.record_options).stdout:
        files = device.report(device.record("--", "cat", "/etc/passwd", recipe="io"))["files"]
        assert ("/etc/passwd", "openat") in {(row["file"], row["spread"]["name"]) for row in files}
    command = ["record", "sched", *device.guest.record_options, "-o", recording := device.new_path()]
    stopping = [*command, "--stop-on-marker", "missed", "--", "controller", "preempt", "6000"]
    if device.guest.run("ls /sys/kernel/tracing/synthetic_events 2>/dev/null; :"):
        oetrace(*stopping)
        assert_named(device.report(recording), "control", "missed")
    else:
        assert "lacks CONFIG_HIST_TRIGGERS" in refusal(*stopping)


def test_delays_agree_with_cyclictest(device):
    if not device.name.endswith("rt"):
        pytest.skip("this kernel is not a real-time one")
    # On the CPU of the controller's threads.
    script = """cyclictest -q -m -a 0 -p 60 -i 2000 >/tmp/cyclictest &
        until [ "$(ls /proc/$!/task | wc -l)" = 2 ]; do sleep 1; done; controller preempt 40; kill $!; wait"""
    found = device.report(device.record("--", "sh", "-c", script, recipe="sched"), "--view", "delays")
    theirs = 1000 * int(re.search(r"Max: *(\d+)", device.guest.run("cat /tmp/cyclictest"))[1])
    ours = next(d for d in found["delays"] if (d["thread"]["name"], d["priority"]) == ("cyclictest", "real-time 60"))
    print(f"cyclictest: {theirs} ns; oetrace: {ours['duration']} ns")
    # cyclictest also counts the time from its timer's expiry to the wake-up, which is long under emulation.
    assert ours["rivals"][0]["name"] == "logger"
    assert 60e6 < ours["duration"] <= theirs + 1000


@once_for_each_version
def test_stack_dumps(device):
    device.find_planted("cpu", "--unwind", "dwarf", "-F", "499", *LARGE_BUFFER)


@pytest.mark.parametrize("recipe", ["cpu", "blocked"])
def test_a_ring_names_a_program_that_has_ended(device, recipe):
    # Stack dumps go round this buffer. `blocked` records the whole system, for which perf adds an event of its own.
    command = ["wl", "cpu", "20"] if recipe == "cpu" else ["wl", "lock"]
    report = device.report(device.record("--ring", "--buffer", "1", "--unwind", "dwarf", "--", *command, recipe=recipe))
    if "this kernel then damages a ring" in " ".join(report["warnings"]):
        assert recipe == "blocked"
        assert device.name.startswith("linux-6.1")
        report = device.report(
            device.record("--ring", "--buffer", "1", "--unwind", "fp", "--", *command, recipe=recipe)
        )
    assert 0.9 * report["coverage"]["frames"] <= report["coverage"]["named"], report["coverage"]
    assert "app::" in functions(report["stacks"][0]["frames"])


@once_for_each_version
def test_a_ring_outlives_its_command_and_leaves_nothing(device):
    """Were the command the last with its events, perf would race with SIGCHLD, and lose one ring in about 15."""
    script = 'grep -c . /proc/$(cut -d " " -f 2 /tmp/oetrace-*/helpers | tail -n 1)/comm >/tmp/keepers; exec wl cpu 1'
    report = device.report(device.record("--ring", "--", "sh", "-c", script))
    assert device.guest.run("cat /tmp/keepers") == "1\n"
    assert report["threads"][0]["name"] == "wl"
    assert device.leftovers() == []


@once_for_each_version
def test_a_program_that_is_replaced_between_two_runs(device):
    folder = device.folder / "builds"
    folder.mkdir()
    source = "void NAME(void) { for (volatile int k = 0; k < 20000000; k++); }\nint main(void) { NAME(); }"
    for name in ("old_code", "new_code"):
        run("aarch64-linux-gnu-gcc", "-g", "-static", f"-DNAME={name}", "-xc", "-", "-o", folder / name, input=source)
    path = device.install(folder)
    # The BusyBox of the oldest guest tells the time of a change only in seconds.
    script = f"sleep 1; cd {path}; for build in old_code new_code; do cp $build next; mv next app; ./app; done"
    by_oetrace = device.folded(device.record("--", "sh", "-c", script))
    by_perf = device.folded(recorded_by_perf(device, f"record -e cpu-clock -g -- sh -c '{script}'"))

    assert by_perf.ending("new_code") == 0
    assert "held several files" in by_perf.messages
    samples = by_oetrace.through("app")
    shares = [by_oetrace.ending(name) / samples for name in ("old_code", "new_code")]
    # Before Linux 5.12 Build IDs are read at the end, and a file that has changed since the start is not believed.
    assert shares == ([0, 0] if device.name == "linux-5.10" else pytest.approx([0.5, 0.5], abs=0.25))


def recorded_by_perf(device, arguments):
    device.guest.run(f"cd /tmp; rm -f perf.data; perf {arguments} >/dev/null")
    return device.guest.get("/tmp/perf.data", device.new_path())


@pytest.fixture(scope="module")
def faults(device):
    """With its symbols, which perf needs on the device."""
    (folder := device.folder / "faults").mkdir()
    run("aarch64-linux-gnu-gcc", "-O1", "-g", "-static", Path(__file__).with_name("faults.c"), "-o", folder / "faults")
    oetrace("store", "add", device.store, folder)
    device.guest.put(folder, "/opt/faults")
    return "/opt/faults/faults"


@pytest.mark.parametrize("events", ["page-faults", "'{cpu-clock,page-faults}:S'"], ids=["at a frequency", "in a group"])
@once_for_each_version
def test_perf_report(device, faults, events):
    recording = recorded_by_perf(device, f"record -g -F 999 -e {events} -- {faults}")
    report = device.report(recording, "--event", "page-faults")
    commands = Counter()
    for thread in report["threads"]:
        commands[thread["name"]] += thread["weight"]
    planted = {row["function"]: row for row in report["functions"] if row["function"].endswith("_faults")}

    def by_perf(key):
        table = device.guest.run(f"cd /tmp; perf report --stdio --no-children --no-group -g none -F period,{key}")
        rows = table.partition("of event 'page-faults")[2].partition("# Samples")[0]
        return {name: int(period) for period, name in re.findall(r"^ +(\d+) +(?:\[.\] )?(\S+) *$", rows, re.MULTILINE)}

    assert (report["unit"], commands) == ("page-faults", by_perf("comm"))
    assert {name: row["self"] for name, row in planted.items() if row["self"]} == {
        name: period for name, period in by_perf("sym").items() if name.endswith("_faults")
    }
    assert planted["many_faults"]["total"] / report["total"] == pytest.approx(0.95, abs=0.04)


@once_for_each_version
def test_perf_sched_timehist(device):
    report = device.report(recorded_by_perf(device, "sched record -- wl lock"), "--view", "sched")
    ours = {}
    for thread in report["thread_times"]:
        switches, running = ours.get(thread["tid"], (0, 0))
        ours[thread["tid"]] = switches + thread["switches"], running + thread["running"] / 1e6
    summary = device.guest.run("cd /tmp; perf sched timehist -s")
    rows = re.findall(r"^ *wl[\w-]*\[(\d+)[/\d]*\] +-?\d+ +(\d+) +([\d.]+)", summary, re.MULTILINE)
    ownerless = re.findall(r"^ *:-1\[[-/\d]+\] +-?\d+ +(\d+) +([\d.]+)", summary, re.MULTILINE)
    assert len(rows) == 2, summary
    for tid, switches, milliseconds in rows:
        # perf does not know whose run it is once a thread is past its exit, and lists that under the ID -1.
        more_switches, more_time = ours[int(tid)][0] - int(switches), ours[int(tid)][1] - float(milliseconds)
        assert 0 <= more_switches <= sum(int(switches) for switches, _ in ownerless)
        assert -0.002 < more_time < 0.002 + (sum(float(time) for _, time in ownerless) if more_switches else 0)


def recorded_by_trace_cmd(device, arguments):
    device.guest.run(f"cd /tmp; trace-cmd record {arguments}; trace-cmd reset; echo 1 >/sys/kernel/tracing/tracing_on")
    return device.guest.get("/tmp/trace.dat", device.new_path())


@once_for_each_version
def test_trace_cmd_report_of_events(device):
    path = recorded_by_trace_cmd(device, "-e sched_switch -e sched_waking wl lock")
    theirs = re.findall(r"-(\d+) +\[\d+\] +(\d+)\.(\d{9}): (\w+):", run("trace-cmd", "report", "-t", "-i", path))
    ours = [
        (event["thread"]["tid"], event["time"], event["name"])
        for event in device.report(path, "--view", "events")["events"]
    ]
    assert len(ours) > 100
    assert ours == [(int(tid), int(seconds + fraction), name) for tid, seconds, fraction, name in theirs]


@once_for_each_version
def test_trace_cmd_report_of_a_function_graph(device):
    path = recorded_by_trace_cmd(device, "-p function_graph -l vfs_read -l read_zero -F wl sys 50")
    ours = {call["name"]: (call["count"], call["worst"]) for call in device.report(path)["calls"]}
    # trace-cmd prints long durations with fewer decimals.
    assert ours == {
        name: (len(times), pytest.approx(max(times), rel=1e-4)) for name, times in calls_by_trace_cmd(path).items()
    }
    assert ours["read_zero"][0] == 50


@once_for_each_version
def test_the_kernels_own_text_tells_a_timer_from_the_thread_that_it_interrupts(device):
    device.guest.run("""
        cd /sys/kernel/tracing; mkdir instances/text; cd instances/text
        echo sched_switch sched_waking >set_event
        taskset 1 wl cpu 1000000 >/dev/null & taskset 1 wl lock; kill $!
        echo 0 >tracing_on; cat trace >/tmp/trace.txt; cd ..; rmdir text
    """)
    report = device.report(device.guest.get("/tmp/trace.txt", device.new_path()), "--view", "blocked")
    waits = [(wait["thread"]["name"], wait["woken_by"]) for wait in report["waits"] if wait["total"] > 0.5e9]
    assert sorted(wait for wait in waits if wait[0].startswith("wl")) == [("wl", "interrupt"), ("wl-waiter", "thread")]
    assert "left out" not in " ".join(report["warnings"])
