"""What we report as stored is on the disk. strace shows the order of the calls on which that depends."""

import errno
import os
import re
import sys

import pytest

from oetrace.cli.main import main
from support import binaries, needs
from support.commands import OETRACE, oetrace


@pytest.fixture(autouse=True)
def _strace():
    needs.program("strace")


@pytest.fixture
def calls(tmp_path):
    """Runs a command, and gives its syncs and the names that it made, each as the call and the path."""

    def run(*arguments):
        wanted = "trace=/^(sync|syncfs|fsync|rename.*|link.*)$"
        oetrace(*arguments, program=["strace", "-fyz", "-qq", "-e", wanted, "-o", tmp_path / "calls", *OETRACE])
        found = re.findall(
            rf"(syncfs|fsync|sync|rename|link)\w*\(.*{tmp_path}/?([^\">]*)", (tmp_path / "calls").read_text()
        )
        return [f"{call.replace('link', 'rename')} {path}" for call, path in found]

    return run


def first(calls, start):
    return next(number for number, call in enumerate(calls) if call.startswith(start))


@pytest.mark.parametrize("source", ["root", "store"])
def test_one_sync_comes_after_the_files_and_before_the_manifests(calls, root, team, tmp_path, source):
    made = calls("store", "add", tmp_path / "new", *([root, "--name", "image"] if source == "root" else [team]))
    assert made.count("syncfs new") == 1
    sync, manifest = made.index("syncfs new"), first(made, "rename new/manifests/")
    files = [n for n, call in enumerate(made) if re.match(r"rename new/(\.build-id|sources|checksums/../)", call)]
    assert max(files) < sync
    assert made[sync + 1 : manifest + 3] == [
        "fsync new/.staging/small",
        made[manifest],
        "fsync new/manifests",
        "fsync new",
    ]
    assert sum(call.startswith("fsync") for call in made[:sync]) == 1  # store.json


def test_loose_files_are_synced_before_success_is_reported(calls, plugin, tmp_path):
    assert calls("store", "add", tmp_path / "new", plugin)[-1] == "syncfs new"


def test_a_file_is_synced_before_it_replaces_that_of_an_earlier_run(calls, tmp_path):
    stripped, debug = binaries.split(binaries.compiled(tmp_path / "build"))
    name = f"{binaries.build_id(debug)[2:]}.debug"
    assert f"fsync both/.staging/{name}" not in calls("store", "add", tmp_path / "both", debug, stripped)
    oetrace("store", "add", tmp_path / "new", debug)
    made = calls("store", "add", tmp_path / "new", stripped)
    assert made[first(made, "rename new/.build-id/") - 1] == f"fsync new/.staging/{name}"


def test_an_export_and_a_tree(calls, releases, tmp_path):
    (tmp_path / "out").mkdir()
    made = calls("store", "export", releases[0], "-o", tmp_path / "out/export")
    assert made[0].startswith("fsync out/.oetrace-")
    assert made[1:] == ["rename out/export", "fsync out"]
    assert calls("store", "export", releases[0], "--layout", "perf", "-o", tmp_path / "tree")[-1] == "syncfs tree"


def test_a_python_without_ctypes_syncs_everything(plugin, tmp_path, monkeypatch):
    syncs = []
    monkeypatch.setitem(sys.modules, "ctypes", None)
    monkeypatch.setattr(os, "sync", lambda: syncs.append("sync"))
    assert (main(["store", "add", str(tmp_path / "new"), str(plugin)]), syncs) == (0, ["sync"])


def test_a_disk_that_fails_to_sync_is_no_success(plugin, tmp_path, monkeypatch, capsys):
    def fail(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(os, "fsync", fail)
    assert main(["store", "add", str(tmp_path / "new"), str(plugin)]) == 2
    assert capsys.readouterr().err.endswith(": Input/output error\n")
