"""The tables that the text and HTML reports share, with their cells already written out."""

from typing import NamedTuple

from oetrace.analysis import ranking
from oetrace.analysis.diff import Comparison
from oetrace.analysis.profile import Profile
from oetrace.analysis.views import BYTES, NANOSECONDS
from oetrace.symbolize.frames import Frame


class Table(NamedTuple):
    title: str
    headings: list[str]
    numeric_columns: int  # They come first.
    rows: list[list[str]]
    rows_left_out: int


def amount(weight: int, unit: str) -> str:
    return f"{weight / 1e6:,.3f} ms" if unit == NANOSECONDS else f"{weight:,} B" if unit == BYTES else str(weight)


def share(weight: int, total: int) -> str:
    return f"{100 * weight / (total or 1):.1f} %"


def headline(profile: Profile) -> str:
    noun = "" if profile.unit in (BYTES, NANOSECONDS) else " samples"
    return f"{amount(profile.total, profile.unit)}{noun} of {profile.subject}"


def source(frame: Frame) -> str:
    return f"{frame.file.rpartition('/')[2]}:{frame.line or '?'}" if frame.file else ""


def profile_tables(profile: Profile, limit: int) -> list[Table]:
    total, unit = profile.total, profile.unit
    threads, functions = ranking.threads(profile), ranking.functions(profile)
    thread_rows = [
        [share(weight, total), amount(weight, unit), str(thread.pid), str(thread.tid), thread.name, thread.process]
        for thread, weight in threads[:limit]
    ]
    function_rows = [
        [share(own, total), amount(own, unit), share(whole, total), frame.label, frame.module, source(frame)]
        for frame, own, whole in functions[:limit]
    ]
    weight = "time" if unit == NANOSECONDS else unit
    tables = [
        Table("Threads", ["share", weight, "pid", "tid", "thread", "process"], 4, thread_rows, len(threads[limit:])),
        Table(
            "Functions",
            ["self", weight, "total", "function", "module", "heaviest line"],
            3,
            function_rows,
            len(functions[limit:]),
        ),
    ]
    return [table for table in tables if table.rows]


def comparison_table(comparison: Comparison, limit: int) -> Table:
    before, after, unit = comparison.before.total or 1, comparison.after.total or 1, comparison.after.unit
    changes = comparison.changes()
    rows = [
        [
            f"{100 * (change.own_after / after - change.own_before / before):+.1f}",
            f"{share(change.own_before, before)} ({amount(change.own_before, unit)})",
            f"{share(change.own_after, after)} ({amount(change.own_after, unit)})",
            share(change.total_before, before),
            share(change.total_after, after),
            change.function,
        ]
        for change in changes[:limit]
    ]
    headings = ["points", "self before", "self after", "total before", "total after", "function"]
    return Table("Changes", headings, 5, rows, len(changes[limit:]))
