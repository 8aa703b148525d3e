# SPDX-License-Identifier: MIT
"""Start the services of TRACING_HEAP_SERVICES with heapprofd's library, which sleeps until a recording wants it."""

from __future__ import annotations

import os
from pathlib import Path

_LIBRARY = "libheapprofd_glibc_preload.so"
_DORMANT = "PERFETTO_HEAPPROFD_DORMANT=1"


def unmet_need(libc: str, provider: str | None) -> str | None:
    if libc != "glibc":
        return f"TRACING_HEAP_SERVICES is set, but heapprofd's library works only with glibc, and TCLIBC is {libc}"
    if provider not in (None, "tracebox"):
        return f"TRACING_HEAP_SERVICES is set, but VIRTUAL-RUNTIME_tracebox chooses {provider}, which has no heapprofd"
    return None


def preload(root: str, service: str, *, libdir: str, sysconfdir: str, systemd_system_unitdir: str) -> str | None:
    """Change its systemd unit, or else its init script. Returns why that cannot be done."""
    library = f"{libdir}/{_LIBRARY}"
    unit = service if service.endswith(".service") else f"{service}.service"
    folders = (f"{sysconfdir}/systemd/system", systemd_system_unitdir)
    units = [Path(f"{root}{folder}/{unit}") for folder in folders if os.path.lexists(f"{root}{folder}/{unit}")]
    script = Path(f"{root}{sysconfdir}/init.d/{service}")
    if not units and not os.path.lexists(script):
        return f"the image has neither the systemd unit {unit} nor {sysconfdir}/init.d/{service}"

    drop_ins = [path for folder in folders for path in Path(f"{root}{folder}/{unit}.d").glob("*.conf")]
    for path in [*units, *drop_ins, script]:
        # A link may be absolute, and would lead to the builder's own files.
        if path.is_file() and not path.is_symlink() and b"LD_PRELOAD=" in path.read_bytes():
            return f"/{path.relative_to(root)} sets LD_PRELOAD itself. Add {library} there, and set {_DORMANT}"

    if not units:
        return _preload_in_script(script, library)
    drop_in = Path(f"{root}{systemd_system_unitdir}/{unit}.d/tracing-heap.conf")
    drop_in.parent.mkdir(parents=True, exist_ok=True)
    drop_in.write_text(f"[Service]\nEnvironment=LD_PRELOAD={library} {_DORMANT}\n", encoding="utf-8")
    return None


def _preload_in_script(script: Path, library: str) -> str | None:
    if script.is_symlink():
        return f"its init script is a link to {os.readlink(script)}: name the script itself"
    first_line, _, rest = script.read_bytes().partition(b"\n")
    if not first_line.startswith(b"#!") or b"sh" not in first_line:
        return "its init script is not a shell script"
    script.write_bytes(first_line + f"\nexport LD_PRELOAD={library} {_DORMANT}\n".encode() + rest)
    return None
