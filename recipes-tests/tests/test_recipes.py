"""Each recipe finds the workload's planted answer, with each engine that a guest has."""

import json
import shutil
import subprocess
import zipfile

import pytest

from support.commands import oetrace, refusal
from support.perfetto_engine import Engine, download
from support.samples import outside
from testbed.workload import LARGE_BUFFER

DEBIAN, YOCTO = "arm64-recorders", "tracing-test-image"
pytestmark = pytest.mark.parametrize("device", [DEBIAN, YOCTO], indirect=True)
# Debian has no lttng-modules for its kernel; the offline build has no lttng-ust, and no Perfetto.
ONLY_ON = {("sched", "lttng"): YOCTO, ("system", "lttng"): YOCTO, ("heap", "lttng"): DEBIAN}
READ = "__arm64_sys_read"


def record(device, recipe, engine, *arguments):
    if (DEBIAN if engine == "perfetto" else ONLY_ON.get((recipe, engine), device.name)) != device.name:
        pytest.skip(f"{recipe} with {engine} runs on the other guest")
    return device.record("--engine", engine, *arguments, recipe=recipe)


def by_name(rows):
    return {row["name"]: row for row in rows}


def functions(frames):
    return ";".join(frame["function"] or "?" for frame in frames)


def in_perfetto(device, recording, query):
    oetrace("report", recording, "--store", device.store, "-o", bundle := device.new_path(".tar"))
    with Engine(download(), bundle) as engine:
        return engine.query(query)


@pytest.mark.parametrize("engine", ["perf", "perfetto", "lttng"])
def test_sched_finds_the_waiter_asleep_and_who_wakes_it(device, engine):
    recording = record(device, "sched", engine, "--", "wl", "lock")
    report = device.report(recording)
    threads = by_name(report["thread_times"])
    assert (report["view"], threads.keys()) == ("sched", {"wl", "wl-waiter"})
    waiter = threads["wl-waiter"]
    assert waiter["pid"] == threads["wl"]["pid"]
    assert waiter["sleeping"] > 0.9e9 > waiter["running"] > 0
    assert waiter["switches"] >= waiter["wakeups"] >= 20
    assert 0 < waiter["worst_latency"] <= waiter["latency"] <= waiter["runnable"]
    waits = device.report(recording, "--view", "blocked", "-p", "wl-waiter")["waits"]
    assert (waits[0]["waker"]["name"], waits[0]["count"] >= 20) == ("wl", True)
    assert len(device.report(recording, "--all")["process_times"]) > 1

    query = "select sum(dur) from thread_state join thread using (utid) where name = 'wl-waiter' and state = 'S'"
    assert in_perfetto(device, recording, query)[0][0] == pytest.approx(waiter["sleeping"], rel=0.01)


@pytest.mark.parametrize("engine", ["perf", "perfetto", "lttng"])
def test_system_counts_the_reads(device, engine):
    recording = record(device, "system", engine, "--", "wl", "sys", "500")
    report = device.report(recording)
    reads = by_name(report["system_calls"])["read"]
    # The loader reads the head of each library too.
    assert (500 <= reads["count"] <= 510, reads["failed"], reads["process"]) == (True, 0, "wl")
    assert by_name(report["process_times"])["wl"]["page_faults"] > 20
    assert any(name.startswith("arch_timer") for name in by_name(report["interrupts"]))
    query = f"""select count(*) from slice s join thread_track t on track_id = t.id join thread using (utid)
        where s.name in ('read', 'sys_read') and tid = {reads["pid"]}"""
    assert in_perfetto(device, recording, query)[0][0] == pytest.approx(reads["count"], abs=1)


@pytest.mark.parametrize("unwind", ["fp", "dwarf"])
def test_blocked_finds_the_mutex_and_its_holder(device, unwind):
    report = device.report(record(device, "blocked", "perf", "--unwind", unwind, *LARGE_BUFFER, "--", "wl", "lock"))
    wait = next(wait for wait in report["waits"] if wait["thread"]["name"] == "wl-waiter")
    assert "app::waiter_main;app::wait_for_db" in functions(wait["frames"])
    assert (report["view"], wait["count"], wait["total"] > 0.9e9, wait["waker"]["name"]) == ("blocked", 20, True, "wl")
    assert "app::run_lock;app::hold_db" in functions(wait["waker_frames"])
    assert "futex_wake" in functions(wait["waker_frames"])
    sleep = next(wait for wait in report["waits"] if "app::hold_db" in functions(wait["frames"]))
    assert sleep["woken_by"] == "interrupt"


@pytest.mark.parametrize("engine", ["ftrace", "perfetto"])
def test_funcgraph_counts_the_reads(device, engine):
    options = ["--root", READ, "--filter", "vfs_read", "--filter", "read_zer*"]
    report = device.report(record(device, "funcgraph", engine, *options, "--", "wl", "sys", "50"))
    calls = by_name(report["calls"])
    assert calls.keys() == {READ, "vfs_read", "read_zero"}
    assert (calls["read_zero"]["count"], 50 <= calls[READ]["count"] <= 60) == (50, True)
    assert (
        calls[READ]["total"] > calls["vfs_read"]["total"] > calls["read_zero"]["total"] >= calls["read_zero"]["worst"]
    )
    assert f"{READ};vfs_read;read_zero" in {functions(stack["frames"]) for stack in report["stacks"]}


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
    (heap,) = device.report(record(device, "heap", engine, "--", "wl", "heap"))["heaps"]
    callers = engine == "heaptrack"
    for measure, size, frames in [
        ("peak", 16777216, "app::heap_grow;" * callers + "dsp::alloc_frame"),
        ("leaks", 100000, "app::heap_leak;" * callers + "plugin_leak"),
        ("allocated", 32768000, "app::heap_churn"),
    ]:
        assert (heap[measure][0]["weight"], functions(heap[measure][0]["frames"]).endswith(frames)) == (size, True)


def test_lttngs_trace_is_in_the_recording_as_it_wrote_it(device, tmp_path):
    recipe = "sched" if device.name == YOCTO else "heap"
    zipfile.ZipFile(record(device, recipe, "lttng", "--", "wl", "cpu", "1")).extractall(tmp_path)
    events = subprocess.run(["babeltrace2", tmp_path / "ctf"], capture_output=True, text=True, check=True).stdout
    assert ("sched_switch" if recipe == "sched" else "lttng_ust_statedump:build_id") in events


def test_the_whole_system_with_no_option_but_a_duration(device):
    device.guest.run("oetrace record system -d 1 -o /tmp/foo")
    text = oetrace("report", device.guest.get("/tmp/foo", device.new_path())).stdout
    assert all(f"\n{title}\n" in text for title in ("Processors", "Processes", "Threads", "System calls", "Interrupts"))


def test_an_empty_recording_is_an_error_with_its_cause(device):
    def failure(*arguments, status=1):
        output = device.new_path()
        errors = oetrace("record", *device.guest.record_options, "-o", output, *arguments, status=status).stderr
        assert not output.exists()
        return errors.splitlines()[-1]

    assert "no function 'absent'" in failure("funcgraph", "--root", "absent", "-d", "1")
    assert "none of those functions was called" in failure("funcgraph", "--filter", "read_zero", "--", "true")
    if device.name == DEBIAN:
        assert "linked statically" in failure("heap", "--", "/usr/bin/busybox", status=2)
    assert device.leftovers() == []


def test_doctor(device, tmp_path):
    verdicts = oetrace("doctor", *device.guest.record_options).stdout
    ready = {tuple(line.split()[1:3]) for line in verdicts.splitlines() if line.startswith("ok")}
    assert {("cpu", "perf"), ("system", "perf"), ("funcgraph", "ftrace"), ("heap", "heaptrack")} <= ready
    assert (("sched", "lttng") in ready, ("sched", "perfetto") in ready) == (
        device.name == YOCTO,
        device.name == DEBIAN,
    )
    assert f'IMAGE_FEATURES:append = " tracing-{"lttng" if device.name == DEBIAN else "perfetto"}"' in verdicts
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


class TestPerfetto:
    @pytest.fixture(autouse=True)
    def _only_with_perfetto(self, device):
        if device.name != DEBIAN:
            pytest.skip("Perfetto runs on the other guest")

    @pytest.mark.parametrize("recipe", ["cpu", "blocked"])
    def test_stacks_need_traced_perf_but_the_config_parses(self, device, tmp_path, recipe):
        command = ["record", recipe, "--engine", "perfetto", "-d", "0.2", *device.guest.record_options]
        assert "has no traced_perf, so it cannot take call stacks" in refusal(*command, "-o", device.new_path())
        config = oetrace(*command, "--print-config", "-p", "1", "--", 'a "b"\\').stdout
        (tmp_path / "config").write_text(config)
        report = device.report(device.record("--config", tmp_path / "config", recipe=recipe))
        assert "the data source linux.perf wrote nothing" in " ".join(report["warnings"])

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
