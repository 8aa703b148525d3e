"""What the recipes of oetrace install, found without BitBake."""

import re
import shutil
from pathlib import Path

from meta_tracing import tool_files
from testbed import CHECKOUT

_RECIPES = CHECKOUT / "meta-tracing/recipes-devtools/oetrace"


def text_of(recipe: str) -> str:
    """With the files that it requires."""
    text = next(_RECIPES.glob(f"{recipe}_*.bb")).read_text()
    while required := re.search(r"^require (\S+)", text, re.MULTILINE):
        text = text.replace(required[0], (_RECIPES / required[1]).read_text())
    return text


def install(recipe: str, folder: Path) -> None:
    package = CHECKOUT / "tools/oetrace"
    folders = " ".join(re.findall(r'OETRACE_FOLDERS \+?= "([^"]*)"', text_of(recipe))).split()
    for path in tool_files.in_folders(package, folders):
        copy = folder / "oetrace" / path.relative_to(package)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
