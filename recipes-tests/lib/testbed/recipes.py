"""What the recipes of oetrace install, found without BitBake."""

import re
import shutil
from pathlib import Path

from testbed import CHECKOUT

_RECIPES = CHECKOUT / "meta-tracing/recipes-devtools/oetrace"


def text_of(recipe: str) -> str:
    """With the files that it requires."""
    text = next(_RECIPES.glob(f"{recipe}_*.bb")).read_text()
    while required := re.search(r"^require (\S+)", text, re.MULTILINE):
        text = text.replace(required[0], (_RECIPES / required[1]).read_text())
    return text


def install(recipe: str, folder: Path) -> None:
    for kind, words in re.findall(r'OETRACE_(MODULES|DATA) \+?= "([^"]*)"', text_of(recipe)):
        for name in (word + ".py" * (kind == "MODULES") for word in words.replace("\\", "").split()):
            (folder / "oetrace" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / "tools/oetrace" / name, folder / "oetrace" / name)
