# SPDX-License-Identifier: MIT
"""Keep the build's paths out of the -src package that a kernel gains with DWARF.

Some of kbuild's generators name themselves in a comment, as in mach-types.h on 32-bit ARM. linux-yocto patches them.
With a vendor's kernel, OE-Core's buildpaths check would fail a recipe that built before the DWARF was turned on.
"""

from __future__ import annotations

import os
import shutil
from typing import Any


def replace_in_tree(root: str, old: bytes, new: bytes) -> None:
    for path in (os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names):
        if os.path.islink(path):
            continue
        with open(path, "rb") as file:
            content = file.read()
        if old in content:
            # A new file, since this one is a hard link into the build tree.
            with open(f"{path}.new", "wb") as file:
                file.write(content.replace(old, new))
            shutil.copystat(path, f"{path}.new")
            os.replace(f"{path}.new", path)


def hide_build_paths(d: Any) -> None:
    replace_in_tree(d.expand("${PKGD}/usr/src/debug"), os.fsencode(d.getVar("TMPDIR")), b"TMPDIR")
