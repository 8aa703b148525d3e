"""Programs that Debian lacks, from conda-forge."""

import shutil
import subprocess
from pathlib import Path

from testbed import TestbedError, cache_folder, cache_lock


def program(package: str, name: str) -> Path:
    """The one on PATH, if there is one."""
    found = shutil.which(name)
    return Path(found) if found else installed(package, name)


def installed(package: str, name: str) -> Path:
    prefix = cache_folder("conda") / package.replace("=", "-")
    with cache_lock():
        if not (prefix / "bin" / name).exists():
            if not shutil.which("micromamba"):
                raise TestbedError(f"needs {name}, or micromamba to install it from conda-forge")
            command = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
            subprocess.run([*command, "--override-channels", "--channel", "conda-forge", package], check=True)
    return prefix / "bin" / name
