"""Programs that a recorder could kill live on, and get their right answer: on each architecture, with two CPUs."""

import json
import re
import shutil
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.binaries import run
from support.commands import functions, oetrace, patched, refusal
from support.planted import past_huge_pages

PROGRAMS = Path(__file__).with_name("programs")
SECRET = "hunter2-of-the-environment"
MILLISECOND = 10**6


def build(machine, folder):
    """As ARM code on armhf, since Linux cannot probe Thumb code."""
    folder.mkdir()
    flags = ["-O2", "-g", *(["-marm"] if machine.name == "armhf" else [])]
    c, cxx = ([f"{machine.triplet}-{compiler}", *flags] for compiler in ("gcc", "g++"))
    for name in ("coro", "shapes", "leaker"):
        run(*c, "-pthread", PROGRAMS / f"{name}.c", "-o", folder / name)
    run(*c, "-shared", "-fPIC", "-funwind-tables", PROGRAMS / "cb.c", "-o", folder / "libcb.so")
    run(*cxx, PROGRAMS / "cbmain.cpp", f"-L{folder}", "-lcb", "-Wl,-rpath,$ORIGIN", "-o", folder / "cbmain")
    run(*cxx, PROGRAMS / "thrower.cpp", "-o", folder / "thrower")
    go = ["env", f"GOARCH={machine.name.removesuffix('hf')}", "CGO_ENABLED=0", f"GOCACHE={folder.parent / 'cache'}"]
    run(*go, shutil.which("go"), "build", "-o", folder / "gopher", PROGRAMS / "gopher.go")
    if machine.name == "arm64":
        signing = ["-march=armv8.3-a", "-mbranch-protection=standard"]
        run(*c, *signing, PROGRAMS / "shapes.c", "-o", folder / "signed-shapes")
        run("arm-linux-gnueabihf-gcc", "-O2", "-static", "-s", PROGRAMS / "shapes.c", "-o", folder.parent / "compat")
    return folder


@pytest.fixture(scope="module", params=["arm64", "armhf", "amd64", "riscv64"])
def device(request, boot):
    with boot(request.param) as device:
        device.guest.run(f"ln -s {device.install(build(device.machine, device.folder / 'programs'))}/* /usr/bin")
        yield device
        assert device.leftovers() == []


def only_on(device, *names):
    if device.name not in names:
        pytest.skip(f"runs on {' and '.join(names)}")


@contextmanager
def services(device, *commands):
    """Their PIDs. Each must still run afterwards, and have printed nothing."""
    starts = "".join(f"TOKEN={SECRET} {command} >>/tmp/said 2>&1 & echo $!\n" for command in commands)
    pids = device.guest.run(f"rm -f /tmp/said\n{starts}sleep 2").split()
    try:
        yield pids
        states = device.guest.run(
            f"sleep 1; cat /tmp/said; for p in {' '.join(pids)}; do grep State /proc/$p/status; done"
        )
        assert re.fullmatch(r"(State:\t[RS] .*\n)+", states), states
    finally:
        device.guest.run(f"kill -KILL {' '.join(pids)}; :")


def calls(device, names, *subject):
    options = [word for name in names for word in ("--function", name)]
    found = device.report(device.record("--store", device.store, *options, *subject, recipe="calls"))
    counts = {row["function"]: (row["calls"], row["unreturned"], row["tail_calls"]) for row in found["call_counts"]}
    return found, counts, {row["name"]: row for row in found["call_spreads"]}


def test_exceptions_longjmp_and_coroutines_in_running_services(device):
    with services(device, "thrower", "thrower 1000000 jump", "cbmain", "coro") as pids:
        subject = [word for pid in pids for word in ("-p", pid)]
        _, counts, spreads = calls(device, ["parse", "jumper", "for_each", "wait_io"], *subject, "-d", "4")
    for name, every in (("parse", 5), ("for_each", 5), ("jumper", 3)):
        called, unreturned, _ = counts[name]
        assert called > 15, counts
        assert unreturned == pytest.approx(called / every, abs=2), counts
    # Each of the two coroutines waits through two turns of 20 ms, and is in a call when the recording ends.
    assert counts["wait_io"][0] > 15, counts
    assert 1 <= counts["wait_io"][1] <= 2, counts
    assert spreads["wait_io"]["median"] >= 40 * MILLISECOND


def test_each_call_that_throws_is_counted(device):
    found, counts, _ = calls(device, ["parse", "safe"], "--", "thrower", "20")
    assert counts == {"parse": (20, 4, 0), "safe": (20, 0, 0)}
    assert any(answer.startswith("parse was called 20 times, of which 4 did not return") for answer in found["answer"])
    assert found["endings"] == [{"ended_by": "command", "exit_status": 0}]


def test_go_with_moving_stacks_and_panics(device):
    found, counts, spreads = calls(device, ["main.handle"], "--args", "id", "--", "gopher")
    if device.name == "arm64":
        assert all(call["arguments"]["id"] % 5 != 4 for call in found["slowest_calls"])
    assert (counts, found["endings"][0]["exit_status"]) == ({"main.handle": (40, 8, 0)}, 0)
    assert spreads["main.handle"]["median"] >= 30 * MILLISECOND


@pytest.mark.parametrize("program", ["shapes", "signed-shapes"])
def test_each_way_in_which_a_function_ends(device, program):
    if program == "signed-shapes":
        only_on(device, "arm64")
    whole = ["to_helper", "has_cold_part", "empty", "recursive", "is_even", "loops_at_entry", "has_constants"]
    found, counts, spreads = calls(device, [*whole, "to_library", "to_pointer"], "--", program)
    # The C library of armhf is Thumb code.
    into_library = (20, 0, 20 if device.name == "armhf" else 0)
    assert counts == {**dict.fromkeys(whole, (20, 0, 0)), "to_pointer": (20, 0, 20), "to_library": into_library}
    assert found["endings"][0]["exit_status"] == 0
    for name in ["to_helper", "has_cold_part", *["to_library"] * (device.name != "armhf")]:
        assert spreads[name]["median"] >= 5 * MILLISECOND


def test_a_tail_call_that_cannot_be_followed_is_named(device):
    only_on(device, "arm64")
    found, _, _ = calls(device, ["to_pointer"], "--", "shapes")
    assert "at the median, without the time of 20 tail calls to a function pointer;" in found["answer"][0]


def stacks(device, *options):
    command = ["stacks", *device.guest.record_options, "--store", device.store, "--keep", kept := device.new_path()]
    return json.loads(oetrace(*command, "--format", "json", *options).stdout), kept


def contents(recording):
    with zipfile.ZipFile(recording) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def test_stacks_sends_no_signal_and_keeps_no_environment(device):
    with services(device, "leaker epoll", "wl cpu 1000000") as pids:
        found, kept = stacks(device, "-p", pids[0], "-p", pids[1])
    threads = {row["thread"]["name"]: row for row in found["whereabouts"]}
    assert re.search(r"main;(.*;)?\w*epoll_p?wait;", functions(threads["leaker"]["frames"])), threads
    assert threads["leaker"]["waits_for"].startswith("epoll_")
    assert "main;app::run_cpu" in functions(threads["wl"]["frames"])
    assert SECRET.encode() not in contents(kept)
    assert kept.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("preset", ["blocked", "wall"])
def test_waits_are_recorded_without_a_signal_or_the_environment(device, preset):
    only_on(device, "amd64" if preset == "blocked" else "arm64")
    with services(device, "leaker epoll", "leaker loop") as pids:
        recording = device.record("-p", "leaker", "-d", "0.5", recipe=preset)
    (asleep,) = device.report(recording)["asleep_throughout"]
    assert asleep["thread"]["pid"] == int(pids[0])
    assert "main;" in functions(asleep["frames"])
    assert SECRET.encode() not in contents(recording)


def test_pause_continues_a_parent_that_stops_with_its_child(device):
    """As su and runuser do."""
    only_on(device, "arm64")
    parent = (
        "import os, signal; child = os.spawnlp(os.P_NOWAIT, 'leaker', 'leaker', 'loop')\n"
        "while os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):\n"
        "    open('/tmp/stopped', 'w'); os.kill(os.getpid(), signal.SIGSTOP); os.kill(child, signal.SIGCONT)"
    )
    with services(device, f'python3 -S -c "{parent}"'):
        device.guest.run("until pidof leaker; do sleep 1; done")
        found, kept = stacks(device, "--pause", "-p", "leaker")
        assert (
            device.guest.run("ls /tmp/stopped; grep -c 'State:.T' /proc/$(pidof leaker)/status; :")
            == "/tmp/stopped\n0\n"
        )
    device.guest.run("killall leaker")
    assert "main;work;" in functions(found["whereabouts"][0]["frames"])
    assert SECRET.encode() not in contents(kept)


def test_the_heap_of_a_running_process_without_libc_in_a_store(device, tmp_path):
    with services(device, "leaker posix") as (pid,):
        if device.name == "armhf":
            record = ["record", "heap", *device.guest.record_options, "-o", device.new_path()]
            assert "is Thumb code" in refusal(*record, "-p", pid)
            return
        recording = device.record("-p", pid, "-d", "3", recipe="heap")
    oetrace("store", "add", tmp_path, device.folder / "programs/leaker")
    (heap,) = json.loads(oetrace("report", recording, "--store", tmp_path, "--format", "json").stdout)["heaps"]
    leaks = {stack["frames"][-1]["function"]: stack["weight"] for stack in heap["leaks"]}
    assert (leaks.keys(), leaks["leak_posix"] % 65536) == ({"leak_posix", "leak_zeroed", "work"}, 0)
    assert leaks["leak_zeroed"] / 4096 == pytest.approx(leaks["leak_posix"] / 65536, abs=1)
    probes = json.loads(zipfile.ZipFile(recording).read("recording.json"))["probes"]
    assert [probe["function"] for probe in probes if probe["has_return"]] == []
    # One in ten rounds leaks 64 KiB, and one in four a little over 100 B.
    assert leaks["leak_posix"] / 65536 * 10 == pytest.approx(leaks["work"] / 103 * 4, abs=15)


def test_on_the_device_the_heap_admits_what_it_cannot_follow(device):
    only_on(device, "arm64")
    with services(device, "leaker posix") as (pid,):
        device.guest.run(f"oetrace record heap -p {pid} -d 2 -o /tmp/heap")
    answer = past_huge_pages(device.report(recording := device.guest.get("/tmp/heap", device.new_path())))
    unfollowed = re.match(r"([\d,]+) B from posix_memalign are in no figure", answer[0])[1]

    # Had the process grown by far more, those blocks would still be among what its allocations account for.
    patch = "from oetrace.model import kernel_counters as k; k.KernelCounters.memory_growth = lambda *_: 1 << 30"
    said = run(*patched(patch), "report", recording)
    accounted = re.match(r"leaker grew by [\d,]+ B, and its new allocations account for only ([\d,]+) B", said)[1]
    assert int(accounted.replace(",", "")) > int(unfollowed.replace(",", ""))


def test_io_says_that_it_cannot_see_a_32_bit_program(device):
    only_on(device, "arm64")
    (folder := device.new_path("")).mkdir()
    shutil.copy(device.folder / "compat", folder)
    device.guest.put(folder, "/usr/bin")
    recording = device.record("--", "sh", "-c", "compat >/tmp/out; cat /tmp/out >/tmp/copy", recipe="io")
    assert device.report(recording)["answer"][0].startswith("The calls on files of compat are not in this report")
    assert "are not in this report" not in device.report(recording, "-p", "cat")["answer"][0]
