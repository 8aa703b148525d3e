"""`oetrace record cpu` on real kernels: on Debian's always, and on the Yocto images with --kas."""

import json
import signal
import subprocess
import zipfile

import pytest

from support.commands import OETRACE, STACK_A, STACK_B, STACK_C, kernel_before, oetrace, patched, refusal, wait_until
from testbed.machines import KERNEL_ENTRIES
from testbed.workload import LARGE_BUFFER

pytestmark = [
    pytest.mark.shares_guests,
    pytest.mark.parametrize("device", ["arm64", "tracing-test-image", "tracing-test-image-minimal"], indirect=True),
]
ROUNDS = "50"


def assert_workload_is_named(device, recording):
    stacks = device.folded(recording)
    shares = [100 * stacks.through(stack) / stacks.through("app::run_cpu") for stack in (STACK_A, STACK_B, STACK_C)]
    assert shares == pytest.approx([60, 30, 10], abs=5)

    report = device.report(recording)
    coverage = report["coverage"]
    print(f"shares {shares}, {coverage['named']} of {coverage['frames']} frames named")
    assert coverage["named"] >= 0.99 * coverage["frames"], coverage
    frames = [frame for stack in report["stacks"] for frame in stack["frames"]]
    named = {(frame["module"], frame["function"]) for frame in frames}
    start = ("libc.so", "libc_start_main_stage2") if device.has_musl() else ("libc.so.6", "__libc_start_call_main")
    assert {start, ("[kernel]", KERNEL_ENTRIES[device.machine.name])} <= named
    inlined = {(f["function"], f["file"].rpartition("/")[2], f["line"]) for f in frames if f["is_inlined"]}
    assert {("mix_inner", "plugin.cpp", 4), ("mix_outer", "plugin.cpp", 8), ("dispatch", "main.cpp", 18)} <= inlined


@pytest.fixture
def busy(device):
    """The PID of a workload that does not end."""
    pid = device.guest.run("wl cpu 1000000 >/dev/null 2>&1 & echo $!").strip()
    yield pid
    device.guest.run(f"kill {pid}")


def test_the_kernel_has_the_function_graph_tracer(device):
    assert "function_graph" in device.guest.run("cat /sys/kernel/tracing/available_tracers").split()


def test_system_calls_have_the_kernels_entry_as_their_caller(device):
    stacks = device.folded(device.record("--unwind", "fp", "--", "wl", "sys", "100000"))
    reads = [stack.split(";") for stack in stacks if ";ksys_read" in stack]
    assert {KERNEL_ENTRIES[device.machine.name] in frames for frames in reads} == {True}, stacks


def test_over_ssh_against_dropbear(device):
    if device.guest.run("command -v sshd; :"):
        pytest.skip("this image has OpenSSH, which the other tests then go through")
    assert device.guest.run("pidof dropbear")
    assert_workload_is_named(device, device.record("--", "wl", "cpu", ROUNDS))
    assert device.leftovers() == []


def test_on_the_device(device):
    if not device.guest.run("command -v oetrace; :"):
        pytest.skip("tracing-minimal has no oetrace on the device")
    device.guest.run(f"oetrace record cpu -o /tmp/cpu.oetrace -- wl cpu {ROUNDS}")
    assert_workload_is_named(device, device.guest.get("/tmp/cpu.oetrace", device.new_path()))


def test_with_dwarf(device):
    assert_workload_is_named(device, device.record("--unwind", "dwarf", *LARGE_BUFFER, "--", "wl", "cpu", ROUNDS))


def test_a_ring_names_a_program_that_has_ended(device):
    # Stack dumps go round this buffer many times.
    report = device.report(device.record("--ring", "--buffer", "1", "--unwind", "dwarf", "--", "wl", "cpu", ROUNDS))
    assert 25 < report["total"] < 150  # Each CPU has half of it, and the program may have run on one alone.
    assert report["coverage"]["named"] >= 0.97 * report["coverage"]["frames"], report["coverage"]
    assert report["threads"][0]["name"] == "wl"


def test_a_running_process_by_name_and_the_whole_system(device, busy):
    for arguments in (["-p", "wl", "-p", busy], []):
        stacks = device.folded(device.record("-d", "1", *arguments))
        assert stacks.through(STACK_A) > 0.4 * stacks.through("wl")
        assert stacks.through("wl") > 0.3 * stacks.total()  # The other CPU is sampled too, also when it is idle.


def test_build_ids_are_read_on_the_device_where_the_kernel_records_none(device):
    record = ["record", "cpu", *device.guest.record_options, "-o", recording := device.new_path()]
    oetrace(*record, "--", "wl", "cpu", ROUNDS, program=patched(kernel_before("5 12")))
    facts = json.loads(zipfile.ZipFile(recording).read("recording.json"))
    assert "--buildid-mmap" not in facts["command"]
    assert_workload_is_named(device, recording)


def test_a_program_that_was_deleted_while_it_ran(device):
    pid = device.guest.run(
        "mkdir /tmp/old && cp $(dirname $(readlink -f /usr/bin/wl))/* /tmp/old\n"
        "/tmp/old/wl cpu 1000000 >/dev/null 2>&1 &\n"
        "until grep -q plugin.so /proc/$!/maps; do sleep 1; done; rm -r /tmp/old; echo $!"
    ).strip()
    stacks = device.folded(device.record("-d", "1", "-p", pid))
    device.guest.run(f"kill {pid}")
    assert stacks.through(STACK_A) > 0.4 * stacks.total()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_recording_and_keeps_it(device, busy, number):
    recording = device.new_path()
    with subprocess.Popen([*OETRACE, "record", "cpu", *device.guest.record_options, "-o", recording]) as recorder:
        wait_until(lambda: device.guest.run("find /tmp -name perf.data -size +100"))
        recorder.send_signal(number)
    assert recorder.returncode == 0
    assert device.folded(recording).through(STACK_A) > 0
    assert device.leftovers() == []


def test_arguments_reach_the_command_as_they_are(device):
    words = ["a b", "$(reboot)", "it's", '"; exit 3', "*", ""]
    script = 'printf "<%s>" "$@" > /tmp/words; wl cpu 2'
    device.record("--", "sh", "-c", script, "sh", *words)
    assert device.guest.run("cat /tmp/words") == "".join(f"<{word}>" for word in words)


def test_what_cannot_be_recorded_is_refused_with_its_cause(device):
    record = ["record", "cpu", *device.guest.record_options, "-o", device.new_path()]
    assert "no process 'absent'" in refusal(*record, "-p", "absent")
    assert "no command 'absent'" in refusal(*record, "--", "absent")
    assert "No such file" in refusal(*record, "-o", device.folder / "absent/x", "-d", "1")
    pid = device.guest.run("sleep 1000 >/dev/null 2>&1 & echo $!; sleep 1").strip()
    assert "used no CPU time" in oetrace(*record, "-d", "0.2", "-p", pid, status=1).stderr
    assert device.leftovers() == []
