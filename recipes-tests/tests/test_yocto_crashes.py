"""An oops and a core from the image that BitBake built, answered from the release's export alone."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import cores, planted
from support.commands import oetrace, report
from testbed import TestbedError, qemu

IMAGE = "tracing-test-image-minimal"
pytestmark = pytest.mark.parametrize("device", [IMAGE], indirect=True)
FRAME = re.compile(r"(?<!\? )\b([\w.]+)\+0x(\w+)/(0x\w+)( \[fault)?")
PLACE = re.compile(r"(\w+\.[chS]:\d+)")


@pytest.fixture(scope="module")
def export(device):
    oetrace("store", "export", device.store, "-o", path := device.new_path(".tar.zst"))
    return path


@pytest.fixture(scope="module")
def oops(device):
    script = "modprobe fault; dmesg -c >/dev/null; for kind in warn oops; do (echo $kind >$file); done; dmesg"
    (path := device.new_path(".log")).write_text(device.guest.run(f"file=/sys/module/fault/parameters/kind; {script}"))
    return path


@pytest.fixture(scope="module")
def scripts(device, build):
    """The kernel's own, copied out of the build folder."""
    build.tasks_run_by("-c", "patch", "virtual/kernel")
    return shutil.copytree(Path(build.variable("STAGING_KERNEL_DIR"), "scripts"), device.new_path(""), symlinks=True)


@pytest.fixture
def _no_build_folder(build):
    moved = build.folder.rename(f"{build.folder}-moved-by-a-test")
    yield
    moved.rename(build.folder)


def innermost_first(crash):
    return [f"{frame['function']}:{frame['line']}" for frame in reversed(crash["stacks"][0]["frames"])]


@pytest.mark.usefixtures("_no_build_folder")
def test_an_oops_has_the_lines_that_the_kernels_scripts_give(device, scripts, export, oops):
    crash, warning = report(oops, "--store", export)["crashes"]
    assert innermost_first(warning)[:2] == ["fault_check:25", "fault_set:60"]
    assert innermost_first(crash)[:3] == ["fault_level_of:15", "fault_poll:20", "fault_set:58"]

    root = device.new_path("")
    oetrace("store", "export", export, "--layout", "sysroot", "-o", root)
    vmlinux, module = root / "boot/vmlinux", next(root.rglob("fault.ko"))
    options = {"env": {**os.environ, "CROSS_COMPILE": f"{device.machine.triplet}-"}, "text": True}
    decoded = oetrace("decode", oops, "--image", export).stdout.partition(crash["cause"])[2]
    compared = []
    for line, added in re.findall(r"(?m)^(\[.*)\n((?: .*\n)+)", decoded):
        frame = FRAME.search(line)
        if frame is None or " from " in line[frame.start() :]:
            frame = FRAME.search(line.rpartition(" from ")[2])
        if frame is None or not int(frame[2], 16) or not PLACE.search(added):
            continue
        # Those scripts look up a return address as it is, which may be on a later line. They are given the call's.
        offset = int(frame[2], 16) - (frame[1] != "fault_poll")
        place = f"{frame[1]}+{offset:#x}/{frame[3]}"
        by_name = [scripts / "faddr2line", module if frame[4] else vmlinux, place.partition("/")[0]]
        by_line = [scripts / "decode_stacktrace.sh", vmlinux, "auto", module.parent]
        assert PLACE.findall(subprocess.check_output(by_name, **options)) == PLACE.findall(added)
        its_line = f" {place}{' [fault]' if frame[4] else ''}\n"
        assert PLACE.findall(subprocess.check_output(by_line, input=its_line, **options)) == PLACE.findall(added)
        compared.append(frame[1])
    print(compared)
    assert {"fault_poll", "fault_set", "kernfs_fop_write_iter"} <= set(compared)


def test_a_call_through_a_null_pointer_has_the_line_of_the_call(boot, export, tmp_path):
    script = "modprobe fault; dmesg -c >/dev/null; (echo call >/sys/module/fault/parameters/kind); dmesg"
    # An oops leaves the module's parameters locked, so each needs a guest of its own.
    with boot(IMAGE) as fresh:
        (tmp_path / "log").write_text(fresh.guest.run(script))
    (crash,) = report(tmp_path / "log", "--image", export)["crashes"]
    assert innermost_first(crash)[0] == "fault_set:68"


def test_the_oops_of_another_version_or_build_id_is_refused(device, export, oops, tmp_path):
    without_ids = re.sub(r" [0-9a-f]{40}", "", oops.read_text())
    (tmp_path / "log").write_text(without_ids)
    assert "fault.c:15" in oetrace("decode", tmp_path / "log", "--image", export).stdout
    for text in (without_ids.replace(" #1", " #2"), re.sub(r" [0-9a-f]{40}", " " + "5" * 40, oops.read_text())):
        (tmp_path / "log").write_text(text)
        result = oetrace("decode", tmp_path / "log", "--image", export, status=1)
        assert result.stdout == text
        assert "another build: its kernel is" in result.stderr


@pytest.mark.tier("kernel")
def test_the_panic_of_another_configuration_is_refused(device, build, export, tmp_path):
    """That kernel has the same version, and prints no Build ID. Only the sizes of its functions tell it apart."""
    parts = device.machine, build.kernel_with("perf"), build.image(IMAGE).root, tmp_path / "console.log"
    with pytest.raises(TestbedError), qemu.boot(*parts, command_line="init=/bin/false"):
        pass
    assert "another build" in oetrace("report", tmp_path / "console.log", "--image", export, status=1).stderr


def test_cores(device, export):
    for how in ("null", "abort", "handler"):
        cores.check(how, cores.fetch(device, "crasher", how), export)


def test_a_script_records_by_itself(device, tmp_path):
    oetrace("record", "cpu", "--script", tmp_path / "record.sh", "--console", "--", "wl", "cpu", "100")
    device.guest.put(tmp_path, "/tmp/stick")
    (tmp_path / "log").write_text(device.guest.run("cd /tmp/stick && sh record.sh"))
    planted.cpu(device.report(tmp_path / "log"))
