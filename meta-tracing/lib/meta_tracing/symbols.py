# SPDX-License-Identifier: MIT
"""The tasks of symbol-store.bbclass: look things up in BitBake's data, and leave the work to oetrace."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

import bb

import meta_tracing.feed

# The oe package is imported in the functions: this layer's layer.conf may be read before OE-Core's.


def run_oetrace(d: Any, *arguments: str) -> str:
    # Large debug files are unpacked in TMPDIR, and the host's /tmp is often small.
    environment = dict(os.environ, TMPDIR=d.getVar("T"))
    result = subprocess.run(["oetrace", *arguments], env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        bb.fatal(result.stderr.strip())
    bb.note(result.stderr.strip())
    return result.stdout


def list_packages(d: Any) -> None:
    import oe.rootfs

    with open(d.getVar("SYMBOL_STORE_PACKAGE_LIST"), "w", encoding="utf-8") as file:
        json.dump(sorted(oe.rootfs.image_list_installed_packages(d)), file)


def scan_rootfs(d: Any) -> None:
    rootfs, scan = d.getVar("IMAGE_ROOTFS"), d.getVar("SYMBOL_STORE_SCAN_WORKDIR")
    if not os.path.isdir(rootfs) or not os.listdir(rootfs):
        bb.fatal(d.expand("rm_work has emptied the root file system. Run: bitbake -c clean ${PN}; bitbake ${PN}"))
    run_oetrace(d, "store", "scan", scan, rootfs)
    shutil.copyfile(d.getVar("SYMBOL_STORE_PACKAGE_LIST"), os.path.join(scan, "packages"))


def package_data(d: Any, folder: str, package: str) -> dict[str, str]:
    """A package's pkgdata, without the package's name in the keys."""
    import oe.packagedata

    data = oe.packagedata.read_pkgdatafile(os.path.join(d.getVar("PKGDATA_DIR"), folder, package))
    return {key.partition(":")[0]: value for key, value in sorted(data.items())}


def feed_files(d: Any) -> dict[str, list[str]]:
    """The package files by package name. Only this image's dependencies are seen, so nothing stale is."""
    import oe.package_manager

    kind, feed = d.getVar("IMAGE_PKGTYPE"), d.getVar("SYMBOL_STORE_FEED")
    oe.package_manager.create_packages_dir(
        d, feed, d.getVar("DEPLOY_DIR_" + kind.upper()), "package_write_" + kind, True
    )
    return meta_tracing.feed.files_by_package(feed, kind)


def packages_with(d: Any, folders: list[str], recipe: str, feed: dict[str, list[str]]) -> list[str]:
    """A recipe's, chosen by content, since names vary: the kernel's is kernel-dbg, whatever its recipe is called."""
    import oe.packagedata

    files = []
    for package in oe.packagedata.read_pkgdata(recipe, d).get("PACKAGES", "").split():
        data = package_data(d, "runtime", package)
        contents = data.get("FILES_INFO", "")
        if any(folder in contents for folder in folders):
            files += feed.get(data.get("PKG", package), [])
    return files


def plan_harvest(d: Any) -> dict[str, Any]:
    """The input of `oetrace store harvest`."""
    scan, feed = d.getVar("SYMBOL_STORE_SCAN_DIR"), feed_files(d)
    with open(os.path.join(scan, "packages"), encoding="utf-8") as file:
        installed = json.load(file)
    owners: dict[str, str] = {}
    recipes = {}
    for package in installed:
        data = package_data(d, "runtime-reverse", package)
        owners.update(dict.fromkeys(json.loads(data.get("FILES_INFO", "{}")), package))
        if "PN" in data:
            recipes[package] = data["PN"]

    def of_each_package(folders: list[str]) -> dict[str, list[str]]:
        found = {recipe: packages_with(d, folders, recipe, feed) for recipe in set(recipes.values())}
        return {package: found[recipe] for package, recipe in recipes.items()}

    debug_folders = ["/.debug/", "/lib/debug/"]
    wants_sources = bb.utils.to_boolean(d.getVar("SYMBOL_STORE_SOURCES"))

    kernel_symbols, kernel_packages = None, []
    if d.getVar("SYMBOL_STORE_KERNEL"):
        kernel = d.getVar("KERNEL_PACKAGE_NAME") or "kernel"
        deployed = os.path.join(d.getVar("DEPLOY_DIR_IMAGE"), kernel + "-symbols")
        vmlinux = package_data(d, "runtime", kernel + "-vmlinux")
        if bb.data.inherits_class("tracing", d) and os.path.isdir(deployed):
            kernel_symbols = deployed
        elif vmlinux.get("PKG") in feed:
            kernel_packages = feed[vmlinux["PKG"]][:1] + packages_with(d, debug_folders, vmlinux["PN"], feed)

    return {
        "format": 1,
        "scan": scan,
        "image": d.getVar("IMAGE_BASENAME"),
        "machine": d.getVar("MACHINE"),
        "release": d.getVar("SYMBOL_STORE_RELEASE"),
        "owners": owners,
        "debug_packages": of_each_package(debug_folders),
        "source_packages": of_each_package(["/usr/src/debug/"]) if wants_sources else {},
        "kernel_symbols": kernel_symbols,
        "kernel_packages": kernel_packages,
        "bundles_initramfs": bool(d.getVar("INITRAMFS_IMAGE")) and d.getVar("INITRAMFS_IMAGE_BUNDLE") == "1",
        "allowed": d.getVar("SYMBOL_STORE_ALLOW_MISSING").split(),
    }


def assemble_store(d: Any) -> None:
    plan = d.expand("${T}/symbol-store-plan.json")
    with open(plan, "w", encoding="utf-8") as file:
        json.dump(plan_harvest(d), file)
    store = d.expand("${SYMBOL_STORE_DEPLOYDIR}/${SYMBOL_STORE_NAME}")
    result = json.loads(run_oetrace(d, "store", "harvest", store, plan))

    bb.plain(d.expand("${PN}: symbol store: ") + result["coverage"])
    if result["kernel_files_with_dwarf"] and bb.data.inherits_class("tracing", d):
        bb.warn(
            "These kernel files ship with their DWARF: their recipes inhibit stripping, or sign or compress by hand."
            + "".join("\n  " + path for path in result["kernel_files_with_dwarf"])
        )
    if result["lacking"]:
        report = {"report": bb.note, "warn": bb.warn, "error": bb.fatal}[d.getVar("SYMBOL_STORE_POLICY")]
        report(
            "These files ship without symbols. To accept one, add its path or package to SYMBOL_STORE_ALLOW_MISSING."
            + "".join("\n  " + line for line in result["lacking"])
        )


def export_store(d: Any) -> None:
    store = d.expand("${DEPLOY_DIR_IMAGE}/${SYMBOL_STORE_NAME}")
    sources = ["--sources"] if os.path.isdir(os.path.join(store, "sources")) else []
    run_oetrace(
        d, "store", "export", store, "-o", d.expand("${SYMBOL_STORE_EXPORTDIR}/${SYMBOL_STORE_NAME}.tar.zst"), *sources
    )


def publish_store(d: Any) -> None:
    if d.getVar("SYMBOL_STORE_DIR"):
        run_oetrace(
            d, "store", "add", d.getVar("SYMBOL_STORE_DIR"), d.expand("${DEPLOY_DIR_IMAGE}/${SYMBOL_STORE_NAME}")
        )
