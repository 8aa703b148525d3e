"""Run BitBake through kas, and find what it deployed."""

import shlex
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

from testbed import CHECKOUT, TestbedError
from testbed.debian_guest import Image

MACHINE = "qemuarm64"
# The same build without our class, in a TMPDIR of its own so that its kernel does not push the other out.
UNTRACED = 'INHERIT:remove = "tracing"\nTMPDIR = "${TOPDIR}/tmp-untraced"\n'


class Build:
    def __init__(self, kas_files: str) -> None:
        """As kas takes them: joined by colons, and relative to the checkout."""
        self.kas_files = kas_files

    def shell(self, *command: str) -> "subprocess.CompletedProcess[str]":
        """Its standard error is in its standard output."""
        kas = ["kas", "--log-level", "error", "shell", self.kas_files, "-c", shlex.join(command) + " 2>&1"]
        return subprocess.run(kas, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def bitbake(self, *arguments: str, conf: str = "", all_recipes: bool = False) -> "subprocess.CompletedProcess[str]":
        """`conf` holds lines as for local.conf, for this run alone."""
        with tempfile.NamedTemporaryFile("w", suffix=".conf") as file:
            # New settings make BitBake parse every recipe again, and half are meta-oe's, of which we use two.
            print(
                conf,
                'BBMASK += "/meta-oe/(?!.*/(heaptrack|perfetto)/)"' * (not all_recipes),
                sep="\n",
                file=file,
                flush=True,
            )
            return self.shell("bitbake", *(["--postread", file.name] if conf else []), *arguments)

    def variable(self, name: str, recipe: str | None = None) -> str:
        result = self.shell("bitbake-getvar", "--quiet", "--value", *(["--recipe", recipe] if recipe else []), name)
        if result.returncode:
            raise TestbedError(f"BitBake cannot tell {name}:\n{result.stdout}")
        return result.stdout.splitlines()[-1]

    @cached_property
    def deploy_folder(self) -> Path:
        return Path(self.variable("DEPLOY_DIR_IMAGE"))

    @property
    def untraced_deploy_folder(self) -> Path:
        return self.deploy_folder.parents[3] / "tmp-untraced/deploy/images" / MACHINE

    def image(self, name: str) -> Image:
        stem = self.deploy_folder / f"{name}-{MACHINE}.rootfs"
        root = next(self.deploy_folder.glob(f"{stem.name}.ext4*"), None)
        if root is None:
            raise TestbedError(f"{stem}.ext4 has not been built")
        return Image(self.deploy_folder / "Image", root, Path(f"{stem}.symbols"))
