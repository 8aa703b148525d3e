"""What a product's build may do: leave our class out, start from sstate alone, or use another package format."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from meta_tracing import feed
from oetrace.store.backends.directory import DirectoryStore
from support.commands import oetrace
from support.releases import snapshot
from testbed import CHECKOUT, qemu, yocto

pytestmark = pytest.mark.tier("rebuilds")

MINIMAL = "tracing-test-image-minimal"


def contents(tarball):
    plain = qemu.plain_copy(tarball, tarball.parents[3] / "rootfs.tar")
    with tarfile.open(plain) as archive:
        return {
            member.name: (
                member.get_info(),
                member.isfile() and hashlib.sha256(archive.extractfile(member).read()).digest(),
            )
            for member in archive
        }


def test_symbol_store_alone_rebuilds_no_target_recipe_and_changes_no_file(build):
    image, stem = "core-image-minimal", build.untraced_deploy_folder / f"core-image-minimal-{build.machine_name}.rootfs"
    build.tasks_run_by(image, conf=yocto.UNTRACED)
    before = contents(next(stem.parent.glob(f"{stem.name}.tar.*")))
    ran = build.tasks_run_by(image, conf=yocto.UNTRACED + yocto.NO_HISTORY + 'IMAGE_CLASSES += "symbol-store"')
    assert (image, "symbol_store") in ran
    assert {recipe for recipe, task in ran if task not in ("rm_work", "rm_work_all")} <= {image, "oetrace-native"}
    assert contents(next(stem.parent.glob(f"{stem.name}.tar.*"))) == before

    (manifest,) = DirectoryStore(Path(f"{stem}.symbols")).manifests()
    print(manifest.coverage())
    assert {file.quality for file in manifest.files} == {"dwarf"}
    assert DirectoryStore(Path(f"{stem}.symbols")).find(manifest.kernel.build_id)
    assert "only the kernel hook" in manifest.notes[0]


def test_from_sstate_alone_the_store_and_its_export_are_the_same(build, tmp_path):
    fresh = build.folder / "tmp-fresh"
    shutil.rmtree(fresh, ignore_errors=True)
    ran = build.tasks_run_by(
        MINIMAL, conf=yocto.NO_HISTORY + 'TMPDIR = "${TOPDIR}/tmp-fresh"\nSYMBOL_STORE_EXPORT = "1"'
    )
    assert {recipe for recipe, task in ran if task in ("compile", "install", "package")} == set()
    assert not list(fresh.glob("work/*/glibc/*/packages-split"))
    store = build.deploy_folder_in(fresh.name) / build.image(MINIMAL).store.name
    assert snapshot(store) == snapshot(build.image(MINIMAL).store)

    export = Path(f"{store}.tar.zst")
    oetrace("store", "verify", export)
    oetrace("store", "add", tmp_path / "team", export)
    assert snapshot(tmp_path / "team") == snapshot(store)
    build.tasks_run_by("-c", "symbol_export", MINIMAL)
    assert Path(f"{build.image(MINIMAL).store}.tar.zst").read_bytes() == export.read_bytes()
    shutil.rmtree(fresh)


@pytest.mark.parametrize("kind", ["ipk", "rpm"])
def test_a_feed_of_another_back_end_gives_the_same_store(build, kind):
    """The root file system is the same, so that the package manager of that back end is not needed."""
    store = build.image(MINIMAL).store
    before = snapshot(store)
    conf = f'''{yocto.NO_HISTORY}
PACKAGE_CLASSES:append = " package_ipk package_rpm"
IMAGE_PKGTYPE:task-symbol-store = "{kind}"
do_symbol_store[recrdeptask] = "do_package_write_{kind}"
do_symbol_store[depends] = "virtual/kernel:do_package_write_{kind}"
'''
    if build.is_offline:
        conf += 'ASSUME_PROVIDED += "opkg-utils-native"\nHOSTTOOLS += "rpmbuild"\n'
        conf += f'OPKGBUILDCMD = "{CHECKOUT}/recipes-tests/offline/pack-ipk"\n'
        conf += 'PACKAGECONFIG:pn-nativesdk-libsolv = ""\n'  # Or resolving the image's SDK needs rpm's recipe.
    # The plan says which packages were read, and rm_work leaves the folder that it is in.
    assert (MINIMAL, "symbol_store") in build.tasks_run_by("-c", "symbol_store", MINIMAL, conf=conf)
    (plan,) = build.deploy_folder.parents[2].glob(f"work/*/{MINIMAL}/*/temp/symbol-store-plan.json")
    debug_packages = {path for paths in json.loads(plan.read_text())["debug_packages"].values() for path in paths}
    assert len(debug_packages) > 10
    assert {Path(path).suffix for path in debug_packages} == {f".{kind}"}
    (package,) = feed.files_by_package(str(build.deploy_folder.parents[1] / kind), kind)["tracing-workload-dbg"]
    assert b"\x28\xb5\x2f\xfd" in Path(package).read_bytes(), "it is not compressed with zstd"
    assert snapshot(store) == before
