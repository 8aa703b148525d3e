"""Set the black box up in an image, from the TRACING_BLACKBOX variables."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from pathlib import Path

_NUMBERS = {  # The key in the device's file, and the least that works.
    "ROOM_KIB": ("room_kib", 512),
    "DAILY_KIB": ("daily_kib", 2048),
    "RING_KIB": ("ring_kib", 64),
    "REPEATS": ("repeats", 1),
    "PRESSURE_SECONDS": ("pressure_seconds", 20),
}
_MOST_MARKERS = 6
_DROP_IN = "50-oetrace-blackbox.conf"


def settings(value_of: Callable[[str], str]) -> str:
    """Returns the text of /etc/oetrace-blackbox.conf. Raises ValueError with the variable that is wrong."""

    def checked(name: str, pattern: str, meaning: str) -> str:
        value = value_of(f"TRACING_BLACKBOX_{name}")
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"TRACING_BLACKBOX_{name} is '{value}', and must be {meaning}")
        return value

    path = "an absolute path of letters, digits and ._-"
    lines = [
        ("directory", checked("DIR", r"(/[\w.-]+)+/?", path)),
        ("id_file", checked("ID_FILE", r"(/[\w.:@,-]+)*", path)),
        ("release", " ".join(value_of("SYMBOL_STORE_RELEASE").split())),
        ("image", value_of("IMAGE_BASENAME")),
    ]
    for name, (key, least) in _NUMBERS.items():
        meaning = f"a number from {least} to 999999"
        lines.append((key, checked(name, r"\d{1,6}", meaning)))
        if int(lines[-1][1]) < least:
            raise ValueError(f"TRACING_BLACKBOX_{name} is '{lines[-1][1]}', and must be {meaning}")
    limits = checked("PRESSURE", r"(\s*(cpu|memory|io)=(100|[1-9]\d?)\b)*\s*", "percentages, as in 'cpu=80 io=80'")
    lines += [(f"pressure_{resource}", percent) for resource, percent in re.findall(r"(\w+)=(\d+)", limits)]
    lines += [("marker", marker) for marker in _markers_in(value_of("TRACING_BLACKBOX_MARKERS"))]
    return "".join(f"{key}={value}\n" for key, value in lines)


def _markers_in(words: str) -> list[str]:
    """Each goes into a filter of the kernel's, where other characters have a meaning."""
    try:
        markers = shlex.split(words)
    except ValueError as error:
        raise ValueError(f"TRACING_BLACKBOX_MARKERS: {error}") from None
    if len(markers) > _MOST_MARKERS or not all(
        re.fullmatch(r"[\w .:/=,+-]{1,100}", each, re.ASCII) for each in markers
    ):
        raise ValueError(
            f"TRACING_BLACKBOX_MARKERS must be at most {_MOST_MARKERS} texts, "
            "each of up to 100 letters, digits, spaces and ._:/=,+-"
        )
    return markers


def fit_into_systemd(units: Path, own_units: Path, directory: str) -> None:
    """`units` has the packages' units, and `own_units` is /etc/systemd/system."""
    if not (units / "service.d" / _DROP_IN).exists():
        return
    (folder := own_units / "oetrace-blackbox.service.d").mkdir(parents=True, exist_ok=True)
    (folder / "directory.conf").write_text(f"[Unit]\nRequiresMountsFor={directory}\n")
    # systemd refuses a second OnFailure= beside the mode isolate, and other modes would hold for our job too.
    for root in (units, own_units):
        for path in [*root.glob("*.service"), *root.glob("*.service.d/*.conf")]:
            if not path.is_symlink() and re.search(rb"(?m)^\s*OnFailure(JobMode|Isolate)\s*=", path.read_bytes()):
                mask = own_units / (f"{path.name}.d" if path.parent == root else path.parent.name) / _DROP_IN
                mask.parent.mkdir(exist_ok=True)
                if not mask.is_symlink():
                    mask.symlink_to("/dev/null")
