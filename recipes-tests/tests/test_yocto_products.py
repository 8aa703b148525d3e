"""What a product's build may do: leave our class out, start from sstate alone, or have a vendor's kernel."""

import gzip
import hashlib
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from meta_tracing import feed
from oetrace.elf import ElfFile, Quality
from oetrace.store.layout import Store
from support.commands import oetrace
from support.releases import snapshot
from testbed import CHECKOUT, qemu, yocto
from testbed.machines import QEMUARM64

MINIMAL, INITRAMFS = "tracing-test-image-minimal", "tracing-test-initramfs"
NO_HISTORY = 'SYMBOL_STORE_DIR = ""\n'


def built(build, *arguments, conf):
    """The recipes and tasks that ran, not counting those from sstate."""
    result = build.bitbake(*arguments, conf=conf)
    assert result.returncode == 0, result.stdout[-6000:]
    return set(re.findall(r"Running task \d+ of \d+ \(.*/([^/_]+?)(?:_[^/]*)?\.bb:do_(\w+)\)", result.stdout))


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
    image, stem = "core-image-minimal", build.untraced_deploy_folder / "core-image-minimal-qemuarm64.rootfs"
    built(build, image, conf=yocto.UNTRACED)
    before = contents(next(stem.parent.glob(f"{stem.name}.tar.*")))
    ran = built(build, image, conf=yocto.UNTRACED + NO_HISTORY + 'IMAGE_CLASSES += "symbol-store"')
    assert (image, "symbol_store") in ran
    assert {recipe for recipe, task in ran if task not in ("rm_work", "rm_work_all")} <= {image, "oetrace-native"}
    assert contents(next(stem.parent.glob(f"{stem.name}.tar.*"))) == before

    (manifest,) = Store(Path(f"{stem}.symbols")).manifests()
    print(manifest.coverage())
    assert {file.quality for file in manifest.files} == {"dwarf"}
    assert Store(Path(f"{stem}.symbols")).find(manifest.kernel.build_id)
    assert "only the kernel hook" in manifest.notes[0]


def test_from_sstate_alone_the_store_and_its_export_are_the_same(build, tmp_path):
    fresh = build.deploy_folder.parents[3] / "tmp-fresh"
    shutil.rmtree(fresh, ignore_errors=True)
    ran = built(build, MINIMAL, conf=NO_HISTORY + 'TMPDIR = "${TOPDIR}/tmp-fresh"\nSYMBOL_STORE_EXPORT = "1"')
    assert {recipe for recipe, task in ran if task in ("compile", "install", "package")} == set()
    assert not list(fresh.glob("work/*/glibc/*/packages-split"))
    store = fresh / "deploy/images/qemuarm64" / build.image(MINIMAL).store.name
    assert snapshot(store) == snapshot(build.image(MINIMAL).store)

    export = Path(f"{store}.tar.zst")
    oetrace("store", "verify", export)
    oetrace("store", "add", tmp_path / "team", export)
    assert snapshot(tmp_path / "team") == snapshot(store)
    built(build, "-c", "symbol_export", MINIMAL, conf="")
    assert Path(f"{build.image(MINIMAL).store}.tar.zst").read_bytes() == export.read_bytes()
    shutil.rmtree(fresh)


def cpio_with_a_console():
    """OE-Core's initramfs has no /dev/console, and without any output Dropbear's start script fails."""
    archive = b""
    for name, mode, major, minor in [("dev/console", 0o020600, 5, 1), ("TRAILER!!!", 0, 0, 0)]:
        fields = (0, mode, 0, 0, 1, 0, 0, 0, 0, major, minor, len(name) + 1, 0)
        archive += f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
        archive += bytes(-len(archive) % 4)
    return archive


@pytest.fixture(scope="module")
def deployed(build):
    conf = f"""
        TMPDIR = "${{TOPDIR}}/tmp-vendor"
        KERNEL_CLASSES:prepend = "tracing-test-vendor-kernel "
        TRACING_KERNEL_FEATURES = "perf debug-info"
        INITRAMFS_IMAGE = "{INITRAMFS}"
        INITRAMFS_IMAGE_BUNDLE = "1"
        SYMBOL_STORE_SOURCES = "1"
    """
    built(build, INITRAMFS, "core-image-minimal", conf=NO_HISTORY + re.sub(r"\n +", "\n", conf))
    return build.deploy_folder.parents[3] / "tmp-vendor/deploy/images/qemuarm64"


class TestAVendorsKernelWithABundledInitramfs:
    def test_the_store_has_the_kernel_that_boots_and_everything_that_runs(self, deployed, tmp_path):
        kernel, store = deployed / "Image-initramfs-qemuarm64.bin", deployed / f"{INITRAMFS}-qemuarm64.symbols"
        (console := tmp_path / "console.cpio").write_bytes(cpio_with_a_console())
        with qemu.boot(QEMUARM64, kernel, console, tmp_path / "console.log") as guest:
            # Not modprobe: Debian's depmod, which the offline build uses, skips modules in gzip.
            guest.run("zcat $(find /lib/modules -name dummy.ko.gz) >/tmp/dummy.ko && insmod /tmp/dummy.ko")
            verdicts = oetrace("doctor", "cpu", *guest.record_options, "--store", store, status=1).stdout
            module = guest.get("/tmp/dummy.ko", tmp_path / "dummy.ko")
            assert "tracefs" in guest.run("cat /proc/filesystems")
        assert ("ok     store" in verdicts, "CONFIG_PERF_EVENTS" in verdicts) == (True, False), verdicts

        (manifest,) = Store(store).manifests()
        (entry,) = (file for file in manifest.files if file.paths[0].endswith("dummy.ko.gz"))
        with ElfFile.open(module) as elf:
            assert (elf.build_id, entry.quality) == (entry.build_id, "dwarf")
        assert (manifest.kernel.quality, b".debug_info" in kernel.read_bytes()) == ("dwarf", False)
        # Bundling linked it again, so the kernel without the initramfs has another ID.
        assert bytes.fromhex(manifest.kernel.build_id) not in (deployed / "Image").read_bytes()
        (other,) = Store(deployed / "core-image-minimal-qemuarm64.rootfs.symbols").manifests()
        assert other.kernel == manifest.kernel

    @pytest.mark.xfail(strict=True, reason="OE-Core strips no compressed module, and the kernel hook does not either")
    def test_a_compressed_module_ships_without_dwarf(self, deployed, tmp_path):
        archive = qemu.plain_copy(deployed / f"{INITRAMFS}-qemuarm64.cpio.gz", tmp_path / "root.cpio").read_bytes()
        packed = subprocess.check_output(
            ["cpio", "--extract", "--to-stdout", "--quiet", "*/dummy.ko.gz"], input=archive
        )
        assert ElfFile.from_bytes(gzip.decompress(packed), "dummy.ko").quality == Quality.SYMTAB

    def test_sources_on_request(self, deployed, tmp_path):
        store = deployed / f"{INITRAMFS}-qemuarm64.symbols"
        oetrace("store", "verify", store)
        oetrace("store", "export", store, "--layout", "sysroot", "--sources", "-o", tmp_path)
        gdb = [
            "gdb-multiarch",
            "-nx",
            "-batch",
            "-ex",
            f"set substitute-path /usr {tmp_path}/usr",
            "-ex",
            "list plugin_leak",
        ]
        listed = subprocess.run([*gdb, tmp_path / "usr/lib/tracing-workload/plugin.so"], capture_output=True, text=True)
        assert "void *p = malloc(1000);" in listed.stdout


@pytest.mark.parametrize("kind", ["ipk", "rpm"])
def test_the_packages_of_the_other_back_ends_give_the_same_files(build, tmp_path, kind):
    conf = 'PACKAGE_CLASSES:append = " package_ipk package_rpm"\n'
    if build.is_offline:
        conf += 'ASSUME_PROVIDED += "opkg-utils-native"\nHOSTTOOLS += "rpmbuild"\n'
        conf += f'OPKGBUILDCMD = "{CHECKOUT}/recipes-tests/offline/pack-ipk"'
    built(build, "-c", f"package_write_{kind}", "tracing-workload", conf=conf)
    packages = feed.files_by_package(str(build.deploy_folder.parents[1] / kind), kind)
    (runtime,), (debug,) = packages["tracing-workload"], packages["tracing-workload-dbg"]
    assert b"\x28\xb5\x2f\xfd" in Path(debug).read_bytes(), "it is not compressed with zstd"
    oetrace("store", "add", tmp_path, debug, runtime)
    ours, theirs = Store(tmp_path), Store(build.image(MINIMAL).store)
    assert [ours.find(each).read_bytes() == theirs.find(each).read_bytes() for each in ours.build_ids()] == [True] * 3
