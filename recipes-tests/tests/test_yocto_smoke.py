"""The image that users get, with its defaults, on a busy guest with two CPUs. The programs are BusyBox's."""

import json
import re
from pathlib import Path

import pytest

from oetrace.store.backends.directory import DirectoryStore
from support.commands import by_name, functions, oetrace, report
from testbed import workload

pytestmark = pytest.mark.tier("smoke")

IMAGE = "tracing-demo-image"
DD = ["dd", "if=/dev/zero", "bs=4096", "count=500"]


@pytest.fixture(scope="module")
def export(lazy_build):
    store = lazy_build.image(IMAGE).store
    lazy_build.tasks_run_by("-c", "symbol_export", IMAGE)
    return Path(f"{store}.tar.zst")


@pytest.fixture(scope="module")
def device(boot, export):
    with boot(IMAGE) as device:
        device.guest.run("md5sum /dev/zero >/dev/null 2>&1 &")
        yield device._replace(store=export)


def test_every_file_has_dwarf_in_the_store_the_history_and_the_export(lazy_build, export):
    store = DirectoryStore(lazy_build.image(IMAGE).store)
    (manifest,) = store.manifests()
    assert {file.quality for file in [*manifest.files, manifest.kernel]} == {"dwarf"}
    assert manifest.kernel.vdsos
    for copy in (export, lazy_build.variable("SYMBOL_STORE_DIR", IMAGE)):
        oetrace("store", "verify", copy)
        assert manifest.file_name() in oetrace("store", "list", copy).stdout


def test_it_records_by_itself(device):
    assert "ok     cpu       perf" in device.guest.run("oetrace doctor cpu")
    device.guest.run("oetrace record cpu -d 3 -o /tmp/cpu.oetrace -- sha256sum /dev/zero")
    found = device.report(device.guest.get("/tmp/cpu.oetrace", device.new_path()))
    assert found["functions"][0]["module"].startswith("busybox")
    assert found["functions"][0]["line"] > 0
    assert "sha256_process_block" in functions(found["stacks"][0]["frames"])
    assert found["coverage"]["named"] >= 0.99 * found["coverage"]["frames"]


def recorded(device, preset, *arguments):
    return device.report(device.record(*arguments, recipe=preset))


def test_cpu(device):
    found = recorded(device, "cpu", "-d", "2")
    assert found["answer"][0].startswith("md5sum ")
    assert "md5_process_block64" in [row["function"] for row in found["functions"][:5]]


def test_sched(device):
    assert by_name(recorded(device, "sched", "--", "sleep", "1")["thread_times"])["sleep"]["sleeping"] > 0.9e9


def test_system(device):
    writes = by_name(recorded(device, "system", "--", *DD, "of=/dev/null")["system_calls"])["write"]
    assert 500 <= writes["count"] <= 505  # It also prints its counts.


@pytest.mark.parametrize("preset", ["blocked", "wall"])
def test_a_wait(device, preset):
    frames = functions(recorded(device, preset, "--", "sleep", "1")["stacks"][0]["frames"])
    assert "sleep_for_duration" in frames  # BusyBox has no frame pointers, so its callers are missing.
    assert "nanosleep" in frames


def test_funcgraph(device):
    found = recorded(device, "funcgraph", "--root", "read_zero", "--depth", "1", "--", *DD, "of=/dev/null")
    assert by_name(found["calls"])["read_zero"]["count"] == 500


def test_calls(device):
    found = recorded(device, "calls", "--function", "dd_main", "--store", device.store, "--", *DD, "of=/dev/null")
    assert [(row["function"], row["calls"]) for row in found["call_counts"]] == [("dd_main", 1)]


def test_io(device):
    found = recorded(device, "io", "--", *DD, "of=/home/log")
    assert ("/home/log", 500 * 4096) in [(row["file"], row["size"]) for row in found["files"]]


def test_heap(device):
    (heap,) = recorded(device, "heap", "--", "tail", "-c", "3000000", "/proc/version")["heaps"]
    assert 3000000 <= heap["peak"][0]["weight"] < 3100000
    assert "xmalloc" in functions(heap["peak"][0]["frames"])


def test_stacks(device):
    device.guest.run("sleep 1000 >/dev/null 2>&1 &")
    assert "sleep_main" in functions(recorded(device, "stacks", "-p", "sleep")["whereabouts"][0]["frames"])


def test_why(device):
    found = json.loads(
        oetrace("why", *device.guest.record_options, "-d", "3", "--store", device.store, "--format", "json").stdout
    )
    # It spends about as long on reading zeros as on hashing them.
    assert re.match(r"CPU: .*md5sum .* in (md5_process_block64|safe_read) ", found["answer"][0])
    unmade = [check["check"] for check in found["checks"] if check["outcome"] == "not checked"]
    assert unmade == ["failed services", "busy CPUs", "throttling"]  # It has no systemd, and QEMU has no clock to slow.


def test_memory(device):
    first = recorded(device, "memory", "--", *DD, "of=/run/big")["kept"][0]
    assert (first["kind"], first["size"]) == ("tmpfs", 500 * 4096)


def test_errors(device):
    answer = recorded(device, "errors", "--", "mkdir", "/etc/passwd/new")["answer"][0]
    assert "exited with status 1, most likely since mkdirat of /etc/passwd/new failed with ENOTDIR" in answer


def test_writes(device):
    first = recorded(device, "writes", "--", "dd", "if=/dev/zero", "bs=64k", "count=32", "of=/home/journal")[
        "written_files"
    ][0]
    assert (first["file"], first["written"], first["cost"]) == ("/home/journal", 2 << 20, 2 << 20)


def test_idle(device):
    assert recorded(device, "idle", "-d", "1")["answer"][0].startswith("md5sum ")


def test_startup(device):
    found = recorded(device, "startup", "--", "sh", "-c", "/bin/sleep 2; exit")
    assert re.match(
        r"sh .* until it exited: 2\.\d\d s waiting.* for its child sleep, which was asleep", found["answer"][0]
    )


def test_a_crash(device):
    core = workload.core_of(device.guest, "busybox sh -c 'kill -SEGV $$'", device.new_path(".core.gz"))
    (crash,) = report(core, "--store", device.store)["crashes"]
    assert crash["signal"] == "SIGSEGV"
    assert "kill_main" in functions(crash["stacks"][0]["frames"])
