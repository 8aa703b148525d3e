"""Where things are kept that can be made again. Never in a store, which may be read-only."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    configured = os.environ.get("XDG_CACHE_HOME", "")
    return Path(configured if os.path.isabs(configured) else os.path.expanduser("~/.cache"), "oetrace")


def writable_cache(*parts: str) -> Path:
    """For what cannot be done without: where the cache cannot be written, a folder that lasts for this run."""
    folder = cache_folder().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    except OSError:
        pass
    folder = Path(tempfile.mkdtemp(prefix="oetrace-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
