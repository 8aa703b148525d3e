"""Other core handlers go on working beside the black box, and `fleet` joins what all of them leave."""

import json
import shutil

import pytest

from oetrace.codecs import core_file
from oetrace.store.manifest import Manifest, ShippedFile
from support.commands import oetrace, wait_until
from testbed import blackbox, busy, debian, incidents, workload
from testbed.machines import DEBIAN_MACHINES

# crasher has a bare abort() too, in another function.
OTHER_ABORT = (
    "#include <stdlib.h>\n__attribute__((noinline)) void give_up(void) { abort(); }\nint main() { give_up(); }\n"
)


def with_the_black_box(device, release, flag):
    root = blackbox.root_files(device.machine, device.folder / "root")
    settings = root / "etc/oetrace-blackbox.conf"
    settings.write_text(settings.read_text().replace("release=1.0", f"release={release}"))
    built = workload.build_crasher(device.machine.triplet, device.folder / "crasher", flag)
    workload.compile_source(device.machine, OTHER_ABORT, built / "quitter")
    device.guest.run(f"cp {device.install(built)}/* /usr/bin")
    blackbox.start(device.guest, root)
    device.guest.run("until oetrace-blackbox save started; do sleep 1; done 2>/dev/null")


def fetch(device, destination):
    device.guest.run("oetrace-blackbox save started")  # It answers once it has written all before.
    oetrace("fetch", *device.guest.record_options, "-o", destination)


def fleet(*arguments):
    return json.loads(oetrace("fleet", *arguments, "--format", "json").stdout)


def test_one_fault_in_two_releases_and_on_two_architectures(boot, tmp_path):
    stores = []
    for name, release, flag in (("arm64", "1.9", "-O2"), ("armhf", "1.10", "-Os")):
        with boot(name, data_disk=True) as device:
            with_the_black_box(device, release, flag)
            device.guest.run("crasher null; crasher abort; " + "quitter; " * (release == "1.10") + ":")
            fetch(device, tmp_path)
            stores += ["--store", device.store]
    found = fleet(tmp_path, *stores)
    crashes = {group["title"]: group for group in found["groups"] if group["kind"] == "crash"}
    assert {title: (group["devices"], group["machines"], group["new_in"]) for title, group in crashes.items()} == {
        "crasher crashed with SIGSEGV in read_level": (2, ["aarch64", "armv7l"], None),
        "crasher crashed with SIGABRT in check_limits": (2, ["aarch64", "armv7l"], None),
        "quitter crashed with SIGABRT in give_up": (1, ["armv7l"], "1.10"),
    }
    assert (
        found["answer"][1] == "First seen in 1.10: quitter crashed with SIGABRT in give_up, once on 1 device, in 1.10."
    )


@pytest.fixture(scope="module")
def device(boot):
    with boot(busy.NAME, command_line=busy.COMMAND_LINE, data_disk=True) as device:
        archive = debian.Archive(device.machine.suite, device.machine.name)
        installed = set(archive.with_dependencies(list(DEBIAN_MACHINES[busy.NAME].further_packages)))
        wanted = {package for handler in HANDLERS for package in archive.with_dependencies([handler])} - installed
        debian.unpack(archive.download(sorted(wanted)), tree := device.folder / "handlers")
        shutil.rmtree(tree / "usr/share")
        device.guest.put(tree, "/")
        with_the_black_box(device, "1.0", "-O2")
        yield device


HANDLERS = {
    "systemd-coredump": (
        "systemctl start systemd-journald systemd-coredump.socket; /usr/lib/systemd/systemd-sysctl",
        "/var/lib/systemd/coredump",
        "core.crasher.*.zst",
    ),
    "minicoredumper": (
        "mkdir -p /var/crash/minicoredumper\n"
        "echo '|/usr/sbin/minicoredumper %P %u %g %s %t %h %e' >/proc/sys/kernel/core_pattern",
        "/var/crash/minicoredumper",
        "crasher.*/core*",
    ),
}


@pytest.mark.parametrize("handler", HANDLERS)
def test_another_handler_goes_on_working_and_its_core_joins_the_incident(device, tmp_path, handler):
    guest, (set_up, directory, pattern) = device.guest, HANDLERS[handler]
    guest.run(f"rm -f {blackbox.DIRECTORY}/*.incident\n{set_up}")
    wait_until(lambda: "oetrace-blackbox" in guest.run("cat /proc/sys/kernel/core_pattern"))
    assert handler in guest.run("cat /proc/sys/kernel/core_pattern")
    guest.run("ulimit -c unlimited; crasher null; :")
    wait_until(
        lambda: guest.run(f"ls {directory}/{pattern} 2>/dev/null; :") and not guest.run("pidof minicoredumper; :")
    )
    fetch(device, tmp_path)
    guest.run(f"tar -cf /tmp/cores.tar -C {directory} .")
    shutil.unpack_archive(guest.get("/tmp/cores.tar", device.folder / "cores.tar"), tmp_path / handler)
    options = ["--store", device.store]
    if handler == "minicoredumper":  # It leaves out the files' headers.
        assert fleet(tmp_path, *options)["answer"][-1].startswith("The files of 1 crash have no Build IDs")
        options += ["--image", manifest_of(next(tmp_path.glob("*-crash-*")), device.folder)]
    (group,) = (group for group in fleet(tmp_path, *options)["groups"] if group["kind"] == "crash")
    assert (group["title"], group["times"]) == ("crasher crashed with SIGSEGV in read_level", 2)


def manifest_of(incident, folder):
    """Of the files that the crashed program had mapped."""
    (folder / "core").write_bytes(incidents.members_of(incident)["core"])
    with (folder / "core").open("rb") as file, core_file.opened(file, "core") as core:
        files = [ShippedFile([mapped.path], "", build_id, "dwarf") for mapped, build_id in core.code_files()]
    (folder / "image.json").write_bytes(Manifest("image", release="1.0", files=files).to_bytes())
    return folder / "image.json"
