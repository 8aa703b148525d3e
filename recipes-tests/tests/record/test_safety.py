"""However a recording ends, the device is as it was, and what was recorded is kept."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

from support.commands import kernel_before, oetrace, patched, refusal, wait_until

DEBIAN, YOCTO = "arm64-recorders", "tracing-test-image"
pytestmark = pytest.mark.parametrize("device", [DEBIAN, YOCTO], indirect=True)
GRAPH = ["funcgraph", "--filter", "read_zero"]
TRIGGERS = ["--stop-on-marker", "never", "--stop-on-delay", "100s"]
# Never ends, and leaves a child of its own.
BUSY = ["--", "sh", "-c", "sleep 99999 & while :; do wl sys 5; : >/tmp/busy; sleep 1; done"]
OLD_KERNEL = kernel_before("6 11")
IMPATIENT = "from oetrace.record import supervisor as s; s._SECONDS_BETWEEN_CALLS, s._PATIENCE_SECONDS = 0.5, 6"
SETTINGS = """
    cd /sys/kernel/tracing && {
        grep '' current_tracer tracing_on buffer_size_kb buffer_percent trace_clock set_* max_graph_depth \
            events/enable options/* dynamic_events events/ftrace/print/trigger \
            /proc/sys/kernel/kptr_restrict /proc/sys/kernel/perf_event_*id
        ls instances; cut -d ' ' -f 1 /proc/modules /proc/mounts
    }
"""


@pytest.fixture
def before(device):
    """Settings that are not the defaults, so that resetting them would show."""
    device.guest.run("""
        rm -f /tmp/busy; cd /sys/kernel/tracing
        echo 200 >buffer_size_kb; echo 7 >max_graph_depth; echo vfs_write >set_graph_function
        echo 'vfs_w*' >set_ftrace_filter; echo global >trace_clock; echo 0 >options/overwrite
    """)
    return device.guest.run(SETTINGS)


@contextmanager
def recording(device, output, arguments, patch=""):
    command = [*patched(patch), "record", *device.guest.record_options, "-o", output, *arguments, *BUSY]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            wait_until(lambda: recorder.poll() is not None or device.guest.run("ls /tmp/busy 2>/dev/null; :"))
            assert recorder.poll() is None, recorder.stderr.read()
            yield recorder
        finally:
            recorder.kill()


def supervisors(device):
    """The PIDs of the supervisor and of its guard."""
    return device.guest.run("cat /tmp/oetrace-*/pids").split()[:2]


def recovered(device, before):
    wait_until(lambda: device.guest.run("ls /tmp/oetrace-*/finished 2>/dev/null; :"))
    assert device.guest.run(SETTINGS) == before
    oetrace("record", "--recover", *device.guest.record_options, "-o", output := device.new_path())
    return output


def assert_kept_and_tidy(device, output, before):
    report = device.report(output)
    if report["view"] == "delays":  # It has only the threads that had to wait, and wl may not have.
        report = device.report(output, "--view", "sched")
    assert "wl" in {thread["name"] for thread in report["threads"]}
    assert report["total"] > 0
    wait_until(lambda: device.leftovers() == [], 20)
    assert device.guest.run(SETTINGS) == before


def engines_with_settings(device):
    return ["sched", "--engine", "perfetto" if device.name == DEBIAN else "lttng"]


def test_ctrl_c_and_sigterm(device, before):
    for number, arguments, patch in [
        (signal.SIGINT, GRAPH, OLD_KERNEL),
        (signal.SIGTERM, engines_with_settings(device), ""),
    ]:
        device.guest.run("rm -f /tmp/busy")
        with recording(device, output := device.new_path(), arguments, patch) as recorder:
            assert device.guest.run(SETTINGS) != before
            recorder.send_signal(number)
            assert recorder.wait() == 0, recorder.stderr.read()
        assert_kept_and_tidy(device, output, before)


@pytest.mark.parametrize("kind", ["ftrace", "perf", "daemons", "probes"])
def test_the_link_is_cut_and_the_recorder_killed(device, before, kind):
    arguments = {
        "ftrace": GRAPH,
        "perf": ["sched"],
        "daemons": engines_with_settings(device),
        "probes": ["calls", "--store", device.store, "--function", "main", "--in", "/usr/bin/wl", *TRIGGERS],
    }[kind]
    with recording(device, device.new_path(), arguments, OLD_KERNEL) as recorder:
        # The supervisor's parent is the ssh server's end of this one link.
        device.guest.run(f"kill -KILL $(cut -d ' ' -f 4 /proc/{supervisors(device)[0]}/stat)")
        recorder.kill()
    assert_kept_and_tidy(device, recovered(device, before), before)


def test_a_link_that_falls_silent(device, before):
    with recording(device, device.new_path(), GRAPH, IMPATIENT) as recorder:
        assert "is still going on" in oetrace("record", "--recover", *device.guest.record_options, status=1).stderr
        recorder.send_signal(signal.SIGSTOP)
        output = recovered(device, before)
    assert_kept_and_tidy(device, output, before)


@pytest.mark.parametrize("victims", [1, 2], ids=["the supervisor", "its guard too"])
def test_a_kill_on_the_device(device, before, victims):
    with recording(device, output := device.new_path(), GRAPH, OLD_KERNEL) as recorder:
        device.guest.run(f"kill -KILL {' '.join(reversed(supervisors(device)[:victims]))}")
        assert recorder.wait() == 0, recorder.stderr.read()
    assert_kept_and_tidy(device, output, before)


def test_a_kill_of_both_while_there_are_probes_and_triggers(device, before):
    with recording(device, output := device.new_path(), ["io", *TRIGGERS]) as recorder:
        assert device.guest.run(SETTINGS) != before
        device.guest.run(f"kill -KILL {' '.join(reversed(supervisors(device)))}")
        assert recorder.wait() == 0, recorder.stderr.read()
    assert_kept_and_tidy(device, output, before)


def test_the_recorder_on_the_device_is_killed(device, before):
    pid = device.guest.run(
        f"oetrace record {' '.join(GRAPH)} -o /tmp/lost -- sh -c '{BUSY[-1]}' >/dev/null 2>&1 & echo $!"
    )
    wait_until(lambda: device.guest.run("ls /tmp/busy 2>/dev/null; :"))
    device.guest.run(f"kill -KILL {pid}")
    assert_kept_and_tidy(device, recovered(device, before), before)


def test_someone_elses_tracer_is_left_alone(device, before):
    device.guest.run("cd /sys/kernel/tracing; echo 1 >events/sched/sched_process_exec/enable; /bin/true")
    theirs, record = device.guest.run(SETTINGS), ["record", *device.guest.record_options, "-o", device.new_path()]
    assert "someone else is using" in refusal(*record, *GRAPH, "-d", "1", program=patched(OLD_KERNEL))
    if device.name == DEBIAN:
        assert "someone else is using" in refusal(*record, "sched", "--engine", "perfetto", "-d", "1")
    oetrace(*record, *GRAPH, "--", "wl", "sys", "1")  # In a buffer of its own.
    assert device.guest.run(SETTINGS) == theirs
    assert "filename=/bin/true" in device.guest.run(
        "cd /sys/kernel/tracing; echo 0 >events/enable; cat trace; echo >trace"
    )


def test_a_small_tmp_and_a_read_only_root_without_tracefs(device):
    # The Debian guest's root is an initramfs, which cannot be made read-only.
    remount = "mount -o remount,%s /" if device.name == YOCTO else ": %s"
    device.guest.run(f"mount -t tmpfs -o size=4m tmpfs /tmp && umount /sys/kernel/tracing && {remount % 'ro'}")
    try:
        report = device.report(device.record("--", "wl", "sys", "1000000000", recipe="system"))
        assert "was stopped at its limit of 2 MiB" in " ".join(report["warnings"])
        assert report["system_calls"][0]["count"] > 1000
        assert (
            device.report(device.record(*GRAPH[1:], "--", "wl", "sys", "3", recipe="funcgraph"))["calls"][0]["count"]
            == 3
        )
        assert "tracefs" not in device.guest.run("cat /proc/mounts")
        assert device.leftovers() == []
    finally:
        device.guest.run(f"umount -l /tmp; mount -t tracefs tracefs /sys/kernel/tracing; {remount % 'rw'}")


@pytest.mark.parametrize("engine", ["perf", "ftrace", "daemons"])
def test_a_ring_keeps_the_end(device, engine):
    arguments = {"perf": ["system"], "ftrace": [*GRAPH, "--filter", "write_null"]}.get(engine)
    recipe, *options = arguments or ["system", *engines_with_settings(device)[1:]]
    script = "wl sys 60000; echo last words >/dev/null"
    recording = device.record(*options, "--ring", "--buffer", "1", "--", "sh", "-c", script, recipe=recipe)
    report = device.report(recording, "--all")
    counts = {}
    for call in report.get("calls") or report["system_calls"]:
        counts[call["name"]] = counts.get(call["name"], 0) + call["count"]
    first, last = ("read_zero", "write_null") if engine == "ftrace" else ("read", "exit_group")
    assert 1000 < counts[first] < 60000, counts
    assert last in counts, counts
