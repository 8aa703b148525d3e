"""Each view's rows as tables for queries. The columns follow from the types that the view declares."""

import json
from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import cache, partial
from typing import Any, get_args, get_type_hints

import numpy as np

from oetrace.analysis.path_costs import Cost
from oetrace.analysis.statistics import Latencies
from oetrace.analysis.timeline import Split
from oetrace.model.table import LARGEST_NUMBER, Column
from oetrace.model.trace import Thread
from oetrace.results.result import Result, plain
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views import view_called, views_for


def view_tables(part: Part) -> dict[str, Callable[[], dict[str, Column]]]:
    """Returns them by VIEW_KEY. A view is run only when one of its tables is called for."""
    result_of = cache(lambda name: view_called(name).weigh(part).result)

    def table(view: str, key: str) -> dict[str, Column]:
        (row_type,) = get_args(get_type_hints(view_called(view).result)[key])
        return dict(_columns(row_type, getattr(result_of(view), key)))

    common = {entry.name for entry in fields(Result)}  # The tables slices and counters have those.
    return {
        f"{view.name.replace('-', '_')}_{entry.name}": partial(table, view.name, entry.name)
        for view in views_for(part.whole)
        for entry in fields(view.result)
        if entry.name not in common
    }


def _columns(row_type: type, rows: list[Any]) -> Iterator[tuple[str, Column]]:
    """A thread, a spread, a split and a cost are taken apart, and other records and lists become JSON."""
    for name, declared in get_type_hints(row_type).items():
        if name.startswith("_"):
            continue
        values = [None if row is None else getattr(row, name) for row in rows]
        is_optional = type(None) in get_args(declared)
        kind = get_args(declared)[0] if is_optional else declared
        if kind is Thread:
            prefix = "" if name == "thread" else f"{name}_"
            yield from ((name if key == "name" else prefix + key, column) for key, column in _columns(kind, values))
        elif kind in (Latencies, Split, Cost):
            yield from _columns(kind, values)
        else:
            yield "self" if name == "own" else name, _column(kind, values)


def _column(kind: Any, values: list[Any]) -> Column:
    if kind in (bool, float):
        return np.array(values, kind)
    if kind is int:
        dtype = np.uint64 if any(value and value > LARGEST_NUMBER for value in values) else np.int64
        return np.ma.masked_array([value or 0 for value in values], [value is None for value in values], dtype)
    column = np.empty(len(values), object)
    column[:] = [value if value is None or kind is str else _text(kind, value) for value in values]
    return column


def _text(kind: Any, value: Any) -> str:
    return ";".join(frame.label for frame in value) if kind == tuple[Frame, ...] else json.dumps(plain(value))
