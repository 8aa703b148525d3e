"""The scripts that run on the device. They are files of their own, so that shellcheck reads them."""

from collections.abc import Mapping
from pathlib import Path
from shlex import quote

Variables = Mapping[str, str | int | bool | None]


def script(name: str) -> str:
    """`name` is relative to this folder."""
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def assignments(variables: Variables) -> str:
    """False and None become empty, so that a script can test any of them with [ "$name" ]."""
    texts = {name: "" if value is None or value is False else str(value) for name, value in variables.items()}
    return "".join(f"{name}={quote(text)}\n" for name, text in texts.items())
