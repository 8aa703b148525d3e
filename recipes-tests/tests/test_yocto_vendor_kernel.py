"""A kernel whose recipe replaces do_configure, with signed modules and a bundled initramfs."""

import gzip
import re
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from oetrace.binaries.elf import ElfFile, Quality
from oetrace.store.backends.directory import DirectoryStore
from support.commands import oetrace
from testbed import qemu, yocto

pytestmark = pytest.mark.tier("vendor-kernel")

INITRAMFS = "tracing-test-initramfs"
# The kernel's build tree stays, so that only the first of these settings compiles all of it.
VENDOR = f"""{yocto.NO_HISTORY}
TMPDIR = "${{TOPDIR}}/tmp-vendor"
RM_WORK_EXCLUDE += "${{PREFERRED_PROVIDER_virtual/kernel}}"
KERNEL_CLASSES:prepend = "tracing-test-vendor-kernel "
TRACING_KERNEL_FEATURES = "perf debug-info"
SYMBOL_STORE_SOURCES = "1"
"""
BUNDLED = f'INITRAMFS_IMAGE = "{INITRAMFS}"\nINITRAMFS_IMAGE_BUNDLE = "1"\n'
COMPRESSED = 'VENDOR_KERNEL_OPTIONS = "MODULE_COMPRESS MODULE_COMPRESS_ALL MODULE_COMPRESS_GZIP MODULE_DECOMPRESS"\n'
ELF_IMAGES = 'KERNEL_IMAGETYPES = "${KERNEL_IMAGETYPE} vmlinux vmlinux.gz"\n'
SETTINGS = {".ko.gz": COMPRESSED, ".ko": ELF_IMAGES}


def cpio_with_a_console():
    """OE-Core's initramfs has no /dev/console, and without any output Dropbear's start script fails."""
    archive = b""
    for name, mode, major, minor in [("dev/console", 0o020600, 5, 1), ("TRAILER!!!", 0, 0, 0)]:
        fields = (0, mode, 0, 0, 1, 0, 0, 0, 0, major, minor, len(name) + 1, 0)
        archive += f"070701{''.join(f'{field:08x}' for field in fields)}{name}\0".encode()
        archive += bytes(-len(archive) % 4)
    return archive


def elf_in(path):
    content = path.read_bytes()
    return ElfFile.from_bytes(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content, path.name)


def kernel_in(boot_image):
    """zImage and bzImage unpack themselves, from gzip in these builds."""
    content = boot_image.read_bytes()
    if boot_image.name.startswith("Image"):
        return content
    for magic in re.finditer(b"\x1f\x8b\x08\x00", content):
        with suppress(zlib.error):
            return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content[magic.start() :])
    pytest.fail(f"{boot_image} has no kernel in gzip")


@pytest.fixture(scope="module")
def folder(build):
    return build.folder / "tmp-vendor"


@pytest.fixture(scope="class", params=SETTINGS)
def suffix(request):
    return request.param


@pytest.fixture(scope="class")
def deployed(build, folder, suffix):
    build.tasks_run_by(INITRAMFS, "core-image-minimal", conf=VENDOR + BUNDLED + SETTINGS[suffix])
    return build.deploy_folder_in(folder.name)


@pytest.fixture(scope="class")
def store(build, deployed):
    return DirectoryStore(deployed / f"{INITRAMFS}-{build.machine_name}.symbols")


@pytest.fixture(scope="class")
def bundle(build, deployed):
    (path,) = deployed.glob(f"*Image-initramfs-{build.machine_name}.bin")
    return path


@pytest.fixture(scope="class")
def guest(build, bundle, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("vendor")
    (console := scratch / "console.cpio").write_bytes(cpio_with_a_console())
    with qemu.boot(build.machine, bundle, console, scratch / "console.log") as guest:
        yield guest


class TestWithABundledInitramfs:
    def test_the_store_has_the_kernel_that_boots(self, build, deployed, bundle, store, guest):
        verdicts = oetrace("doctor", "cpu", *guest.record_options, "--store", store.root, status=1).stdout
        assert "ok     store" in verdicts, verdicts
        assert "CONFIG_PERF_EVENTS" not in verdicts, verdicts
        assert "tracefs" in guest.run("cat /proc/filesystems")

        (manifest,) = store.manifests()
        assert manifest.kernel.quality == "dwarf"
        # Bundling linked it again, so the kernel without the initramfs has another ID.
        build_id, unbundled = bytes.fromhex(manifest.kernel.build_id), deployed / bundle.name.partition("-")[0]
        assert build_id in kernel_in(bundle)
        assert build_id not in kernel_in(unbundled)
        (other,) = DirectoryStore(deployed / f"core-image-minimal-{build.machine_name}.rootfs.symbols").manifests()
        assert other.kernel == manifest.kernel

    @pytest.mark.parametrize(("name", "function"), [("dummy", "dummy_setup"), ("spin", "spin_set")])
    def test_a_module_loads_without_its_dwarf(self, store, guest, suffix, tmp_path, name, function):
        """One of the kernel's own, and one from another recipe. This kernel loads none with a wrong signature."""
        path = guest.run(f"find /lib/modules -name {name}{suffix}").strip()
        # Not modprobe: Debian's depmod, which the offline build uses, skips modules in gzip.
        guest.run(f"{'zcat' if suffix.endswith('.gz') else 'cat'} {path} >/tmp/m.ko && insmod /tmp/m.ko")
        assert guest.run("cat /sys/module/module/parameters/sig_enforce").strip() == "Y"
        module = elf_in(guest.get(path, tmp_path / "module"))
        assert module.quality == Quality.SYMTAB

        (manifest,) = store.manifests()
        (entry,) = (file for file in manifest.files if file.paths == [path])
        assert (entry.build_id, entry.quality) == (module.build_id, "dwarf")
        addresses = map(hex, range(0x1000, 0x1400, 4))
        named = oetrace("symbolize", "--store", store.root, entry.build_id, *addresses).stdout
        assert re.search(rf"^{function}\n.*/{name}\.c:\d+$", named, re.MULTILINE), named

    def test_no_boot_image_has_dwarf(self, build, deployed, bundle, store, suffix):
        assert b".debug_info" not in kernel_in(bundle)
        images = {path.name: elf_in(path) for path in deployed.glob(f"vmlinux*-{build.machine_name}.bin")}
        assert [image.quality for image in images.values()] == [Quality.SYMTAB] * 4 * (SETTINGS[suffix] == ELF_IMAGES)
        (manifest,) = store.manifests()
        assert all(
            ("initramfs" in name) == (image.build_id == manifest.kernel.build_id) for name, image in images.items()
        )

    def test_sources_on_request(self, store, tmp_path):
        oetrace("store", "verify", store.root)
        oetrace("store", "export", store.root, "--layout", "sysroot", "--sources", "-o", tmp_path)
        commands = ["-ex", f"set substitute-path /usr {tmp_path}/usr", "-ex", "list plugin_leak"]
        gdb = ["gdb-multiarch", "-nx", "-batch", *commands, tmp_path / "usr/lib/tracing-workload/plugin.so"]
        assert "void *p = malloc(1000);" in subprocess.run(gdb, capture_output=True, text=True).stdout


def test_the_compressed_vmlinux_in_boot_has_no_dwarf(build, folder):
    """Only a kernel without a bundled initramfs installs its images."""
    build.tasks_run_by("-c", "install", "virtual/kernel", conf=VENDOR + ELF_IMAGES)
    (packed,) = folder.glob("work/*/linux-*/*/image/boot/vmlinux.gz-*")
    plain = elf_in(Path(str(packed).replace("vmlinux.gz-", "vmlinux-")))
    assert (elf_in(packed).quality, elf_in(packed).build_id) == (Quality.SYMTAB, plain.build_id)
    assert plain.quality == Quality.DWARF, "OE-Core has nothing left to split into kernel-dbg"
