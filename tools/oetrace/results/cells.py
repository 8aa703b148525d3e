"""The tables that views give to the text and HTML reports, and how numbers and frames are written in them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from oetrace.model.trace import Thread
from oetrace.results.weights import BYTES, EVENTS, NANOSECONDS, SAMPLES
from oetrace.symbolize.frames import Frame

_Item = TypeVar("_Item")


class Moment(NamedTuple):
    """The interval that a figure is of, for the HTML report to lead to."""

    at: int  # From the start of the trace.
    duration: int
    tid: int | None = None


class Time(str):
    """A cell with a time in its column's unit. The HTML report gives each a unit of its own."""

    nanoseconds: float


class Ranked(str):
    """A cell whose place in a sorted column its text does not tell."""

    rank: float


def ranked(text: str, rank: float) -> Ranked:
    cell = Ranked(text)
    cell.rank = rank
    return cell


class Sentence(str):
    """One that tells of a moment."""

    moment: Moment


def about(moment: Moment, text: str) -> Sentence:
    sentence = Sentence(text)
    sentence.moment = moment
    return sentence


def _time(nanoseconds: float, text: str) -> Time:
    cell = Time(text)
    cell.nanoseconds = nanoseconds
    return cell


class TextTable(NamedTuple):
    title: str
    headings: list[str]
    numeric_columns: int  # They come first.
    rows: list[list[str]]
    rows_left_out: int
    moments: Sequence[Moment | None] = ()  # Of each row's worst case.
    has_instances: bool = False  # Each row is its moment, and no sum.
    listings: "Sequence[Listing]" = ()  # The stack that each row leads to.
    histogram: str = ""  # The heading of the counts that the column without a heading draws.


class Listing(NamedTuple):
    """One stack, written out."""

    title: str
    frames: tuple[Frame, ...]  # Root first.
    remark: str = ""  # Stands after the outermost frame.


def table_of(
    title: str,
    items: Sequence[_Item],
    limit: int,
    *,
    numbers: dict[str, Callable[[_Item], object]],
    texts: dict[str, Callable[[_Item], object]],
    worst: Callable[[_Item], Moment | None] | None = None,
    instance: Callable[[_Item], Moment] | None = None,
) -> TextTable:
    """Each column is a heading, and what gives an item's cell."""
    columns = numbers | texts
    rows = [[_cell(cell_of(item)) for cell_of in columns.values()] for item in items[:limit]]
    moment_of = instance or worst
    moments = [moment_of(item) for item in items[:limit]] if moment_of else []
    return TextTable(title, list(columns), len(numbers), rows, max(0, len(items) - limit), moments, bool(instance))


def _cell(value: object) -> str:
    return value if isinstance(value, str) else str(value)


def milliseconds(nanoseconds: float) -> str:
    return _time(nanoseconds, f"{nanoseconds / 1e6:,.3f}")


def microseconds(nanoseconds: float) -> str:
    return _time(nanoseconds, f"{nanoseconds / 1e3:,.1f}")


def seconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1e9:.6f}"


def duration(nanoseconds: float) -> str:
    """With the unit that suits it."""
    for unit, length in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if nanoseconds >= length:
            return _time(nanoseconds, f"{nanoseconds / length:,.{2 if unit == 's' else 1}f} {unit}")
    return _time(nanoseconds, f"{nanoseconds:.0f} ns")


def size(count: float) -> str:
    """Of bytes, with the unit that suits it."""
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if abs(count) >= 1 << shift:
            return ranked(f"{count / (1 << shift):,.1f} {unit}", count)
    return ranked(f"{count:.0f} B", count)


def thread_label(thread: Thread) -> str:
    return f"{thread.name} ({thread.tid})"


def amount(weight: int, unit: str) -> str:
    if unit == NANOSECONDS:
        return _time(weight, f"{milliseconds(weight)} ms")
    if unit == BYTES:
        return f"{weight:,} B"
    return str(weight) if unit in (SAMPLES, EVENTS) else f"{weight:,}"


def share(weight: int, total: int) -> str:
    return f"{100 * weight / (total or 1):.1f} %"
