"""Run SQL over the tables of a trace. 'SHOW TABLES' lists them, and 'DESCRIBE TABLE' gives the columns of one."""

import argparse
import sys

from oetrace.base import console
from oetrace.cli import naming
from oetrace.model.selection import Selection
from oetrace.session import load, select
from oetrace.symbolize.library import Library
from oetrace.writers import query


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="INPUT", type=naming.input_path, help="anything that 'oetrace report' reads")
    add("sql", metavar="SQL", help="in DuckDB's dialect")
    naming.add_options(parser)
    add("--format", choices=query.FORMATS, default="text", help="default: %(default)s")
    naming.add_process_options(parser)
    naming.add_range_options(parser)


def run(arguments: argparse.Namespace) -> None:
    query.duckdb_module()  # If it is missing, say so before the work.
    selection = Selection(
        processes=tuple(arguments.process), everything=arguments.all, start=arguments.start, end=arguments.end
    )
    names = load(arguments.input, Library(arguments.store, arguments.image), arguments.kallsyms)
    query.write_query(select(names, selection), arguments.sql, arguments.format, sys.stdout)
    for warning in names.trace.warnings:
        console.warn(warning)
    if selection.is_focused(names.trace):
        console.note("The tables have what was asked for and its children, where --all gives every process.")
