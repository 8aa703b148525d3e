"""Boot a guest, record in it from the host, and draw the flame graph. scripts/demo and scripts/quickstart run this."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

from oetrace.base.errors import OetraceError
from oetrace.cli.main import main as oetrace
from testbed import TestbedError, debian_guest, qemu, workload, yocto
from testbed.machines import ARM64

_BUSY_SHELL = "for round in 1 2 3; do tar -c /usr/lib 2>/dev/null | gzip | sha256sum; done"


def _run(*arguments: str | Path) -> None:
    words = list(map(str, arguments))
    print("$ oetrace", shlex.join(word for word in words if not word.startswith("--ssh-option")), flush=True)
    if status := oetrace(words):
        sys.exit(status)


def _show(guest: qemu.Guest, arguments: list[str], store: Path, output: Path) -> None:
    recording = output.with_suffix(".oetrace")
    _run("record", "cpu", *guest.record_options, "-o", recording, *arguments)
    _run("report", recording, "--store", store, "-o", output)
    print(f"\nThe flame graph is {output.absolute().as_uri()}")


def _in_debian_guest(folder: Path, output: Path) -> None:
    print("Putting a guest together from Debian's arm64 packages", flush=True)
    image = debian_guest.assemble(ARM64, folder)
    print("Booting it", flush=True)
    with qemu.boot(ARM64, image.kernel, image.root, folder / "console.log") as guest:
        workload.install(ARM64, workload.build(ARM64, folder / "workload"), image.store, guest, "/opt/workload")
        _show(guest, ["--", "/opt/workload/wl", "cpu", "100"], image.store, output)


def _in_yocto_image(kas_files: str, folder: Path, output: Path) -> None:
    build = yocto.Build(kas_files)
    image = build.image("tracing-demo-image")
    print(f"Booting {image.root}", flush=True)
    with qemu.boot(build.machine, image.kernel, image.root, folder / "console.log") as guest:
        # BusyBox is built without frame pointers.
        _show(guest, ["--unwind", "dwarf", "-F", "99", "--", "sh", "-c", _BUSY_SHELL], image.store, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kas", metavar="FILES", help="boot the tracing-demo-image that these built, not Debian")
    parser.add_argument("-o", "--output", type=Path, default=Path("flame.html"))
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory(prefix="oetrace-demo-") as folder:
            if arguments.kas:
                _in_yocto_image(arguments.kas, Path(folder), arguments.output)
            else:
                _in_debian_guest(Path(folder), arguments.output)
    except (TestbedError, OetraceError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
