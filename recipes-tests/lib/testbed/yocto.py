"""Run BitBake through kas, and find what it deployed."""

import hashlib
import shlex
import subprocess
from functools import cached_property
from pathlib import Path

from testbed import CHECKOUT, TestbedError, cache_folder
from testbed.debian_guest import Image

MACHINE = "qemuarm64"
_UNUSED_RECIPES = "/meta-oe/(?!.*/heaptrack/) /core-image-ptest"
_UNUSED_OFFLINE = "/meta/recipes-(gnome|graphics|multimedia|rt|sato)/ /meta/recipes-devtools/(clang|go|ruby|rust)/"
# The same build without our class, in a TMPDIR of its own so that its kernel does not push the other out.
UNTRACED = 'INHERIT:remove = "tracing"\nTMPDIR = "${TOPDIR}/tmp-untraced"\n'


class Build:
    def __init__(self, kas_files: str) -> None:
        """As kas takes them: joined by colons, and relative to the checkout."""
        self.kas_files = kas_files
        self.is_offline = "offline.yml" in kas_files

    def shell(self, *command: str) -> "subprocess.CompletedProcess[str]":
        """Its standard error is in its standard output."""
        kas = ["kas", "--log-level", "error", "shell", self.kas_files, "-c", shlex.join(command) + " 2>&1"]
        return subprocess.run(kas, cwd=CHECKOUT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def bitbake(self, *arguments: str, conf: str = "", all_recipes: bool = False) -> "subprocess.CompletedProcess[str]":
        """`conf` holds lines as for local.conf, for this run alone."""
        if not conf:
            return self.shell("bitbake", *arguments)
        # New settings make BitBake parse every recipe again, and so would a new file with the same ones.
        unused = f"{_UNUSED_RECIPES} {_UNUSED_OFFLINE * self.is_offline}"
        text = f"{conf}\n" + ("" if all_recipes else f'BBMASK += "{unused}"\n')
        path = cache_folder("conf") / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.conf"
        if not path.exists():
            path.write_text(text)
        return self.shell("bitbake", "--postread", str(path), *arguments)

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
