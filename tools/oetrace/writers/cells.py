"""Tables, and how their numbers and frames are written."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from oetrace.symbolize.frames import Frame
from oetrace.views.weights import BYTES, EVENTS, NANOSECONDS, SAMPLES

_Item = TypeVar("_Item")


class Table(NamedTuple):
    title: str
    headings: list[str]
    numeric_columns: int  # They come first.
    rows: list[list[str]]
    rows_left_out: int


class Listing(NamedTuple):
    """One stack, written out."""

    title: str
    frames: tuple[Frame, ...]  # Root first.


def table_of(
    title: str, headings: str, items: Sequence[_Item], row: Callable[[_Item], Sequence[object]], limit: int
) -> Table:
    """`headings` are split at commas, with a | between the numeric ones and the rest."""
    numeric = headings.partition("|")[0].count(",") + 1
    rows = [list(map(str, row(item))) for item in items[:limit]]
    return Table(title, headings.replace("|", ",").split(","), numeric, rows, len(items[limit:]))


def milliseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e6:,.3f}"


def microseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e3:,.1f}"


def amount(weight: int, unit: str) -> str:
    if unit == NANOSECONDS:
        return f"{milliseconds(weight)} ms"
    if unit == BYTES:
        return f"{weight:,} B"
    return str(weight) if unit in (SAMPLES, EVENTS) else f"{weight:,}"


def share(weight: int, total: int) -> str:
    return f"{100 * weight / (total or 1):.1f} %"


def source(frame: Frame) -> str:
    return f"{frame.file.rpartition('/')[2]}:{frame.line or '?'}" if frame.file else ""


def fields_text(fields: dict[str, int | str]) -> str:
    """Large numbers are mostly addresses."""
    shown = {
        name: f"{value:#x}" if isinstance(value, int) and value >> 32 > 0 else value for name, value in fields.items()
    }
    return " ".join(str(value) if name == "text" else f"{name}={value}" for name, value in shown.items())
