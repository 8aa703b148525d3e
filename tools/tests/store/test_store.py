"""`oetrace store add`, `find` and `list`."""

import errno
import hashlib
import json
import os
import random
import shutil
import subprocess
import zlib

import pytest

from oetrace.binaries.elf import ElfFile, Quality
from oetrace.cli.main import main
from oetrace.store.backends.directory import DirectoryStore
from support import binaries
from support.binaries import compiled, run
from support.commands import OETRACE, oetrace, refusal
from support.releases import snapshot


def assert_holds_whole(store, program):
    build_id = binaries.build_id(program)
    path = store / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    assert oetrace("store", "find", store, build_id).stdout == f"{path}\n"
    assert path.with_suffix("").samefile(path)
    with ElfFile.open(path) as stored, ElfFile.open(program) as original:
        assert stored.quality == Quality.DWARF
        assert stored.has_code is True
        assert stored.segments == original.segments
    checksums = json.loads((store / "checksums" / build_id[:2] / f"{build_id[2:]}.json").read_text())
    assert checksums["debug"] == [f"crc32:{zlib.crc32(path.read_bytes()):08x}:{path.stat().st_size}"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    program = compiled(tmp_path_factory.mktemp("program"))
    binaries.split(program)
    return program


@pytest.fixture
def tree(program, tmp_path):
    shutil.copytree(program.parent / "stripped", tmp_path / "tree/usr/bin")
    return tmp_path / "tree"


def test_equal_inputs_give_equal_bytes_in_any_order(program, tree, tmp_path):
    halves = [tree / "usr/bin/t", tree / "usr/bin/.debug/t"]
    oetrace("store", "add", tmp_path / "one", *halves)
    oetrace("store", "add", tmp_path / "two", *reversed(halves), *halves)
    assert_holds_whole(tmp_path / "one", program)
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "two")


def test_a_poorer_file_never_replaces_a_richer_one(program, tree, tmp_path):
    oetrace("store", "add", tmp_path / "store", program)
    before = snapshot(tmp_path / "store")
    assert "0 files added, 2 already there" in oetrace("store", "add", tmp_path / "store", tree).stderr
    assert snapshot(tmp_path / "store") == before


def packed(tree, kind):
    path = tree.with_name("package")
    if kind.startswith("deb"):
        (tree / "DEBIAN").mkdir(mode=0o755)
        (tree / "DEBIAN/control").write_text(
            "Package: t\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n"
        )
        run("dpkg-deb", "--root-owner-group", f"-Z{kind[4:]}", "--build", tree, path)
    elif kind.startswith("ipk"):
        program, payload = kind[4:], "data.tar." + kind[4:7]
        (tree.parent / "debian-binary").write_text("2.0\n")
        run("tar", "-C", tree, "-I", program, "-cf", tree.parent / payload, ".")
        run("ar", "rc", path, "debian-binary", payload, cwd=tree.parent)
    elif kind.startswith("rpm"):
        spec = "Name: t\nVersion: 1\nRelease: 1\nSummary: t\nLicense: MIT\nAutoReqProv: no\n"
        (tree.parent / "t.spec").write_text(spec + "%description\nt\n%files\n/usr\n")
        settings = [f"_topdir {tree.parent}", f"_dbpath {tree.parent}/db", f"_binary_payload w1.{kind[4:]}"]
        defines = [f"--define={setting}" for setting in [*settings, "_build_id_links none"]]
        run("rpmbuild", "-bb", "--quiet", *defines, "--buildroot", tree, tree.parent / "t.spec")
        next(tree.parent.glob("RPMS/*/*.rpm")).rename(path)
    else:
        run("tar", "-C", tree, f"--{kind[4:]}", "-cf", path, ".")
    return path


@pytest.mark.parametrize(
    "kind", ["deb-xz", "deb-zstd", "ipk-zstd", "ipk-lz4", "rpm-gzdio", "rpm-zstdio", "tar-gzip", "tar-bzip2"]
)
def test_packages_and_tarballs(program, tree, tmp_path, kind):
    package = packed(tree, kind)
    oetrace("store", "add", tmp_path / "store", package)
    assert_holds_whole(tmp_path / "store", program)
    package.write_bytes(package.read_bytes()[:-200])
    assert "damaged" in refusal("store", "add", tmp_path / "other", package)


def test_a_root_file_system_gets_a_manifest(program, tree, tmp_path):
    shutil.rmtree(tree / "usr/bin/.debug")
    os.link(tree / "usr/bin/t", tree / "usr/bin/u")
    (tree / "usr/bin/host").symlink_to("/bin/sh")
    shutil.copy(compiled(tmp_path / "anonymous", "-Wl,--build-id=none"), tree / "usr/bin/anonymous")
    path = oetrace("store", "add", tmp_path / "store", tree, program, "--name", "../my image").stdout.strip()
    assert os.path.dirname(path) == str(tmp_path / "store/manifests")
    with open(path) as file:
        anonymous, named = json.load(file)["files"]
    assert (named["paths"], named["quality"]) == (["/usr/bin/t", "/usr/bin/u"], "dwarf")
    assert named["sha256"] == hashlib.sha256((tree / "usr/bin/t").read_bytes()).hexdigest()
    assert anonymous["build_id"] is None
    assert "--build-id" in anonymous["reason"]
    assert "1 of 2 ELF files with DWARF" in oetrace("store", "list", tmp_path / "store").stdout


def test_stores_merge_by_hard_link_with_their_manifests(store, tmp_path):
    oetrace("store", "add", tmp_path / "team", store)
    assert snapshot(tmp_path / "team") == snapshot(store)
    path = next(store.glob(".build-id/*/*.debug"))
    assert path.samefile(tmp_path / "team" / path.relative_to(store))


def test_several_writers_at_once(program, tree, tmp_path):
    halves = [tree / "usr/bin/t", tree / "usr/bin/.debug/t"] * 3
    writers = [subprocess.Popen([*OETRACE, "store", "add", tmp_path / "store", half]) for half in halves]
    assert [writer.wait() for writer in writers] == [0] * 6
    assert_holds_whole(tmp_path / "store", program)


@pytest.mark.parametrize("lacking", [None, "O_TMPFILE", "sendfile", "link"])
def test_large_files_keep_their_order_and_get_the_right_checksums(program, tmp_path, monkeypatch, lacking):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "not on this file system")

    if lacking:
        monkeypatch.setattr(os, lacking, 0 if lacking == "O_TMPFILE" else refuse)
    (folder := tmp_path / "files").mkdir()
    old_id, generator, firsts = bytes.fromhex(binaries.build_id(program)), random.Random(1), {}
    for number, size in enumerate([1 << 25, (1 << 25) + 1, 1 << 20, 1 << 17]):
        new_id = generator.randbytes(len(old_id))
        for twin in "ab":
            head = program.read_bytes().replace(old_id, new_id)
            (folder / f"{number}{twin}").write_bytes(content := head + generator.randbytes(size - len(head)))
            firsts.setdefault(new_id.hex(), content)
    assert main(["store", "add", str(tmp_path / "store"), str(folder)]) == 0
    store = DirectoryStore(tmp_path / "store")
    assert [store.find(build_id).read_bytes() == content for build_id, content in firsts.items()] == [True] * 4
    assert list(store.faults()) == []
    assert not (store.root / ".staging").exists()


def test_bad_input_is_refused_with_its_cause(program, store, tmp_path):
    (tmp_path / "cut").write_bytes(program.read_bytes()[:3000])
    new = tmp_path / "new"
    assert "cut short" in refusal("store", "add", new, tmp_path / "cut")
    assert "not an ELF file" in refusal("store", "add", new, program.with_suffix(".c"))
    assert "does not exist" in refusal("store", "add", new, tmp_path / "absent")
    assert "the store comes first" in refusal("store", "add", program, new)
    assert "not a Build ID" in refusal("store", "find", store, "../../etc")
    assert "no file with Build ID" in refusal("store", "find", store, "00" * 20, status=1)
    assert "is not a store" in refusal("store", "list", program.parent)
    (new / "store.json").write_text('{"format": 2}')
    assert "upgrade oetrace" in refusal("store", "list", new)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": 7}, "image must be text, but is 7"),
        ({"files": {}}, "files must be a list, but is an object"),
        ({"files": [{"paths": ["/a", None]}]}, "files[0].paths[1] must be text, but is null"),
        ({"kernel": {"build_id": None}}, "kernel.quality is missing"),
        ({"kernel": {"build_id": None, "quality": "DWARF."}}, "kernel.quality must be one of dwarf, symtab, dynsym"),
        ({"kernel": {"build_id": "../x", "quality": "none"}}, "'../x' is not a Build ID"),
    ],
)
def test_a_wrong_value_in_a_manifest_is_named(program, tmp_path, change, message):
    oetrace("store", "add", tmp_path / "store", program)
    (tmp_path / "store/manifests").mkdir(exist_ok=True)
    (tmp_path / "store/manifests/a.json").write_text(json.dumps({"format": 1, "image": "a", "later": 1, **change}))
    assert message in refusal("store", "list", tmp_path / "store")
