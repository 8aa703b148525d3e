"""Frames are named by the file that ran, whatever its path holds now and however it was made."""

import os

import pytest

from support import variants
from support.binaries import AARCH64, run, split
from support.commands import oetrace
from support.samples import DATA
from support.ways import Live

pytestmark = pytest.mark.parametrize("device", ["arm64"], indirect=True)


def check_mounted_over(device, way, mount, covered, *subject):
    """`mount` puts the program `update` at the path of `gate`, which runs. `covered` is the mount point."""
    (folder := device.new_path("")).mkdir()
    for name in ("gate", "update"):
        source = f"void in_{name}(void) {{ for (;;); }}\nint main(void) {{ in_{name}(); }}"
        run("aarch64-linux-gnu-gcc", "-g", "-xc", "-", "-o", folder / name, input=source)
    path = device.install(folder)
    device.guest.run(f"cd {path}; ./gate >/dev/null 2>&1 & sleep 1; {mount}; cmp {path}/update {path}/gate")
    recording, _ = way.record("cpu", "-d", "0.5", *subject)
    device.guest.run(f"killall gate; umount {path}/{covered}")
    stacks = device.folded(recording)
    assert stacks.through("main;in_gate") > 100, stacks
    assert stacks.through("in_update") == 0, stacks


@pytest.mark.parametrize("subject", ["-p gate", ""], ids=["one process", "the whole system"])
def test_a_program_whose_path_has_had_another_mounted_over_it(device, way, subject):
    check_mounted_over(device, way, "mount --bind update gate", "gate", *subject.split())


def test_a_program_whose_directory_has_had_an_overlay_mounted_over_it(device):
    mount = "mkdir /tmp/layer; cp update /tmp/layer/gate; mount -t overlay overlay -o lowerdir=/tmp/layer:$PWD $PWD"
    check_mounted_over(device, Live(device), mount, "", "-p", "gate")


@pytest.fixture(scope="module")
def patched_programs(device):
    """The directory with `fixed`, whose code patchelf moved, and `movable`, whose Build ID it moved.

    The store has each as it was built, and as it is there.
    """
    (folder := device.new_path("")).mkdir()
    for name, flags, digits in [("fixed", "-no-pie", "f1"), ("movable", "-pie", "f2")]:
        built = variants.meter(device.new_path(""), AARCH64, flags, build_id=digits * 20)
        shipped = variants.patched(split(built)[0]).rename(folder / name)
        oetrace("store", "add", device.store, built, shipped)
    device.guest.put(folder, "/opt/patched")
    return "/opt/patched"


def test_programs_that_patchelf_changed(device, patched_programs):
    script = f"for name in fixed movable; do {patched_programs}/$name & done; sleep 1; killall fixed movable; :"
    stacks = device.folded(device.record("--", "sh", "-c", script))
    for name in ("fixed", "movable"):
        named = {stack.rpartition(";")[2] for stack in stacks if stack.startswith(f"{name};")}
        assert named.intersection(variants.FUNCTIONS) == {"sum_readings"}, stacks.messages
    assert stacks.through("main;sum_readings") > 0.5 * stacks.total()


def test_a_probe_in_code_that_patchelf_moved(device, patched_programs):
    # With five arguments it calls erase_flash once.
    command = [f"{patched_programs}/fixed", *"12345"]
    found = device.report(
        device.record("--store", device.store, "--function", "erase_flash", "-d", "2", "--", *command, recipe="calls")
    )
    assert [(row["function"], row["calls"], row["unreturned"]) for row in found["call_counts"]] == [
        ("erase_flash", 1, 0)
    ]


def test_a_go_program_that_was_built_without_flags(device):
    (folder := device.new_path("")).mkdir()
    environment = os.environ | {"CGO_ENABLED": "0", "GOARCH": "arm64"}
    run("go", "build", "-o", folder / "agent", DATA / "symbols/agent.go", env=environment)
    oetrace("store", "add", device.store, folder)
    device.guest.put(folder, "/opt/go")
    stacks = device.folded(device.record("-d", "2", "--", "/opt/go/agent"))
    assert stacks.through("main.main;main.verifyUpdate;main.hashBlock") > 0.5 * stacks.total(), stacks.messages


def test_a_program_that_was_deleted_while_it_ran(device, way):
    pid = device.guest.run(
        "mkdir /tmp/old && cp /opt/workload/* /tmp/old\n"
        "/tmp/old/wl cpu 1000000 >/dev/null 2>&1 &\n"
        "until grep -q plugin.so /proc/$!/maps; do sleep 1; done; rm -r /tmp/old; echo $!"
    ).strip()
    recording, _ = way.record("cpu", "-d", "1", "-p", pid)
    device.guest.run(f"kill {pid}")
    assert (stacks := device.folded(recording)).through("main;app::run_cpu") > 0.9 * stacks.total()
