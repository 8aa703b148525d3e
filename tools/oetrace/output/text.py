"""A summary for the terminal."""

from oetrace.analysis import ranking
from oetrace.analysis.diff import Comparison
from oetrace.analysis.profile import Profile, Stack
from oetrace.console import printable
from oetrace.output import tables

_ROWS, _STACKS, _WIDEST_PADDING = 20, 5, 56


def render(profile: Profile) -> str:
    lines = [tables.headline(profile), *profile.sources]
    for table in tables.profile_tables(profile, _ROWS):
        lines += _table(table)
    for stack in ranking.stacks(profile)[:_STACKS]:
        lines += _stack(stack, profile) if stack.frames else []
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


def _table(table: tables.Table) -> list[str]:
    rest = [f"  and {table.rows_left_out} more, which --format json lists"] if table.rows_left_out else []
    return ["", table.title, *_columns([table.headings, *table.rows], table.numeric_columns), *rest]


def _stack(stack: Stack, profile: Profile) -> list[str]:
    weight = f"{tables.share(stack.weight, profile.total)} ({tables.amount(stack.weight, profile.unit)})"
    rows = [[f.label + " (inlined)" * f.is_inlined, f.module, tables.source(f)] for f in reversed(stack.frames)]
    return ["", f"Stack with {weight} in {stack.thread.name}, leaf first", *_columns(rows, 0)]
