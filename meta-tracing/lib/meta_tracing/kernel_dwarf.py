# SPDX-License-Identifier: MIT
"""Keep the kernel's DWARF off the device, where OE-Core's own stripping does not reach.

That is in modules that are signed or compressed, in vmlinux as a boot image, and in the tarball of modules.
"""

from __future__ import annotations

import filecmp
import glob
import gzip
import io
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from typing import Any

import meta_tracing.kconfig


def hook_into_modules(d: Any) -> None:
    """For a kernel's recipe or a module's. module.bbclass has nothing like KERNEL_CLASSES."""
    d.appendVarFlag("do_install", "prefuncs", " tracing_strip_sealed_modules")
    d.prependVar("PACKAGESPLITFUNCS", "tracing_package_module_dwarf tracing_hide_build_paths ")


def seals_modules(d: Any) -> bool:
    """Whether modules may be signed or compressed as they are installed, after which nothing can strip them."""
    path = d.expand("${STAGING_KERNEL_BUILDDIR}/.config")  # A prebuilt kernel may have none.
    config = meta_tracing.kconfig.read_config(path) if os.path.exists(path) else {}
    return meta_tracing.kconfig.is_met(
        "MODULE_SIG|MODULE_COMPRESS_GZIP|MODULE_COMPRESS_XZ|MODULE_COMPRESS_ZSTD", config
    )


def strip_sealed_modules(d: Any) -> None:
    """Has kbuild strip each module before it seals it. What a pre-function sets holds for its task alone."""
    if d.getVar("INHIBIT_PACKAGE_STRIP") != "1" and seals_modules(d):
        d.setVar("INSTALL_MOD_STRIP", d.getVar("INSTALL_MOD_STRIP") or "1")
        d.setVarFlag("INSTALL_MOD_STRIP", "export", "1")


def modules_under(root: str) -> list[tuple[str, str]]:
    """The path of each, and the same without the suffix of its compression."""
    paths = sorted(os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names)
    matches = (re.fullmatch(r"(.*\.ko)(\.gz|\.xz|\.zst)?", path) for path in paths)
    return [(match[0], match[1]) for match in matches if match and not os.path.islink(match[0])]


def originals_of_modules(installed: str, built: str) -> dict[str, str]:
    """The file in the build tree of each module that installing changed, by its plain path on the device."""
    by_name: dict[str, list[str]] = {}
    for path, plain in modules_under(built):
        if path == plain:
            by_name.setdefault(os.path.basename(path), []).append(path)
    originals = {}
    for path, plain in modules_under(installed):
        # Old kernels allow two modules of one name, and each keeps its folders when it is installed.
        likeness = {
            each: len(os.path.commonpath([each[::-1], plain[::-1]]))
            for each in by_name.get(os.path.basename(plain), [])
        }
        original = max(likeness, key=likeness.__getitem__, default=None)
        if original and not filecmp.cmp(original, path, shallow=False):
            originals["/" + os.path.relpath(plain, installed)] = original
    return originals


def package_module_dwarf(d: Any) -> None:
    """Puts the unstripped modules where OE-Core would have put their debug files, and so into the -dbg package."""
    import oe.package

    if d.getVar("INHIBIT_PACKAGE_DEBUG_SPLIT") == "1" or not seals_modules(d):
        return
    style = oe.package.package_debug_vars(d)
    for module, original in originals_of_modules(d.getVar("D"), d.getVar("B")).items():
        folder = d.getVar("PKGD") + style["libdir"] + os.path.dirname(module) + style["dir"]
        os.makedirs(folder, exist_ok=True)
        shutil.copyfile(original, os.path.join(folder, os.path.basename(module) + style["append"]))


def without_dwarf(elf: bytes, d: Any) -> bytes:
    with tempfile.TemporaryDirectory(dir=d.getVar("T")) as folder:
        path = os.path.join(folder, "elf")
        with open(path, "wb") as file:
            file.write(elf)
        subprocess.run([d.getVar("KERNEL_STRIP").strip(), "--strip-debug", path], check=True)
        with open(path, "rb") as stripped:
            return stripped.read()


def write_gzip(path: str, content: bytes) -> None:
    """Without a name or a time in its header, so that it is reproducible."""
    with open(path, "wb") as raw, gzip.GzipFile("", "wb", fileobj=raw, mtime=0) as file:
        file.write(content)


def strip_boot_images(folder: str, pattern: str, d: Any) -> None:
    """Of KERNEL_IMAGETYPES, vmlinux and vmlinux.gz are the whole ELF file. A raw image of such a name is left."""
    for path in glob.glob(os.path.join(glob.escape(folder), pattern)):
        if os.path.islink(path) or not os.path.isfile(path):
            continue
        with open(path, "rb") as file:
            content = file.read()
        if content.startswith(b"\x7fELF"):
            content = without_dwarf(content, d)
            with open(path, "wb") as stripped:
                stripped.write(content)
        elif content.startswith(b"\x1f\x8b") and gzip.GzipFile(fileobj=io.BytesIO(content)).read(4) == b"\x7fELF":
            write_gzip(path, without_dwarf(gzip.decompress(content), d))


def strip_modules_tarball(path: str, d: Any) -> None:
    plain = io.BytesIO()
    with tarfile.open(path) as before, tarfile.open(fileobj=plain, mode="w", format=tarfile.GNU_FORMAT) as after:
        for member in before:
            content = before.extractfile(member) if member.isfile() else None
            if content and member.name.endswith(".ko"):
                module = without_dwarf(content.read(), d)
                member.size, content = len(module), io.BytesIO(module)
            after.addfile(member, content)
    write_gzip(path, plain.getvalue())


def strip_installed_images(d: Any) -> None:
    # Not the plain vmlinux, which OE-Core splits.
    strip_boot_images(d.expand("${D}/${KERNEL_IMAGEDEST}"), "vmlinux.gz-*", d)


def strip_deployed_files(d: Any) -> None:
    folder = d.expand("${DEPLOYDIR}/${KERNEL_DEPLOYSUBDIR}")
    strip_boot_images(folder, "vmlinux*-*", d)
    tarball = os.path.join(folder, d.expand("modules-${MODULE_TARBALL_NAME}.tgz"))
    if os.path.exists(tarball) and d.getVar("INHIBIT_PACKAGE_STRIP") != "1" and not seals_modules(d):
        strip_modules_tarball(tarball, d)
