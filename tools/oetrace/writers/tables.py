"""The tables that the text and HTML reports share, with their cells already written out."""

from oetrace.views.cells import TextTable, amount, share
from oetrace.views.diff import Change, Comparison
from oetrace.views.result import Profile
from oetrace.views.table import VIEWS
from oetrace.views.weights import BYTES, EVENTS, NANOSECONDS, SAMPLES


def headline(profile: Profile) -> str:
    if profile.absence and not profile.total:
        return profile.absence.capitalize()
    total = amount(profile.total, profile.unit)
    if profile.unit in (SAMPLES, EVENTS):
        return f"{total} {profile.unit} of {profile.subject}"
    what = f"{total} of {profile.subject}" if profile.unit in (BYTES, NANOSECONDS) else f"{total} {profile.subject}"
    return f"{what} in {sum(profile.sample_counts)} samples" if profile.sample_counts else what


def profile_tables(profile: Profile, limit: int) -> list[TextTable]:
    return [table for table in VIEWS[profile.view].tables(profile, limit) if table.rows]


def comparison_table(comparison: Comparison, limit: int) -> TextTable:
    changes = comparison.changes()
    first, cells = ("change", _absolute_cells) if comparison.is_absolute else ("points", _relative_cells)
    rows = [[*cells(comparison, change), change.function] for change in changes[:limit]]
    headings = [first, "self before", "self after", "total before", "total after", "function"]
    return TextTable("Changes", headings, 5, rows, len(changes[limit:]))


def _absolute_cells(comparison: Comparison, change: Change) -> list[str]:
    unit, growth = comparison.after.unit, change.own_after - change.own_before
    sign = "-" if growth < 0 else "+"
    return [sign + amount(abs(growth), unit), *(amount(weight, unit) for weight in change[1:])]


def _relative_cells(comparison: Comparison, change: Change) -> list[str]:
    before, after = comparison.before.total or 1, comparison.after.total or 1
    return [
        f"{100 * (change.own_after / after - change.own_before / before):+.1f}",
        f"{share(change.own_before, before)} ({amount(change.own_before, comparison.before.unit)})",
        f"{share(change.own_after, after)} ({amount(change.own_after, comparison.after.unit)})",
        share(change.total_before, before),
        share(change.total_after, after),
    ]
