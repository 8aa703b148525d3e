# SPDX-License-Identifier: MIT
"""The compiler flags of TRACING_UNWIND."""

from __future__ import annotations

from typing import Any

import bb

# Where compilers have the switch. Elsewhere -fno-omit-frame-pointer covers leaf functions too, or nothing does.
_LEAF_SWITCH = ("aarch64", "aarch64_be", "i586", "i686", "x86_64")


def compiler_flags(d: Any) -> str:
    leaf = " -mno-omit-leaf-frame-pointer" if d.getVar("TARGET_ARCH") in _LEAF_SWITCH else ""
    flags = {
        "frame-pointers": "-fno-omit-frame-pointer" + leaf,
        "unwind-tables": "-funwind-tables -fasynchronous-unwind-tables",
    }
    words = d.getVar("TRACING_UNWIND").split()
    for word in words:
        if word not in flags:
            bb.fatal(f"TRACING_UNWIND has '{word}', but takes only {' and '.join(flags)}")
    return " ".join(flags[word] for word in words)
