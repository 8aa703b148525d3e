"""Run SQL over the model's tables with DuckDB, and write the rows as text, CSV or JSON."""

import csv
import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TextIO

import numpy as np

from oetrace.base.console import Progress, printable
from oetrace.base.errors import OetraceError
from oetrace.reporting.columns import ABSENT, MAY_BE_ABSENT, Columns, tables_of
from oetrace.session import Part
from oetrace.writers.text import aligned

FORMATS = ("text", "csv", "json")
# A query reads the trace, and neither files nor servers.
_SETTINGS = {"enable_external_access": False, "autoinstall_known_extensions": False, "autoload_known_extensions": False}
_ABOUT_ALL_TABLES = {"show", "information_schema", "duckdb_tables", "duckdb_columns"}
_FORMULA_STARTS = ("=", "+", "-", "@")
_ROWS_AT_A_TIME = 10_000


def duckdb_module() -> Any:
    try:
        import duckdb
    except ImportError:
        raise OetraceError(
            "queries need DuckDB: run pip install duckdb, or install oetrace with its extra 'sql'"
        ) from None
    return duckdb


def write_query(part: Part, sql: str, format_name: str, output: TextIO) -> None:
    duckdb = duckdb_module()
    tables, words = tables_of(part), set(re.findall(r"\w+", sql.lower()))
    try:
        with duckdb.connect(config=_SETTINGS) as database:
            with Progress("Running the query"):
                for name, make in tables.items():
                    if name in words or words & _ABOUT_ALL_TABLES:
                        create_table(database, name, make())
                result = database.execute(sql)
            if result is None or result.description is None:
                raise OetraceError("the query is empty")
            headings = [name for name, *_ in result.description]
            {"text": _write_text, "csv": _write_csv, "json": _write_json}[format_name](headings, _rows(result), output)
    except duckdb.CatalogException as error:
        raise OetraceError(f"{str(error).splitlines()[0]} The tables are: {', '.join(tables)}") from None
    except duckdb.Error as error:
        raise OetraceError(" ".join(str(error).partition("\n\n")[0].split())) from None


def create_table(database: Any, name: str, columns: Columns) -> None:
    """Our own code chose all these names, from letters, digits and underscores."""
    selected, plain = [], {}
    for key, values in columns.items():
        plain[key] = np.ascontiguousarray(values)
        if np.ma.is_masked(values):
            plain[f"{key} is null"] = np.ma.getmaskarray(values)
            selected.append(f'if("{key} is null", NULL, "{key}") AS "{key}"')
        elif values.dtype == object:
            valid = {text: text and text.encode(errors="replace").decode() for text in set(values.tolist())}
            if any(text != clean for text, clean in valid.items()):
                plain[key] = np.array([valid[text] for text in values.tolist()], object)
            selected.append(f'"{key}"::VARCHAR AS "{key}"')
        else:
            selected.append(f'nullif("{key}", {ABSENT}) AS "{key}"' if key in MAY_BE_ABSENT else f'"{key}"')
    database.register("new_columns", plain)
    database.execute(f'CREATE TABLE "{name}" AS SELECT {", ".join(selected)} FROM new_columns')
    database.unregister("new_columns")


def _rows(result: Any) -> Iterator[tuple[Any, ...]]:
    while rows := result.fetchmany(_ROWS_AT_A_TIME):
        yield from rows


def _write_text(headings: list[str], rows: Iterator[tuple[Any, ...]], output: TextIO) -> None:
    values = list(rows)
    is_number = [all(not isinstance(row[index], str) for row in values) for index in range(len(headings))]
    cells = [[printable("" if value is None else str(value)) for value in row] for row in [tuple(headings), *values]]
    output.writelines(f"{line.rstrip()}\n" for line in aligned(cells, is_number))


def _write_csv(headings: list[str], rows: Iterator[tuple[Any, ...]], output: TextIO) -> None:
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_as_text, headings))
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(value: Any) -> Any:
    """A device chooses its names, and a spreadsheet would run one that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def _write_json(headings: list[str], rows: Iterator[tuple[Any, ...]], output: TextIO) -> None:
    if len(set(headings)) < len(headings):
        raise OetraceError("JSON needs a name of its own for each column: give them one with AS")
    objects = [
        {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in zip(headings, row, strict=True)
        }
        for row in rows
    ]
    output.write(
        json.dumps(objects, default=lambda value: float(value) if isinstance(value, Decimal) else str(value)) + "\n"
    )
