"""A directory that is given several layouts or codes under one Build ID."""

import json
import shutil
from itertools import permutations

import pytest

from oetrace.cli.main import main
from oetrace.store.backends.directory import DirectoryStore
from oetrace.store.candidate import Candidate
from oetrace.store.writer import StoreWriter
from support import binaries
from support.binaries import X86_64, run
from support.releases import ask, served, snapshot
from support.variants import BUILD_ID, FUNCTIONS, changed, names_of

NO_NAMES = [None] * len(FUNCTIONS)
DIFFERENT_CODE = f"files with different code have the Build ID {BUILD_ID}"


def store_command(*arguments):
    return main(["store", *map(str, arguments)])


def filled(root, files):
    writer = StoreWriter(root)
    for file in files:
        writer.add(Candidate.inspect(file))
    return writer.store


def root_with(folder, **files):
    folder.mkdir()
    for name, file in files.items():
        shutil.copy(file, folder / name)
    return folder


def test_the_shipped_file_lies_beside_the_whole_one_in_any_order(builds, tmp_path):
    orders = permutations([builds.built, builds.stripped, builds.shipped])
    first, *others = (filled(tmp_path / str(number), files) for number, files in enumerate(orders))
    assert [path.read_bytes() for path in first.paths_of(BUILD_ID)] == [
        builds.built.read_bytes(),
        builds.shipped.read_bytes(),
    ]
    assert [snapshot(other.root) == snapshot(first.root) for other in others] == [True] * 5


def test_two_codes_in_two_stores_name_neither(builds, tmp_path):
    stores = [filled(tmp_path / str(number), [file]).root for number, file in enumerate([builds.built, builds.twin])]
    for order in permutations(stores):
        names, reason = names_of(tmp_path, list(order), builds.built, builds.built)
        assert names == NO_NAMES
        assert DIFFERENT_CODE in reason
    assert names_of(tmp_path, [stores[0], builds.built], builds.built, builds.built) == (FUNCTIONS, "")


def test_halves_of_two_codes_name_neither_in_any_order(builds, tmp_path, capsys):
    twin_stripped, twin_debug = binaries.split(changed(builds.twin, "halved", "true"), X86_64)
    for number, files in enumerate(
        order
        for given in ([builds.debug, builds.stripped, twin_stripped], [builds.debug, builds.stripped, twin_debug])
        for order in permutations(given)
    ):
        store = filled(tmp_path / str(number), files)
        assert capsys.readouterr().err.count(f"warning: {DIFFERENT_CODE}") == 1, files
        names, reason = names_of(tmp_path, [store.root], builds.stripped, builds.built)
        assert names == NO_NAMES, files
        assert DIFFERENT_CODE in reason, files
        assert list(store.faults()) == [], files


def test_a_richer_debug_file_of_other_code_takes_the_first_place(builds, tmp_path):
    run("objcopy", "--only-keep-debug", builds.larger, debug := tmp_path / "larger.debug")
    poorer = changed(builds.built, "without-dwarf", "strip", "-g")
    store = filled(tmp_path / "store", [poorer, debug])
    assert list(store.faults()) == []
    assert not store.executable_path(BUILD_ID).exists()
    assert names_of(tmp_path, [store.root], poorer, builds.built) == (FUNCTIONS, "")


def test_the_wrong_code_can_be_deleted(builds, tmp_path):
    store = filled(tmp_path / "store", [builds.built, builds.twin])
    next(path for path in store.paths_of(BUILD_ID) if path.read_bytes() == builds.twin.read_bytes()).unlink()
    assert snapshot(filled(store.root, [builds.built]).root) == snapshot(filled(tmp_path / "new", [builds.built]).root)


def test_damage_is_not_taken_for_other_code(builds, tmp_path):
    store = filled(tmp_path / "store", [builds.built])
    sound, content = snapshot(store.root), bytearray(builds.built.read_bytes())
    content[binaries.loaded_code(builds.built)[2]] ^= 1
    store.debug_path(BUILD_ID).write_bytes(content)
    assert snapshot(filled(store.root, [builds.built]).root) == sound


@pytest.mark.parametrize("fault", ["has changed", "is missing"])
def test_a_damaged_variant_is_reported_and_not_used(builds, tmp_path, capsys, fault):
    store = filled(tmp_path / "store", [builds.built, builds.shipped])
    (variant,) = store.variant_paths(BUILD_ID)
    variant.write_bytes(variant.read_bytes().replace(b"acme", b"ACME"))
    if fault == "is missing":
        variant.unlink()
    assert list(store.faults()) == [f"{variant} {fault}"]
    assert names_of(tmp_path, [store.root], builds.shipped, builds.built)[0] == NO_NAMES
    assert f"{variant} is not as it was stored" in capsys.readouterr().err
    assert store_command("export", store.root, "-o", tmp_path / "export") != 0
    variant.unlink(missing_ok=True)
    assert list(filled(store.root, [builds.shipped]).faults()) == []


def test_prune_takes_variants_with_their_build_id(builds, tmp_path):
    store, root = tmp_path / "store", root_with(tmp_path / "root", meter=builds.shipped)
    assert store_command("add", store, root, builds.built, "--name", "product") == 0
    before, (variant,) = snapshot(store), DirectoryStore(store).variant_paths(BUILD_ID)
    variant.with_suffix(".crc32-00000000-0").touch()  # As a killed writer leaves one.
    assert (store_command("prune", store), snapshot(store)) == (0, before)
    assert store_command("prune", store, "--image", "product") == 0
    assert [path for path in snapshot(store) if len(path.parts) > 1] == []


def harvested(tmp_path, capsys, root, debug_file):
    run("tar", "-C", debug_file.parent, "-cf", tmp_path / "meter-dbg", debug_file.name)
    plan = {"format": 1, "scan": str(tmp_path / "scan"), "image": "product", "machine": "board", "release": "1"}
    plan |= {"owners": {"/meter": "meter"}, "debug_packages": {"meter": [str(tmp_path / "meter-dbg")]}}
    plan |= {"kernel_symbols": None, "kernel_packages": [], "bundles_initramfs": False, "allowed": []}
    (tmp_path / "plan").write_text(json.dumps(plan))
    assert store_command("scan", tmp_path / "scan", root) == 0
    assert store_command("harvest", tmp_path / "store", tmp_path / "plan") == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("symbols", ["debug", "built"])
def test_an_image_with_two_layouts(builds, tmp_path, capsys, symbols):
    root = root_with(tmp_path / "root", meter=builds.shipped, copy=builds.stripped)
    assert harvested(tmp_path, capsys, root, getattr(builds, symbols))["coverage"].startswith("2 of 2 ELF files with")
    for ran in (builds.shipped, builds.stripped):
        assert names_of(tmp_path, [tmp_path / "store"], ran, builds.built) == (FUNCTIONS, "")
    assert store_command("export", tmp_path / "store", "--layout", "sysroot", "-o", tmp_path / "sysroot") == 0
    for name in ("meter", "copy"):
        assert Candidate.inspect(tmp_path / "sysroot" / name).layout == Candidate.inspect(root / name).layout


def test_an_image_with_two_codes_lacks_their_symbols(builds, tmp_path, capsys):
    root = root_with(tmp_path / "root", meter=builds.stripped, twin=builds.twin)
    reason = f"{DIFFERENT_CODE}: link each with -Wl,--build-id=sha1"
    assert harvested(tmp_path, capsys, root, builds.debug)["lacking"] == [f"/meter: {reason}", f"/twin: {reason}"]


def test_debuggers_get_the_shipped_file_and_never_one_of_two_codes(builds, tmp_path):
    store, tree = filled(tmp_path / "store", [builds.built, builds.shipped]), tmp_path / "tree"

    def answers(url):
        """Of the server, and of a static tree."""
        assert store_command("export", store.root, "--layout", "debuginfod", "-o", tree) == 0
        static = {str(path): content for path, content in snapshot(tree / "buildid" / BUILD_ID).items()}
        assert all(ask(url, f"/buildid/{BUILD_ID}/{name}") == (200, content) for name, content in static.items())
        statuses = {ask(url, f"/buildid/{BUILD_ID}/{name}")[0] for name in ("debuginfo", "executable", "section/.text")}
        listed = json.loads(static["variants.json"])["variants"]
        return static.get("debuginfo"), static.get("executable"), statuses, len(listed)

    with served(store.root) as url:
        assert answers(url) == (builds.built.read_bytes(), builds.shipped.read_bytes(), {200}, 2)
        filled(store.root, [builds.twin])
        assert answers(url) == (None, None, {404}, 3)
