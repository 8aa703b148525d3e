"""--store with what a developer has just built: an ELF file, a directory of them, or a Yocto build directory."""

import json
import os
import shutil

import pytest

from oetrace.base.errors import OetraceError
from oetrace.binaries.elf import Quality
from oetrace.store import file_index
from oetrace.store.backends import files
from oetrace.store.opening import open_source
from support import binaries
from support.binaries import build_id, compiled, run
from support.commands import folded, oetrace, refusal
from support.samples import recording


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that were searched for Build IDs."""
    names, search = [], file_index._build_ids_in
    monkeypatch.setattr(file_index, "_build_ids_in", lambda path: names.append(path.name) or search(path))
    return names


@pytest.fixture
def build(tmp_path):
    for directory in ("conf", "tmp/sstate-control", "tmp/deploy/deb/cortexa57"):
        (tmp_path / "build" / directory).mkdir(parents=True)
    (tmp_path / "build/conf/bblayers.conf").touch()
    return tmp_path / "build"


def packaged(build, name, version="1.0-r0"):
    """A program, of which the feed has the stripped file and the debug file."""
    program = compiled(build.parent / name, f"-g -Dmiddle={name}")
    for package, half in zip((name, f"{name}-dbg"), binaries.split(program), strict=True):
        path = build / f"tmp/deploy/deb/cortexa57/{package}_{version}_arm64.deb"
        run("tar", "-czf", path, "-C", half.parent, half.name)
    return program


def test_one_file_names_its_own_frames_alone(plugin):
    stacks = folded(recording("fp"), "--store", plugin)
    assert stacks.through("plugin_hot") > 0
    assert stacks.through("dsp::crc_leaf") == 0


def test_a_file_of_the_same_name_from_another_build_is_not_used(plugin, tmp_path):
    shutil.copy(compiled(tmp_path / "other", "-g -Dmiddle=plugin_hot"), tmp_path / "other/plugin.so")
    assert folded(recording("fp"), "--store", tmp_path / "other").through("plugin_hot") == 0


@pytest.mark.parametrize("digits", [32, 64])
def test_an_id_that_perf_padded_or_cut(tmp_path, digits):
    program = compiled(tmp_path, f"-g -Wl,--build-id=0x{'12' * (digits // 2)}")
    assert open_source(program).find(build_id(program)[:40].ljust(40, "0")) == program


def test_a_second_look_opens_only_what_has_changed(tmp_path, opened):
    (directory := tmp_path / "out").mkdir()
    old, new = (compiled(tmp_path / name, f"-g -Dmiddle={name}") for name in ("old", "new"))
    (directory / "notes.txt").write_text("text")
    shutil.copy2(old, directory / "app")
    assert open_source(directory).find(build_id(old)) == directory / "app"
    assert sorted(opened) == ["app", "notes.txt"]

    # As a reproducible build replaces it: at the same size and modification time.
    shutil.copy(new, directory / "app")
    shutil.copystat(old, directory / "app")
    source = open_source(directory)
    assert (source.find(build_id(old)), source.find(build_id(new))) == (None, directory / "app")
    assert opened[2:] == ["app"]


def test_a_file_that_is_cut_short_is_named_as_the_cause(tmp_path):
    wanted = build_id(program := compiled(tmp_path))
    os.truncate(program, program.stat().st_size - 100)
    assert "cut short" in refusal("store", "find", program, wanted, status=1)


def test_links_and_pipes_are_passed_over(plugin, tmp_path):
    (tmp_path / "link").symlink_to(plugin)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    assert "has no sound ELF file with a Build ID" in refusal("report", recording("fp"), "--store", tmp_path)


def test_too_many_files_are_refused_before_any_is_opened(tmp_path, opened, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    for name in "abc":
        (tmp_path / name).touch()
    with pytest.raises(OetraceError, match="has more than 2 files"):
        open_source(tmp_path).connect()
    assert opened == []


def test_the_feed_is_opened_only_as_far_as_needed(build, opened):
    packaged(build, "older", "2.0-r0")
    program = packaged(build, "newer")
    for _ in range(2):
        debug, shipped = open_source(build).look_up(build_id(program)).files
        assert debug.quality == Quality.DWARF
        assert shipped.has_code is True
        assert opened == ["newer_1.0-r0_arm64.deb", "newer-dbg_1.0-r0_arm64.deb"]


def test_a_damaged_package_does_not_hide_the_others(build):
    program = packaged(build, "app")
    (build / "tmp/deploy/deb/cortexa57/half-written_1.0-r0_arm64.deb").write_bytes(b"!<arch>\ndebian-binary")
    assert open_source(build).look_up(build_id(program)).files[0].quality == Quality.DWARF


def test_devtools_workspace(build, tmp_path):
    program = compiled(tmp_path / "work/image/usr/bin")
    (tree := tmp_path / "my app").mkdir()
    (tree / "oe-workdir").symlink_to(tmp_path / "work")
    (build / "workspace/appends").mkdir(parents=True)
    (build / "workspace/appends/app_1.0.bbappend").write_text(f'inherit externalsrc\nEXTERNALSRC:pn-app = "{tree}"\n')
    assert open_source(build).find(build_id(program)) == program


def test_a_history_outside_the_build_directory_gives_its_manifests(build, releases):
    (build / "tmp/symbol-receipts").mkdir()
    (build / "tmp/symbol-receipts/image.json").write_text(json.dumps({"store": str(releases[0])}))
    assert "plugin.cpp" in oetrace("symbolize", "--store", build, "--image", "1", "plugin.so", "0x620").stdout


def test_a_build_directory_with_nothing_built_says_so(build):
    assert "has no store and no packages" in refusal("report", recording("fp"), "--store", build)


def test_sources_that_were_asked_for_and_not_found_are_reported(plugin, tmp_path):
    (tmp_path / "empty").mkdir()
    said = oetrace("store", "add", tmp_path / "store", plugin, "--sources", tmp_path / "empty").stderr
    assert f"no sources were stored: there is no file in {tmp_path / 'empty'}" in said


def test_the_directory_that_a_program_was_built_in_stands_for_itself(tmp_path):
    (app := tmp_path / "app").mkdir()
    (app / "main.c").write_text("int main(void) { return 0; }\n")
    (app / ".env").write_text("TOKEN=secret\n")
    run("gcc", "-g", "-Wl,--build-id", "-o", "main", "main.c", cwd=app)
    said = oetrace("store", "add", tmp_path / "store", app / "main", "--sources", app).stderr
    assert said == "1 file added, 0 already there\n"
    stored = b"".join(path.read_bytes() for path in (tmp_path / "store/sources").rglob("*") if path.is_file())
    assert f'"{app}/main.c"'.encode() in stored
    assert b"secret" not in stored
    assert b"\x7fELF" not in stored


def test_the_whole_machine_is_no_directory_of_sources(plugin, tmp_path):
    assert "would store every file" in refusal("store", "add", tmp_path / "store", plugin, "--sources", "/")
    assert not (tmp_path / "store").exists()
