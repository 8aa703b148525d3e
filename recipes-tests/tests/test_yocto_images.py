"""The images that BitBake built, and their stores."""

import hashlib
import subprocess
import tarfile
from functools import cache
from pathlib import Path

import pytest

from oetrace.binaries.elf import ElfFile, Quality
from oetrace.store.backends.directory import DirectoryStore
from oetrace.store.manifest import Manifest
from support.commands import oetrace
from testbed import agreement, qemu
from testbed.workload import LARGE_BUFFER

FULL, MINIMAL = "tracing-test-image", "tracing-test-image-minimal"
VDSO_CALLS = {
    "arm64": "clock_gettime;__kernel_clock_gettime",
    "armhf": "__clock_gettime64;__vdso_clock_gettime64",
}


@pytest.fixture(scope="module")
def root_of(build, tmp_path_factory):
    @cache
    def unpacked(name):
        root = tmp_path_factory.mktemp(name)
        image = qemu.plain_copy(build.image(name).root, root.with_name("root.ext4"))
        subprocess.run(["/sbin/debugfs", "-R", f"rdump / {root}", image], capture_output=True, check=True)
        return root

    return unpacked


def elf_files(root):
    files = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if path.read_bytes().startswith(b"\x7fELF")]


def manifest_of(build, name):
    (manifest,) = DirectoryStore(build.image(name).store).manifests()
    return manifest


@pytest.mark.tier("perfetto")
def test_tracing_minimal_has_perf_and_no_python(root_of):
    assert (root_of(MINIMAL) / "usr/bin/perf").exists()
    assert list(root_of(MINIMAL).rglob("*python*")) == []
    assert list(root_of(FULL).rglob("libpython*"))


@pytest.mark.tier("perfetto")
def test_perfettos_configs_are_installed_ready_made(root_of):
    for recipe in ("blocked", "cpu", "funcgraph", "sched", "system"):
        printed = oetrace("record", recipe, "--print-config", "-d", "10").stdout
        assert (root_of(FULL) / f"usr/share/oetrace/perfetto/{recipe}.cfg").read_text() == printed


@pytest.mark.parametrize("name", [FULL, MINIMAL])
def test_every_elf_file_has_dwarf_in_the_store_or_a_reason(build, root_of, name):
    store, manifest = DirectoryStore(build.image(name).store), manifest_of(build, name)
    entries = {path: entry for entry in manifest.files for path in entry.paths}
    shipped = {f"/{path.relative_to(root_of(name))}": path for path in elf_files(root_of(name))}
    assert shipped.keys() == entries.keys()
    for device_path, path in shipped.items():
        entry = entries[device_path]
        with ElfFile.open(path) as elf:
            assert (elf.build_id, hashlib.sha256(path.read_bytes()).hexdigest()) == (entry.build_id, entry.sha256)
            assert elf.quality < Quality.DWARF, f"{device_path} ships with DWARF"
            if entry.build_id:
                with ElfFile.open(store.find(entry.build_id)) as whole:
                    assert whole.quality.label == entry.quality
                    assert whole.has_code is True
                    assert whole.segments == elf.segments
        assert entry.package
        assert (entry.quality == "dwarf") != bool(entry.reason)
    print(manifest.coverage())
    assert [entry.package for entry in manifest.files if entry.reason] == ["tracing-test-blob"] * 2 * (name == MINIMAL)


@pytest.mark.tier("recording")
def test_the_tarball_of_modules_has_no_dwarf(build):
    with tarfile.open(build.deploy_folder / f"modules-{build.machine_name}.tgz") as tarball:
        names = tarball.getnames()
        module = ElfFile.from_bytes(tarball.extractfile(next(n for n in names if n.endswith("/dummy.ko"))).read(), "")
    (entry,) = (file for file in manifest_of(build, MINIMAL).files if file.paths[0].endswith("/dummy.ko"))
    assert (module.quality, module.build_id) == (Quality.SYMTAB, entry.build_id)
    assert any(name.endswith("/modules.builtin") for name in names)


@pytest.mark.tier("recording")
def test_hard_links_are_one_entry(build):
    (entry,) = (file for file in manifest_of(build, MINIMAL).files if "/usr/bin/linked" in file.paths)
    assert (entry.paths, entry.quality) == (["/usr/bin/linked", "/usr/bin/linked-again"], "dwarf")


@pytest.mark.tier("perfetto")
def test_the_workload_is_stripped(root_of):
    for path in (root_of(FULL) / "usr/lib/tracing-workload").iterdir():
        with ElfFile.open(path) as elf:
            assert elf.quality == Quality.DYNSYM


@pytest.mark.tier("perfetto")
def test_the_history_holds_the_same_files(build):
    history, store = Path(build.variable("SYMBOL_STORE_DIR", FULL)), build.image(FULL).store
    (path,) = DirectoryStore(store).manifest_paths()
    assert (history / "manifests" / path.name).read_bytes() == path.read_bytes()
    assert (
        Manifest.load(path).build_ids()
        == set(DirectoryStore(store).build_ids())
        <= set(DirectoryStore(history).build_ids())
    )


@pytest.mark.tier("perfetto")
def test_names_agree_with_llvm_symbolizer(build):
    manifest, store = manifest_of(build, FULL), build.image(FULL).store
    libraries = {
        file.paths[0]: file.build_id for file in manifest.files if "/lib" in file.paths[0] and ".so." in file.paths[0]
    }
    for name, build_id in {**libraries, "vmlinux": manifest.kernel.build_id}.items():
        result = agreement.compare(store, build_id, 20000 if name == "vmlinux" else 2000)
        print(name, result.summary())
        assert result.share >= 0.99, (name, result.summary())


def leaves(device, recording, *options):
    report = device.report(recording, *options)
    return [[(f["module"], f["function"], f["line"]) for f in stack["frames"]] for stack in report["stacks"]]


@pytest.mark.parametrize("device", [MINIMAL], indirect=True)
class TestInTheGuest:
    SPIN = "echo 200 > /sys/module/spin/parameters/millions"

    def assert_module_is_named(self, device, recording, *options):
        assert leaves(device, recording, *options)[0][-2:] == [("[spin]", "spin_set", 18), ("[spin]", "spin_mix", 8)]

    def test_a_module_loaded_during_the_recording(self, device):
        device.guest.run("rmmod spin; :")
        self.assert_module_is_named(device, device.record("--", "sh", "-c", f"modprobe spin; {self.SPIN}"))

    def test_a_loaded_module(self, device):
        device.guest.run("modprobe dummy; modprobe spin")
        self.assert_module_is_named(device, device.record("--", "sh", "-c", self.SPIN))

    def test_a_module_in_plain_perf_data(self, device):
        device.guest.run(f"modprobe spin; perf record -q -g -o /tmp/perf.data -- sh -c '{self.SPIN}'")
        recording = device.guest.get("/tmp/perf.data", device.new_path())
        if device.machine.name == "arm64":
            # The loader resizes the sections before this module's code, so perf's one address does not place it.
            assert "where the module's sections lay" in device.folded(recording).messages
        else:
            self.assert_module_is_named(device, recording)
        kallsyms = device.guest.get("/proc/kallsyms", device.new_path())
        self.assert_module_is_named(device, recording, "--kallsyms", kallsyms)

    @pytest.mark.parametrize("unwind", ["fp", "dwarf"])
    def test_the_vdso_through_the_manifest(self, device, unwind):
        if device.machine.name not in VDSO_CALLS:
            pytest.skip("the names in this machine's vDSO have not been entered in VDSO_CALLS")
        if (device.machine.name, unwind) == ("armhf", "fp"):
            pytest.skip("the kernel cannot follow frame pointers in 32-bit ARM code")
        stacks = device.folded(device.record("--unwind", unwind, *LARGE_BUFFER, "--", "wl", "vdso", "3000000"))
        calls = VDSO_CALLS[device.machine.name]
        in_the_vdso = stacks.through(calls.partition(";")[2])
        # How the time is split between the vDSO and its callers depends on the host that runs QEMU.
        assert in_the_vdso > 0.4 * stacks.total(), stacks
        assert stacks.through(f"main;app::run_vdso;{calls}") > 0.9 * in_the_vdso, stacks
