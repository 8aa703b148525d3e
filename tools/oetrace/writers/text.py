"""A summary for the terminal."""

from oetrace.analysis.places import source
from oetrace.base.console import printable
from oetrace.reporting.answers import answer
from oetrace.results import cells, ranking
from oetrace.results.diff import Comparison
from oetrace.results.profile import Profile
from oetrace.writers import tables

_ROWS, _STACKS, _SOURCES, _OWN_LISTINGS, _WIDEST_PADDING = 20, 5, 8, 3, 56


def render(profile: Profile, *, has_appendix: bool = True) -> str:
    lines = [*answer(profile), "", tables.headline(profile), *profile.sources[:_SOURCES]]
    if len(profile.sources) > _SOURCES:
        lines.append(f"and {len(profile.sources) - _SOURCES} more, which --format json lists")
    for table in tables.profile_tables(profile, _ROWS):
        lines += table_lines(table)
    for listing in _listings(profile):
        rows = [
            [f"{f.label} (inlined)" if f.is_inlined else f.label, f.module, source(f)] for f in reversed(listing.frames)
        ]
        lines += ["", f"{listing.title}, leaf first", *aligned(rows, [False] * 3)]
        lines += [f"  {listing.remark}"] if listing.remark else []
    lines += profile.view.appendix(profile.result) if has_appendix else ()
    return joined(lines)


def render_comparison(comparison: Comparison) -> str:
    sides = (("Before", comparison.before), ("After", comparison.after))
    sentences = tables.comparison_answer(comparison)
    lines = [*sentences, ""] if sentences else []
    lines += [f"{side}: {tables.headline(profile)}, {', '.join(profile.sources)}" for side, profile in sides]
    return joined(lines + table_lines(tables.comparison_table(comparison, _ROWS)))


def joined(lines: list[str]) -> str:
    return "".join(printable(line).rstrip() + "\n" for line in lines)


def aligned(rows: list[list[str]], is_number: list[bool]) -> list[str]:
    """Columns of numbers stand to the right, and others to the left."""
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell.rjust(widths[n]) if is_number[n] else cell.ljust(widths[n])}" for n, cell in enumerate(row))
        for row in rows
    ]


def table_lines(table: cells.TextTable) -> list[str]:
    is_number = [column < table.numeric_columns for column in range(len(table.headings))]
    rest = [f"  and {table.rows_left_out} more, which --format json lists"] if table.rows_left_out else []
    return ["", table.title, *aligned([table.headings, *table.rows], is_number), *rest]


def _listings(profile: Profile) -> list[cells.Listing]:
    if own_listings := profile.view.listings:
        return own_listings(profile.result, profile, _OWN_LISTINGS)
    total = profile.total
    return [
        cells.Listing(
            f"Stack with {cells.share(weight, total)} ({cells.amount(weight, profile.unit)}) in {thread.name}", frames
        )
        for thread, frames, weight in ranking.stacks(profile, _STACKS)
        if frames
    ]
