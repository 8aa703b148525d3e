"""A summary for the terminal."""

from oetrace.base.console import printable
from oetrace.views import ranking
from oetrace.views.diff import Comparison
from oetrace.views.findings import LoggedEvent
from oetrace.views.profile import Profile
from oetrace.writers import cells, tables
from oetrace.writers.finding_tables import place_of, wait_listings

_ROWS, _STACKS, _WAITS, _WIDEST_PADDING = 20, 5, 3, 56


def render(profile: Profile) -> str:
    lines = [tables.headline(profile), *profile.sources]
    for table in tables.profile_tables(profile, _ROWS):
        lines += _table(table)
    for listing in _listings(profile):
        rows = [[f.label + " (inlined)" * f.is_inlined, f.module, cells.source(f)] for f in reversed(listing.frames)]
        lines += ["", f"{listing.title}, leaf first", *_columns(rows, 0)]
    if profile.findings.events:
        lines += ["", "Every event: seconds, CPU, thread, name and fields", *map(_event, profile.findings.events)]
    return _joined(lines)


def render_comparison(comparison: Comparison) -> str:
    sides = (("Before", comparison.before), ("After", comparison.after))
    lines = [f"{side}: {tables.headline(profile)}, {', '.join(profile.sources)}" for side, profile in sides]
    return _joined(lines + _table(tables.comparison_table(comparison, _ROWS)))


def _joined(lines: list[str]) -> str:
    return "".join(printable(line).rstrip() + "\n" for line in lines)


def _columns(rows: list[list[str]], numeric_columns: int) -> list[str]:
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell:{'>' if n < numeric_columns else '<'}{widths[n]}}" for n, cell in enumerate(row))
        for row in rows
    ]


def _table(table: cells.Table) -> list[str]:
    rest = [f"  and {table.rows_left_out} more, which --format json lists"] if table.rows_left_out else []
    return ["", table.title, *_columns([table.headings, *table.rows], table.numeric_columns), *rest]


def _listings(profile: Profile) -> list[cells.Listing]:
    if profile.findings.waits:
        return list(wait_listings(profile.findings.waits[:_WAITS]))
    total = profile.total
    return [
        cells.Listing(
            f"Stack with {cells.share(weight, total)} ({cells.amount(weight, profile.unit)}) in {thread.name}", frames
        )
        for thread, frames, weight in ranking.stacks(profile)[:_STACKS]
        if frames
    ]


def _event(event: LoggedEvent) -> str:
    seconds, nanoseconds = divmod(event.time, 10**9)
    place = f" at {place_of(event.frames)}" if event.frames else ""
    thread = f"{event.thread.name} {event.thread.tid}"
    return (
        f"  {seconds}.{nanoseconds:09} {event.cpu:3} {thread:<22} {event.name} {cells.fields_text(event.fields)}{place}"
    )
