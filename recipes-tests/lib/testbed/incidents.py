"""Incidents of made-up devices. Each crash is a real one of this machine's, cut by the black box's own cutter."""

import gzip
import io
import subprocess
import tarfile
from functools import cache
from pathlib import Path

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from testbed import CHECKOUT, blackbox, workload

SAMPLES = CHECKOUT / "tools/tests/data/incidents"
_OF_THE_CRASH = ("incident", "system", "core")


def cutter(folder: Path, *flags: str) -> Path:
    sources = blackbox.FILES / "src"
    parts = [
        sources / f"{name}.c"
        for name in ("buffer", "system", "core_head", "core_cutter", "core_stacks", "core_messages")
    ]
    harness = Path(__file__).with_name("cut.c")
    subprocess.run(["gcc", "-g", "-O1", *flags, f"-I{sources}", harness, *parts, "-o", folder / "cut"], check=True)
    return folder / "cut"


def members_of(incident: Path) -> dict[str, bytes]:
    with tarfile.open(incident) as tar:
        return {entry.name: content.read() for entry in tar if (content := tar.extractfile(entry))}


def packed(members: dict[str, bytes], *, is_last: bool = True) -> bytes:
    tar = io.BytesIO()
    for name, content in members.items():
        entry = tarfile.TarInfo(name)
        entry.size = len(content)
        tar.write(entry.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % 512))
    return gzip.compress(tar.getvalue() + bytes(1024 * is_last), 6)


@cache
def _sample(kind: str) -> tuple[dict[str, bytes], bytes]:
    members = members_of(SAMPLES / f"{kind}.incident")
    return members, packed({name: content for name, content in members.items() if name not in _OF_THE_CRASH})


def write(path: Path, like: str, core: bytes = b"", **facts: object) -> Path:
    """It has the ring, the log and the history of that sample. Of two values for a key, the later holds."""
    members, rest = _sample(like)
    lines = "".join(f"{key}={value}\n" for key, value in {"id": path.stem, **facts}.items()).encode()
    own = {"incident": members["incident"] + lines, "system": members["system"], **({"core": core} if core else {})}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(packed(own, is_last=False) + rest)
    return path


class Release:
    """crasher, built for this machine with these flags."""

    def __init__(self, name: str, folder: Path, cut: Path, *flags: str) -> None:
        self.name, self._cut = name, cut
        self.folder = workload.build_crasher("x86_64-linux-gnu", folder / name, *flags)

    def add_to(self, store: Path) -> None:
        library = subprocess.run(["gcc", "-print-file-name=libc.so.6"], capture_output=True, text=True).stdout.strip()
        for path in (self.folder / "crasher", Path(library).resolve()):
            ingest.add_path(StoreWriter(store), path, ingest.Tally())

    def whole_core(self, how: str) -> Path:
        for old in self.folder.glob("core*"):
            old.unlink()
        script = 'ulimit -c unlimited; ulimit -s 256; exec ./crasher "$0"'
        subprocess.run(["sh", "-c", script, how], cwd=self.folder, stderr=subprocess.DEVNULL)
        return next(self.folder.glob("core*"))

    def crash(self, path: Path, how: str, **facts: object) -> Path:
        core = subprocess.run([self._cut, self.whole_core(how)], capture_output=True, check=True).stdout
        return write(path, "crash", core, **{"release": self.name, "machine": "x86_64", "key": how, **facts})
