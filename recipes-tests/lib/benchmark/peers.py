"""perf from Debian sid, run from where it was unpacked, with a store laid out as it wants it."""

import subprocess
from pathlib import Path

from oetrace.store.layout import Store
from testbed import debian


def unpack_perf(folder: Path) -> list[str | Path]:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    archive = debian.Archive("sid", architecture)
    debian.unpack(archive.download(archive.with_dependencies(["linux-perf"])), folder)
    loader = next(folder.glob("usr/lib/*-linux-gnu/ld-linux-*"))
    return [loader, "--library-path", loader.parent, folder / "usr/bin/perf"]


def perf_script(perf: list[str | Path], store: Path, recording: Path, folder: Path) -> list[str | Path]:
    """Only prints the stacks: folding them would take a further program."""
    for build_id in Store(store).build_ids():
        entry = folder / ".build-id" / build_id[:2] / build_id[2:]
        if not entry.exists():
            entry.mkdir(parents=True)
            for name in ("elf", "debug"):
                (entry / name).symlink_to(Store(store).debug_path(build_id))
    return [*perf, "--buildid-dir", folder, "script", "--force", "--addr2line=llvm-addr2line", "-i", recording]
