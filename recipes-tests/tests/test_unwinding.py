"""Fresh DWARF recordings and cores from each architecture, unwound here."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from oetrace import api
from support import cores, dying
from support.commands import STACK_A, STACK_B, STACK_C, folded, functions, oetrace, refusal
from testbed import workload
from testbed.machines import ARMHF, KERNEL_ENTRIES
from testbed.workload import LARGE_BUFFER

pytestmark = [
    pytest.mark.shares_guests,
    pytest.mark.parametrize("device", ["arm64", "armhf", "amd64", "riscv64"], indirect=True),
]
SOURCE = Path(__file__).with_name("awkward.c")
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
# At the default rate a slow guest drops stack dumps, and with them a whole short phase of awkward.c.
SLOWLY = ["--unwind", "dwarf", "-F", "299", *LARGE_BUFFER]
# The flags of each build, and the architectures that it is for.
BUILDS = {
    "default": ("-g -fomit-frame-pointer", None),
    "debug-frame-only": (f"-g -gz -fomit-frame-pointer {NO_TABLES}", None),
    "no-pie-with-frame-pointers": ("-g -no-pie -fno-omit-frame-pointer", None),
    "signed-return-addresses": ("-g -mbranch-protection=pac-ret+leaf+bti", ["arm64"]),
    "exidx-only-thumb": ("-g0 -mthumb -funwind-tables", ["armhf"]),
    "exidx-only-arm": ("-g0 -marm -funwind-tables -fno-omit-frame-pointer", ["armhf"]),
    "no-tables-thumb": (f"-g0 -mthumb {NO_TABLES}", ["armhf"]),
    "no-tables-arm": (f"-g0 -marm {NO_TABLES}", ["armhf"]),
}


def install_awkward(device, flags):
    folder = device.new_path("")
    folder.mkdir()
    command = [f"{device.machine.triplet}-gcc", "-O2", "-pthread", "-Wl,--build-id", *flags.split()]
    subprocess.run([*command, "-o", folder / "awkward", SOURCE], check=True)
    return device.install(folder) + "/awkward"


def matching(stacks, pattern):
    return sum(weight for stack, weight in stacks.items() if re.search(pattern, stack))


def assert_whole(stacks, part, whole):
    """Nearly all stacks that have the frames of one pattern have those of the other."""
    found = [f"{weight} {stack}" for stack, weight in stacks.most_common() if re.search(part, stack)]
    assert matching(stacks, whole) >= 0.95 * matching(stacks, part) > 0, "\n".join([*found[:5], stacks.messages])


def test_the_workload_reaches_main(device):
    flags = "-fomit-frame-pointer" + " -mthumb" * (device.machine.name == "armhf")
    program = device.install(workload.build(device.machine, device.new_path(""), flags)) + "/wl"
    stacks = device.folded(device.record("--unwind", "dwarf", *LARGE_BUFFER, "--", program, "cpu", "100"))
    print(f"{stacks.through('main')} of {stacks.total()} samples reach main")
    assert stacks.through("main") >= 0.95 * stacks.total()
    shares = [100 * stacks.through(stack) / stacks.through("app::run_cpu") for stack in (STACK_A, STACK_B, STACK_C)]
    assert shares == pytest.approx([60, 30, 10], abs=5)


def test_record_chooses_the_unwinding_that_works(device):
    stacks = device.folded(device.record(*LARGE_BUFFER, "--", "wl", "cpu", "10"))
    assert_whole(stacks, ";mix_inner", re.escape(STACK_A))


def test_a_system_call_is_entered_from_where_it_really_is(device):
    """32-bit ARM sets the return address by hand, to the start of a function."""
    stacks = device.folded(device.record("--unwind", "fp", "--", "wl", "sys", "100000"))
    assert_whole(stacks, ";ksys_read", f";{KERNEL_ENTRIES[device.machine.name]};(.*;)?ksys_read")


def test_awkward_frames(device):
    for name, (flags, machines) in BUILDS.items():
        if machines is None or device.machine.name in machines:
            print(name)
            modes = ["signal", "frames", "thread", "clock"]
            stacks = device.folded(device.record(*SLOWLY, "--", install_awkward(device, flags), *modes))
            assert_whole(stacks, ";on_signal;spin", ";main;run_signal;interrupted;[^;]+;on_signal;spin")
            assert_whole(stacks, ";realigned;spin", ";main;run_frames;realigned;spin")
            assert_whole(stacks, ";in_thread;spin", '^worker: "one";.*start_thread;in_thread;spin')
            assert_whole(stacks, ";spin", ";(on_signal|realigned|in_thread);spin")
            # Debian's vDSO is in no store. Only on aarch64 can it be left without its tables.
            if device.machine.name == "arm64":
                assert_whole(stacks, r"clock_gettime;\[vdso\]", r";main;run_clock;clock_gettime;\[vdso\]")


def test_a_32_bit_program_under_a_64_bit_kernel(device):
    if device.machine.name != "arm64":
        pytest.skip("only arm64 runs another architecture's programs here")
    program = install_awkward(device._replace(machine=ARMHF), "-g -static -funwind-tables")
    stacks = device.folded(device.record(*SLOWLY, "--", program, "signal", "frames"))
    assert_whole(stacks, ";on_signal;spin", ";main;run_signal;interrupted;[^;]+;on_signal;spin")
    assert_whole(stacks, ";realigned;spin", ";main;run_frames;realigned;spin")


def test_a_stack_deeper_than_the_dump_is_reported_with_the_fix(device):
    program = install_awkward(device, "-g")
    cut = device.folded(device.record(*SLOWLY, "--", program, "deep"))
    # A sample that is taken on the way down fits into the dump, and rightly reaches main.
    assert matching(cut, ";main;.*;spin") == 0 < cut.through("deep;spin")
    assert re.search("deeper than the 8192 bytes.*--stack-size", cut.messages)
    whole = device.folded(device.record(*SLOWLY, "--stack-size", "32768", "--", program, "deep"))
    assert_whole(whole, ";spin", ";main" + ";deep" * 21 + ";spin")
    assert "--stack-size" not in whole.messages


def test_code_without_any_table_is_reported_with_the_fix(device):
    if device.machine.name == "armhf":
        pytest.skip("32-bit ARM is unwound without tables, as test_awkward_frames shows")
    program = install_awkward(device, f"-g0 {NO_TABLES}")
    stacks = device.folded(device.record(*SLOWLY, "--", program, "frames"))
    assert stacks.through("awkward;spin") == stacks.through("spin") > 0
    assert re.search('in awkward.*TRACING_UNWIND = "unwind-tables"', stacks.messages)


def test_a_walk_without_frame_pointers_is_reported_with_the_fix(device):
    program = device.install(workload.build(device.machine, device.new_path(""), "-fomit-frame-pointer")) + "/wl"
    stacks = device.folded(device.record("--unwind", "fp", "--", program, "cpu", "10"))
    assert stacks.through(STACK_A) == 0
    assert re.search("lack callers.*--unwind dwarf", stacks.messages)


def test_a_walk_with_frame_pointers_is_whole(device):
    if device.machine.name not in ("arm64", "amd64"):
        pytest.skip("a walk along frame pointers is whole only on aarch64 and x86-64")
    # Even so GCC gives a leaf without a stack frame no record on x86-64, unless it does not optimize.
    flags = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer" + " -O0" * (device.machine.name == "amd64")
    program = device.install(workload.build(device.machine, device.new_path(""), flags)) + "/wl"
    stacks = device.folded(device.record("--unwind", "fp", "--", program, "cpu", "10"))
    assert_whole(stacks, "crc_leaf", re.escape(STACK_B))
    assert not re.search("lack callers.*(plugin|libwork)", stacks.messages)


def test_plain_perf_with_fork_exec_and_several_events(device):
    program = install_awkward(device, "-g")
    events = "-e cpu-clock/freq=299/ -e sched:sched_process_fork -e sched:sched_process_exec"
    record = f"perf record -q {events} --call-graph dwarf -m 32M --buildid-mmap"
    command = f"{program} fork /usr/bin/wl cpu 10 >&2"
    # In pipe mode, the command's output would land among perf's.
    for script in (f"{record} -z -o /tmp/p.data -- {command}", f"{record} -o - -- sh -c '{command}' > /tmp/p.data"):
        device.guest.run(script)
        recording = device.guest.get("/tmp/p.data", device.new_path(".data"))
        stacks = device.folded(recording)
        assert_whole(stacks, "^awkward;.*spin", "^awkward;.*main;in_child;spin")
        assert_whole(stacks, ";mix_inner", "^wl;.*" + re.escape(STACK_A))
        assert "sched:sched_process_fork" in stacks.messages
        assert device.folded(recording, "--event", "sched:sched_process_exec").total() >= 2


def test_a_store_with_only_the_debug_halves(device):
    """No store here has the code, so only .debug_frame can unwind, and offsets are placed without program headers."""
    folder = workload.build(device.machine, device.new_path(""), f"{NO_TABLES} -fno-exceptions")
    recording = device.record("--unwind", "dwarf", *LARGE_BUFFER, "--", device.install(folder) + "/wl", "cpu", "10")
    for path in folder.iterdir():
        subprocess.run([f"{device.machine.triplet}-objcopy", "--only-keep-debug", path], check=True)
    oetrace("store", "add", store := device.new_path(".store"), folder)
    assert_whole(folded(recording, "--store", store), ";mix_inner", re.escape(STACK_A))


def test_a_probed_call_has_its_arguments_and_callers(device):
    if device.machine.name == "arm64":
        pytest.skip("test_questions.py has this for arm64")
    options = ["--store", device.store, "--function", "handle_request", "--args", "id,len,kind,offset"]
    found = device.report(device.record(*options, *LARGE_BUFFER, "--", "controller", "serve", recipe="calls"))
    slowest = found["slowest_calls"][0]
    assert slowest["arguments"] == {"id": 137, "len": 4096, "kind": '"retry"', "offset": -5000000000}
    assert functions(slowest["frames"]).endswith("main;serve;retry_request;handle_request")
    assert found["call_spreads"][0]["instances"] == 200


def test_thumb_code_is_refused_for_probes(device):
    if device.machine.name != "armhf":
        pytest.skip("only 32-bit ARM has Thumb code")
    program = install_awkward(device, "-g -mthumb")
    record = ["record", "calls", *device.guest.record_options, "-o", device.new_path(), "--store", device.store]
    assert "Thumb" in refusal(*record, "--function", "main", "--", program)


def test_cores_have_the_frames_that_gdb_finds(device):
    program = device.install(workload.build_crasher(device.machine.triplet, device.new_path(""))) + "/crasher"
    for how, core in [(how, cores.fetch(device, program, how)) for how in cores.PLANTED]:
        cores.check(how, core, device.store)


@pytest.mark.parametrize("source", [dying.C, dying.CPP], ids=lambda source: source.name)
def test_cores_say_why_a_program_died(device, source):
    if device.machine.name == "amd64":
        pytest.skip("tools/tests/postmortem has more of x86-64")
    (folder := device.new_path("")).mkdir()
    dying.compile_to(folder / "dying", source, triplet=device.machine.triplet)
    ways = list(dying.ON_EVERY_ARCHITECTURE[source])
    paths = workload.cores_of(device.guest, device.install(folder) + "/dying", ways, device.new_path(""))
    dying.check_on_a_device(source, paths, api.open_store(device.store))


def test_a_core_of_gos_is_followed_through_its_signal_handler(device):
    if device.machine.name != "arm64":
        pytest.skip("only aarch64 needs more for that than x86-64")
    (folder := device.new_path("")).mkdir()
    environment = {**os.environ, "GOARCH": "arm64", "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", folder / "panicking", dying.GO], env=environment, check=True)
    command = f"env GOTRACEBACK=crash {device.install(folder)}/panicking nil 2>/dev/null"
    core = workload.core_of(device.guest, command, device.new_path(".core.gz"))
    crash = dying.crash_in(core, api.open_store(device.store))
    dying.check(crash, dying.GO, "nil")
    assert ";main.main;main.poll;main.readLevel;" in ";".join(frame.label for frame in crash.stacks[0].frames)
