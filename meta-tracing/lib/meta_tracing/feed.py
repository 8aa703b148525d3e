# SPDX-License-Identifier: MIT
"""The files of a package feed."""

from __future__ import annotations

import glob
import os


def files_by_package(folder: str, kind: str) -> dict[str, list[str]]:
    """`folder` has a subfolder for each architecture, and `kind` is deb, ipk or rpm."""
    files: dict[str, list[str]] = {}
    for path in sorted(glob.glob(f"{glob.escape(folder)}/*/*.{kind}")):
        name = os.path.basename(path)
        package = name.rsplit("-", 2)[0] if kind == "rpm" else name.split("_")[0]
        files.setdefault(package, []).append(path)
    return files
