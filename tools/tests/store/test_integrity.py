"""Damage to a store or to the cache never becomes a wrong name."""

import random
import shutil

import pytest

from oetrace import api
from oetrace.cli.main import main
from oetrace.store.backends.directory import DirectoryStore
from oetrace.symbolize.adapter.bare_lines import BareLines
from support import binaries
from support.commands import STACK_A, folded, oetrace
from support.samples import recording


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/oetrace"


def misspell(path, name):
    assert name in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(name, name[:-1] + b"s"))


@pytest.mark.parametrize("is_indexed", [False, True], ids=["before its first use", "after it"])
def test_a_stored_file_that_has_changed_names_nothing_until_it_is_mended(root, store, tmp_path, cache, is_indexed):
    copy, plugin = shutil.copytree(store, tmp_path / "store", symlinks=True), root / "opt/a64-fp/plugin.so"
    if is_indexed:
        assert folded(recording("fp"), "--store", copy).ending(STACK_A) == 596
    misspell(path := DirectoryStore(copy).debug_path(binaries.build_id(plugin)), b"mix_inner")
    stacks = folded(recording("fp"), "--store", copy)
    assert "mix_inne" not in "".join(stacks)
    assert f"{path} is not as it was stored" in stacks.messages

    assert folded(recording("fp"), "--store", copy, "--store", store).ending(STACK_A) == 596
    path.unlink()
    oetrace("store", "add", copy, plugin)
    assert folded(recording("fp"), "--store", copy).ending(STACK_A) == 596


def test_a_changed_file_without_a_checksum_does_not_spoil_the_cache(root, store, tmp_path, cache):
    tree = shutil.copytree(store / ".build-id", tmp_path / "debug/.build-id", symlinks=True).parent
    misspell(DirectoryStore(tree).debug_path(binaries.build_id(root / "opt/a64-fp/plugin.so")), b"mix_inner")
    assert folded(recording("fp"), "--store", tree).ending("mix_innes") == 596
    assert folded(recording("fp"), "--store", store).ending(STACK_A) == 596


@pytest.mark.parametrize("form", ["store", "export"])
def test_any_block_of_the_cache_may_be_overwritten(store, tmp_path, cache, form):
    oetrace("store", "export", store, "-o", tmp_path / "export")
    source, generator = store if form == "store" else tmp_path / "export", random.Random(1)

    def stacks():
        return api.load_trace(recording("fp"), api.open_store(source)).stacks()

    expected = stacks()
    for _ in range(30):
        path = generator.choice(sorted(path for path in cache.rglob("*") if path.is_file()))
        with path.open("r+b") as file:
            file.seek(generator.randrange(path.stat().st_size) // 512 * 512)
            file.write(generator.choice([bytes(512), generator.randbytes(512)]))
        assert stacks() == expected, path


def test_a_failure_to_read_lines_is_reported_and_not_cached(tmp_path, stored, cache, monkeypatch, capsys):
    program = binaries.compiled(tmp_path, source=".text\n.globl main\nmain:\n\tret\n", suffix=".S")
    start = int(next(row for row in binaries.run("llvm-nm", program).splitlines() if row.endswith(" main"))[:16], 16)
    command = ["symbolize", "--store", str(stored(program)), binaries.build_id(program), hex(start)]
    with monkeypatch.context() as patch:
        patch.setattr(BareLines, "_read_unit", lambda *_: [][0])
        assert main(command) == 0
    assert "a part of its line table cannot be read" in capsys.readouterr().err
    assert oetrace(*command).stdout.endswith("t.S:4\n\n")
