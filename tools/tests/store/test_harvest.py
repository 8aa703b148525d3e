"""The harvest that the symbol-store class runs, on a feed made here."""

import gzip
import json
import shutil

import pytest

from oetrace.store.backends.directory import DirectoryStore
from oetrace.store.ingest.harvest import Plan, kernel_files_with_dwarf, lacking_symbols
from support import binaries
from support.binaries import compiled, run
from support.commands import oetrace


def test_debug_packages_are_joined_and_the_rest_is_explained(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    programs = {
        name: compiled(tmp_path / name, f"-g -Dmiddle={name}") for name in ("app", "blob", "stray", "unshipped")
    }
    halves = {name: binaries.split(program) for name, program in programs.items()}
    for name in ("app", "blob", "stray"):
        shutil.copy(halves[name][0], root / name)
    run("tar", "-C", tmp_path, "-czf", tmp_path / "app-dbg", "app/stripped/.debug", "unshipped/stripped/.debug")
    (tmp_path / "kernel/vdso").mkdir(parents=True)
    shutil.copy(compiled(tmp_path / "k", "-g -Dmiddle=kernel"), tmp_path / "kernel/vmlinux")
    shutil.copy(compiled(tmp_path / "v", "-g -Dmiddle=vdso"), tmp_path / "kernel/vdso/vdso.so")
    plan = {
        "format": 1,
        "scan": str(tmp_path / "scan"),
        "image": "product",
        "machine": "board",
        "release": "1.0",
        "owners": {"/app": "app", "/blob": "vendor"},
        "debug_packages": {"app": [str(tmp_path / "app-dbg")], "vendor": []},
        "kernel_symbols": str(tmp_path / "kernel"),
        "kernel_packages": [],
        "bundles_initramfs": False,
        "allowed": ["vend*"],
    }
    (tmp_path / "plan").write_text(json.dumps(plan))
    oetrace("store", "add", tmp_path / "scan", root, "--name", "product")
    result = json.loads(oetrace("store", "harvest", tmp_path / "store", tmp_path / "plan").stdout)

    assert result["coverage"].startswith("1 of 3 ELF files with DWARF")
    assert result["coverage"].endswith("2 without symbols; kernel: dwarf, vDSOs: 1")
    (lacking,) = result["lacking"]
    assert lacking.startswith("/stray: ")
    assert "no package owns it" in lacking
    store = DirectoryStore(tmp_path / "store")
    (manifest,) = store.manifests()
    assert [(file.package, file.quality) for file in manifest.files[:2]] == [("app", "dwarf"), ("vendor", "dynsym")]
    assert "no debug package in the feed" in manifest.files[1].reason
    assert set(store.build_ids()) == manifest.build_ids()
    assert store.find(binaries.build_id(programs["unshipped"])) is None


@pytest.mark.parametrize(
    ("mount_point", "place", "path", "package"),
    [
        ("/vendor", "bin/app", "/vendor/bin/app", "app"),
        ("/", "bin/app", "/bin/app", "app"),
        ("/", "bin/renamed", "/bin/renamed", None),
    ],
)
def test_a_moved_file_gets_its_debug_data_by_build_id(tmp_path, mount_point, place, path, package):
    """Another package has a program of the same name."""
    (tmp_path / "root/bin").mkdir(parents=True)
    for name in ("decoy", "app"):
        stripped, *_ = binaries.split(compiled(tmp_path / name, f"-g -Dmiddle={name}"))
        run("tar", "-C", tmp_path, "-czf", tmp_path / f"{name}-dbg", f"{name}/stripped/.debug")
    shutil.copy(stripped, tmp_path / "root" / place)
    oetrace("store", "scan", tmp_path / "scan", tmp_path / "root")
    owners = {"/opt/app": "decoy", "/vendor/bin/app": "app"}
    debug_packages = {name: [str(tmp_path / f"{name}-dbg")] for name in owners.values()}
    plan = Plan(str(tmp_path / "scan"), "vendorfs", "board", "1", owners, debug_packages, None, [], False, [])
    (tmp_path / "plan").write_text(json.dumps({"format": 1, **vars(plan), "mount_point": mount_point}))
    oetrace("store", "harvest", tmp_path / "store", tmp_path / "plan")

    store = DirectoryStore(tmp_path / "store")
    ((file,),) = (manifest.files for manifest in store.manifests())
    assert (file.paths, file.package, file.quality) == ([path], package, "dwarf")
    assert store.build_ids() == [binaries.build_id(stripped)]


def test_the_policy_leaves_object_files_alone_and_not_a_program_without_a_build_id(tmp_path):
    (root := tmp_path / "root").mkdir()
    shutil.copy(run(f"{binaries.AARCH64}-gcc", "-print-file-name=crt1.o").strip(), root)
    shutil.copy(compiled(tmp_path / "app", "-Wl,--build-id=none"), root / "app")
    oetrace("store", "add", tmp_path / "store", root, "--name", "product")
    (manifest,) = DirectoryStore(tmp_path / "store").manifests()
    assert [file.paths for file in lacking_symbols(manifest, [])] == [["/app"]]
    assert ["object file" in file.reason for file in manifest.files] == [False, True]


def test_kernel_files_that_ship_with_dwarf_are_listed(tmp_path):
    (root := tmp_path / "root/.debug").mkdir(parents=True)
    whole = {
        name: compiled(tmp_path / name, f"-g -Dmiddle={name}")
        for name in ("app", "packed", "stripped", "kernel", "dbg")
    }
    shutil.copy(whole["app"], root.parent / "app")
    (root.parent / "packed.ko.gz").write_bytes(gzip.compress(whole["packed"].read_bytes()))
    shutil.copy(binaries.split(whole["stripped"])[0], root.parent / "stripped.ko")
    shutil.copy(whole["kernel"], root.parent / "vmlinux-6.18")
    shutil.copy(whole["dbg"], root / "asked-for.ko")
    oetrace("store", "add", tmp_path / "scan", root.parent, "--name", "product")
    plan = Plan(str(tmp_path / "scan"), "product", "board", "1.0", {}, {}, None, [], False, [])
    assert sorted(kernel_files_with_dwarf(plan)) == ["/packed.ko.gz", "/vmlinux-6.18"]
