"""The harvest that the symbol-store class runs, on a feed made here."""

import json
import shutil

from oetrace.store.layout import Store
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
    assert (lacking.startswith("/stray: "), "no package owns it" in lacking) == (True, True)
    store = Store(tmp_path / "store")
    (manifest,) = store.manifests()
    assert [(file.package, file.quality) for file in manifest.files[:2]] == [("app", "dwarf"), ("vendor", "dynsym")]
    assert "no debug package in the feed" in manifest.files[1].reason
    assert set(store.build_ids()) == manifest.build_ids()
    assert store.find(binaries.build_id(programs["unshipped"])) is None
