"""Each recipe finds the workload's planted answer, with each engine that a guest has."""

import json
import re
import shlex
import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import pytest

from support.binaries import run
from support.commands import by_name, caveats, in_scripts, leaks_in, oetrace, patched, refusal
from support.perfetto_engine import Engine, download
from support.planted import READ
from support.samples import DATA, outside
from testbed import debian
from testbed.workload import LARGE_BUFFER

DEBIAN, YOCTO = "arm64-recorders", "tracing-test-image"
pytestmark = pytest.mark.parametrize("device", [DEBIAN, YOCTO], indirect=True)
# Debian has no lttng-modules for its kernel; the offline build has no lttng-ust.
ONLY_ON = {("sched", "lttng"): YOCTO, ("system", "lttng"): YOCTO, ("heap", "lttng"): DEBIAN}


def needs(device, recipe, engine):
    if ONLY_ON.get((recipe, engine), device.name) != device.name:
        pytest.skip(f"{recipe} with {engine} runs on the other guest")


def record(device, recipe, engine, *arguments):
    needs(device, recipe, engine)
    return device.record("--engine", engine, *arguments, recipe=recipe)


def find_planted(device, recipe, engine, *options):
    needs(device, recipe, engine)
    return device.find_planted(recipe, "--engine", engine, *options)


@contextmanager
def stand_in(device, program, script):
    """The shell's `script` runs first, whenever the program is started."""
    wrapper = shlex.quote(f'#!/bin/sh\n{script}\nexec /usr/real/{program} "$@"')
    path = f"/usr/bin/{program}"
    device.guest.run(f"mkdir -p /usr/real && mv {path} /usr/real && printf %s {wrapper} >{path} && chmod +x {path}")
    try:
        yield
    finally:
        device.guest.run(f"mv /usr/real/{program} {path}")


def in_perfetto(device, recording, query):
    oetrace("report", recording, "--store", device.store, "-o", bundle := device.new_path(".tar"))
    with Engine(download(), bundle) as engine:
        return engine.query(query)


@pytest.mark.parametrize("engine", ["perf", "perfetto", "lttng"])
def test_sched_finds_the_waiter_asleep_and_who_wakes_it(device, engine):
    recording, report = find_planted(device, "sched", engine)
    waiter = by_name(report["thread_times"])["wl-waiter"]
    waits = device.report(recording, "--view", "blocked", "-p", "wl-waiter")["waits"]
    assert waits[0]["waker"]["name"] == "wl"
    assert waits[0]["count"] >= 20
    assert len(device.report(recording, "--all")["process_times"]) > 1

    # A thread that is woken on its way to sleep only waits for its CPU. Perfetto has it sleep until it runs.
    query = """select sum(sleep.dur) from thread_state sleep join thread using (utid)
        join thread_state next on next.utid = sleep.utid and next.ts = sleep.ts + sleep.dur
        where name = 'wl-waiter' and sleep.state = 'S' and next.state = 'R'"""
    assert in_perfetto(device, recording, query)[0][0] == pytest.approx(waiter["sleeping"], rel=0.01)


@pytest.mark.parametrize("engine", ["perf", "perfetto", "lttng"])
def test_system_counts_the_reads(device, engine):
    recording, report = find_planted(device, "system", engine)
    reads = by_name(report["system_calls"])["read"]
    query = f"""select count(*) from slice s join thread_track t on track_id = t.id join thread using (utid)
        where s.name in ('read', 'sys_read') and tid = {reads["pid"]}"""
    # Perfetto has one track for the thread, also from when it was the recorder's shell.
    calls = device.report(recording, "--all")["system_calls"]
    under_any_name = sum(call["count"] for call in calls if (call["name"], call["pid"]) == ("read", reads["pid"]))
    assert in_perfetto(device, recording, query)[0][0] == pytest.approx(under_any_name, abs=1)


@pytest.mark.parametrize("unwind", ["fp", "dwarf"])
def test_blocked_finds_the_mutex_and_its_holder(device, unwind):
    find_planted(device, "blocked", "perf", "--unwind", unwind, *LARGE_BUFFER)


@pytest.mark.parametrize("engine", ["perf", "perfetto", "lttng"])
def test_a_timer_that_interrupts_a_busy_thread_is_the_waker(device, engine):
    # One for each CPU, or the timer would interrupt an idle one.
    script = "wl cpu 1000000 >/dev/null & first=$!; wl cpu 1000000 >/dev/null & wl lock; kill $first $!"
    waits = device.report(record(device, "sched", engine, "--", "sh", "-c", script), "--view", "blocked")["waits"]
    of_sleeper = [wait for wait in waits if wait["thread"]["name"] == "wl" and wait["total"] > 0.5e9]
    assert [(wait["woken_by"], wait["count"] >= 20) for wait in of_sleeper] == [("interrupt", True)]


@pytest.mark.parametrize(
    ("recipe", "engine", "options"),
    [("sched", "perfetto", []), ("funcgraph", "ftrace", ["--filter", "hrtimer_nanosleep"])],
    ids=["perfetto", "ftrace"],
)
def test_the_other_engines_keep_markers_too(device, recipe, engine, options):
    recording = record(device, recipe, engine, *options, "--", "controller", "preempt", "35")
    assert by_name(device.report(recording, "--view", "spans")["span_times"])["cycle"]["count"] == 35


def test_a_process_that_sleeps_throughout(device):
    pid = device.guest.run("sleep 1000 >/dev/null 2>&1 & echo $!; sleep 2").strip()
    result = oetrace("report", record(device, "blocked", "perf", "-p", pid, "-d", "0.5"))
    assert re.match(rf"sleep \({pid}\) waits .*for clock_nanosleep, and did not run at all", result.stdout)
    assert re.search(rf"Asleep throughout\n.*\n +{pid} +sleep +sleeping .* clock_nanosleep\n", result.stdout)


@pytest.mark.parametrize("engine", ["ftrace", "perfetto"])
def test_funcgraph_counts_the_reads(device, engine):
    find_planted(device, "funcgraph", engine)


def test_funcgraph_to_a_depth_in_a_running_process(device):
    pid = device.guest.run("wl sys 1000000000 >/dev/null 2>&1 & echo $!").strip()
    recording = record(device, "funcgraph", "ftrace", "--root", READ, "--depth=2", "--buffer=1", "-p", pid, "-d", "3")
    device.guest.run(f"kill {pid}")
    report = device.report(recording)
    assert {thread["tid"] for thread in report["threads"]} == {int(pid)}
    assert max(len(stack["frames"]) for stack in report["stacks"]) == 2
    assert "events once its buffer was full" in " ".join(report["warnings"])


def test_funcgraph_follows_each_thread_of_a_running_process(device):
    pid = device.guest.run("""
        python3 -c "import os, threading; zero = os.open('/dev/zero', 0)
threading.Thread(target=lambda: all(iter(lambda: os.read(zero, 1), b''))).start()" >/dev/null 2>&1 &
        until [ "$(ls /proc/$!/task | wc -l)" = 2 ]; do sleep 1; done; echo $!
    """)
    recording = record(
        device, "funcgraph", "ftrace", "--filter", "read_zero", "--buffer=1", "-p", pid.strip(), "-d", "0.5"
    )
    device.guest.run(f"kill {pid}")
    (thread,) = device.report(recording)["threads"]
    assert thread["tid"] > int(pid)


@pytest.mark.parametrize("engine", ["heaptrack", "lttng"])
def test_heap_finds_the_peak_and_the_leak(device, engine):
    # The workload finds its plugin through its own run path, which a wrapped dlopen would lose.
    _, report = find_planted(device, "heap", engine)
    assert (len(report["heaps"][0]["peak"][0]["frames"]) > 1) == (engine == "heaptrack")


@pytest.fixture(scope="module")
def heap_programs(device):
    """The directory in the guest that has them."""
    needs(device, "heap", "lttng")
    machine, folder = device.machine, device.folder / "heaps"
    debian.unpack(
        debian.Archive(machine.suite, machine.name).download(["dash", "libtcmalloc-minimal4t64"]),
        device.folder / "debs",
    )
    libraries = device.folder / "debs/usr/lib" / machine.triplet
    device.guest.put(libraries, f"/usr/lib/{machine.triplet}")
    folder.mkdir()
    shutil.copy(device.folder / "debs/usr/bin/dash", folder)
    tcmalloc = ["-Wl,--no-as-needed,--allow-shlib-undefined", libraries / "libtcmalloc_minimal.so.4"]
    for compiler, source, flags in [("gcc", "spoold.c", []), ("g++", "camera.cpp", []), ("g++", "cache.cpp", tcmalloc)]:
        path = DATA / "symbols" / source
        run(f"{machine.triplet}-{compiler}", "-g", "-O1", path, *flags, "-o", folder / path.stem)
    return device.install(folder)


def heap_of(device, *arguments, **options):
    """Its facts, its report, and what the recorder said."""
    path = device.new_path()
    said = oetrace("record", "heap", *device.guest.record_options, "-o", path, *arguments, **options).stderr
    return json.loads(zipfile.ZipFile(path).read("recording.json")), device.report(path), said


def test_a_default_heap_has_every_aligned_call_without_a_return_probe(device, heap_programs):
    facts, found, said = heap_of(device, "--", f"{heap_programs}/camera")
    assert "heaptrack does not see the calls of memalign and pvalloc in camera, so perf takes its place" in said
    mib = {"table": 1, "line": 2, "tile": 4, "list": 8, "page": 16, "frame": 32, "scratch": 64}
    kept = {"keep_name": 1000, **{f"keep_{what}": size << 20 for what, size in mib.items()}}
    assert leaks_in(found["heaps"], "keep_") == kept
    assert (caveats(found), [probe for probe in facts["probes"] if probe["has_return"]]) == ([], [])


def test_lttng_says_which_aligned_calls_it_misses(device, heap_programs):
    _, found, _ = heap_of(device, "--engine", "lttng", "--", f"{heap_programs}/camera")
    calls = "aligned_alloc and valloc and pvalloc and aligned new"
    assert found["answer"][0].startswith(f"lttng does not see the calls of {calls} in camera")
    assert leaks_in(found["heaps"], "keep_").keys() == {"keep_name", "keep_table", "keep_list", "keep_frame"}


def test_probes_follow_an_allocators_operator_new_that_throws(device, heap_programs):
    facts, found, _ = heap_of(device, "--engine", "perf", "--", f"{heap_programs}/cache", "throw")
    assert (facts["exit_status"], caveats(found)) == (0, [])
    assert leaks_in(found["heaps"], "cache_", "scratch", "copy_", "overreach") == {"cache_entry": 10_000_000}


@pytest.mark.parametrize("options", [[], ["--engine", "lttng"]], ids=["default", "lttng"])
def test_a_forked_child_has_a_heap_of_its_own(device, heap_programs, options):
    _, found, _ = heap_of(device, *options, "--", f"{heap_programs}/spoold")
    leaks = [leaks_in([heap], "queue_", "read_") for heap in found["heaps"]]
    assert (leaks, caveats(found)) == ([{"queue_job": 10_000_000}, {"read_settings": 3000}], [])


def test_a_daemon_is_told_of_and_the_shell_that_starts_it_is_left_out(device, heap_programs):
    # A shell starts the command where cores are enabled. Unlike the static BusyBox, dash has the C library's malloc.
    with_cores = patched(in_scripts("core_limit=$(", "ulimit -c unlimited; core_limit=$("))
    device.guest.run(f"ln -sf {heap_programs}/dash /usr/bin/sh")
    try:
        facts, found, said = heap_of(device, "--", f"{heap_programs}/spoold", "daemon", program=with_cores)
    finally:
        device.guest.run("ln -sf busybox /usr/bin/sh")
    assert all("a daemon: start it yourself, and record it with -p" in text for text in (said, found["answer"][0]))
    heaps = [heap for heap in found["heaps"] if heap["thread"]["pid"] == facts["command_pid"]]
    assert [(heap["thread"]["process"], heap["allocated_bytes"]) for heap in heaps] == [("spoold", 3000)]


@pytest.mark.parametrize(
    ("recipe", "engine"),
    [("cpu", "perf"), ("sched", "perf"), ("sched", "perfetto"), ("sched", "lttng"), ("funcgraph", "ftrace")],
)
def test_the_duration_starts_when_the_tracer_runs(device, recipe, engine):
    options = ["--filter", "vfs_open"] * (recipe == "funcgraph")
    ticking = "while :; do cat /proc/uptime; usleep 100000 || sleep 0.1; done >/tmp/ticks 2>/dev/null"
    with stand_in(device, "perf", '[ "$2" != -o ] || sleep 5'):
        record(device, recipe, engine, *options, "-d", "4", "--", "sh", "-c", ticking)
    ticks = [float(line.split()[0]) for line in device.guest.run("cat /tmp/ticks; rm /tmp/ticks").splitlines()]
    assert ticks[-1] - ticks[0] > 2


def test_without_perf_the_next_engine_records_for_as_long_as_was_asked(device):
    device.guest.run("mv /usr/bin/perf /usr/bin/hidden")
    try:
        report = device.report(device.record("-d", "1", recipe="sched"))
    finally:
        device.guest.run("mv /usr/bin/hidden /usr/bin/perf")
    assert (report["view"], report["endings"][0]["ended_by"]) == ("sched", "duration")


def test_lttngs_trace_is_in_the_recording_as_it_wrote_it(device, tmp_path):
    recipe = "sched" if device.name == YOCTO else "heap"
    zipfile.ZipFile(record(device, recipe, "lttng", "--", "wl", "cpu", "1")).extractall(tmp_path)
    events = subprocess.run(["babeltrace2", tmp_path / "ctf"], capture_output=True, text=True, check=True).stdout
    assert ("sched_switch" if recipe == "sched" else "lttng_ust_statedump:build_id") in events


def test_the_whole_system_with_no_option_but_a_duration(device):
    device.guest.run("oetrace record system -d 1 -o /tmp/foo")
    text = oetrace("report", device.guest.get("/tmp/foo", device.new_path())).stdout
    assert all(f"\n{title}\n" in text for title in ("CPUs", "Processes", "Threads", "System calls", "Interrupts"))


def test_an_empty_recording_is_an_error_with_its_cause(device):
    def failure(*arguments, status=1):
        output = device.new_path()
        errors = oetrace("record", *device.guest.record_options, "-o", output, *arguments, status=status).stderr
        assert not output.exists()
        return errors.splitlines()[-1]

    assert "no function 'absent'" in failure("funcgraph", "--root", "absent", "-d", "1")
    assert "no function 'absent'" in failure("funcgraph", "--engine", "perfetto", "--root", "absent", "-d", "1")
    assert "none of those functions was called" in failure("funcgraph", "--filter", "read_zero", "--", "true")
    if device.name == DEBIAN:
        assert "linked statically" in failure("heap", "--", "/usr/bin/busybox", status=2)
    assert device.leftovers() == []


def test_doctor(device, tmp_path):
    verdicts = oetrace("doctor", *device.guest.record_options).stdout
    ready = {tuple(line.split()[1:3]) for line in verdicts.splitlines() if line.startswith("ok")}
    assert {("cpu", "perf"), ("system", "perf"), ("funcgraph", "ftrace"), ("heap", "heaptrack")} <= ready
    assert ("sched", "perfetto") in ready
    for pair in [("sched", "lttng"), ("cpu", "perfetto"), ("heap", "perfetto")]:
        assert (pair in ready) == (device.name == YOCTO)
    if device.name == DEBIAN:
        assert all(f'IMAGE_FEATURES:append = " tracing-{feature}"' in verdicts for feature in ("lttng", "perfetto"))
    assert device.guest.run("oetrace doctor heap").splitlines()[1].split() == ["ok", "heap", "heaptrack"]

    check = ["doctor", "heap", *device.guest.record_options, "--store"]
    other = shutil.copytree(device.store, tmp_path / "store", ignore=lambda *_: [".build-id"])
    assert "it has no symbols for " in oetrace(*check, other, status=1).stdout
    if device.name == YOCTO:
        assert "ok     store" in oetrace(*check, device.store).stdout


def test_doctor_gives_the_line_that_fixes_a_fault(device):
    device.guest.run("sysctl -w kernel.ftrace_enabled=0 kernel.kptr_restrict=2")
    verdicts = oetrace("doctor", "cpu", "funcgraph", *device.guest.record_options, status=1).stdout
    assert "partly cpu" in verdicts
    device.guest.run("\n".join(line[line.index("sysctl -w") :] for line in verdicts.splitlines() if "sysctl" in line))
    assert "partly" not in oetrace("doctor", "cpu", "funcgraph", *device.guest.record_options).stdout


class TestPerfettoWithoutProfilers:
    @pytest.fixture(autouse=True)
    def _only_with_perfetto(self, device):
        if device.name != DEBIAN:
            pytest.skip("the image has the profilers")

    @pytest.mark.parametrize("recipe", ["cpu", "blocked"])
    def test_stacks_need_traced_perf_but_the_config_parses(self, device, tmp_path, recipe):
        command = ["record", recipe, "--engine", "perfetto", "-d", "0.2", *device.guest.record_options]
        assert "has no traced_perf, so it cannot take call stacks" in refusal(*command, "-o", device.new_path())
        config = oetrace(*command, "--print-config", "-p", "1").stdout
        (tmp_path / "config").write_text(config)
        report = device.report(device.record("--config", tmp_path / "config", recipe=recipe))
        assert "the data source linux.perf wrote nothing" in " ".join(report["warnings"])

    def test_a_program_that_writes_markers_is_not_another_tracer(self, device):
        writer = "while :; do echo 'B|1|frame' >/sys/kernel/tracing/trace_marker; usleep 50000; done"
        pid = device.guest.run(f"({writer}) >/dev/null 2>&1 & echo $!; sleep 1")
        try:
            assert "tracing_mark_write" in device.guest.run("cat /sys/kernel/tracing/trace")
            device.find_planted("sched", "--engine", "perfetto")
        finally:
            device.guest.run(f"kill {pid}\nsleep 1; echo >/sys/kernel/tracing/trace")

    @pytest.mark.parametrize("is_own_config", [False, True])
    def test_the_refusals_of_version_31(self, device, tmp_path, is_own_config):
        """Debian's newer Perfetto does the recording, behind a script that refuses what version 31 does."""
        refusing = """case $1 in
            --version) echo "Perfetto v31.0"; exit ;;
            --background-wait) ! grep max_depth "$4" && grep 0 /sys/kernel/tracing/tracing_on >&2 || exit ;;
        esac"""
        options = ["--engine", "perfetto", "--root", READ, "--depth", "2"]
        if is_own_config:
            (tmp_path / "config").write_text(oetrace("record", "funcgraph", "--print-config", *options).stdout)
            options = ["--config", tmp_path / "config"]
        with stand_in(device, "perfetto", refusing):
            report = device.report(device.record(*options, "--", "wl", "sys", "5", recipe="funcgraph"))
        assert max(len(stack["frames"]) for stack in report["stacks"]) == 2
        assert device.guest.run("cd /sys/kernel/tracing; cat tracing_on max_graph_depth").split() == ["1", "0"]

    def test_a_users_config(self, device, tmp_path):
        config = 'buffers { size_kb: 512 }\ndata_sources { config { name: "linux.ftrace" ftrace_config {\n%s } } }'
        (path := tmp_path / "config").write_text(config % 'enable_function_graph: true function_filters: "read_zero"')
        recording = device.record("--config", path, "--", "wl", "sys", "7", recipe="funcgraph")
        assert by_name(device.report(recording)["calls"])["read_zero"]["count"] == 7
        assert "symbolize_ksyms: true" in json.loads(zipfile.ZipFile(recording).read("recording.json"))["config"]

        command = ["record", *device.guest.record_options, "-o", device.new_path(), "-d", "0.5", "--config", path]
        path.write_text(config % "no_such_field: 1")
        assert 'No field named "no_such_field"' in oetrace(*command, status=1).stderr.splitlines()[-1]
        path.write_text(config % 'ftrace_events: "no/such_event"')
        assert "linux.ftrace wrote nothing" in oetrace(*command, status=1).stderr.splitlines()[-1]

    def test_the_cookbooks_configs(self, device):
        command = ["record", *device.guest.record_options, "-o", output := device.new_path(), "--config"]
        assert "no traced_perf" in refusal(*command, outside("perfetto-configs/blocked.cfg"))
        assert "linux.perf wrote nothing" in oetrace(*command, outside("perfetto-configs/cpu.cfg"), "-d", "1").stderr
        assert device.report(output)["view"] == "sched"
