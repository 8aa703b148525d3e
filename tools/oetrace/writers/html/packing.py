"""Put the document and the scripts into a form that can stand in the page."""

import base64
import gzip
import json
import re
from importlib import resources
from typing import Any

import numpy as np

from oetrace.base.console import printable
from oetrace.model.table import Column, Interned

_COMPRESSION_LEVEL = 3  # The default takes several times as long, for a tenth less.
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_NOT_NEEDED = re.compile(r"^export |^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


class Texts:
    """Each stands once in the document, and columns refer to it."""

    def __init__(self) -> None:
        self.known: Interned[str] = Interned()
        self.add("")

    def add(self, text: str) -> int:
        return self.known.add(printable(text))


def steps(times: Column, origin: int) -> list[int]:
    """From each time to the next, which compress far better than the times."""
    return list(np.diff(times, prepend=origin).tolist())


def packed(document: dict[str, Any]) -> str:
    content = json.dumps(document, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(content, _COMPRESSION_LEVEL, mtime=0)).decode()


def own_file(name: str) -> str:
    return resources.files("oetrace.writers.html").joinpath(name).read_text(encoding="utf-8")


def script() -> str:
    """The modules as one, each after those that it imports. So no two may have a name in common."""
    modules: dict[str, str] = {}

    def include(name: str) -> None:
        if name not in modules:
            text = own_file(f"scripts/{name}")
            for imported in _IMPORT.findall(text):
                include(imported)
            modules[name] = _NOT_NEEDED.sub("", _IMPORT.sub("", text))

    include("main.js")
    return "".join(modules.values())
