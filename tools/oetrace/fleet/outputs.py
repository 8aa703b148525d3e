"""A fleet's report as text, JSON, Parquet or a page. docs/formats.md describes the keys and the columns."""

import json
import shutil
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oetrace.fleet import sentences
from oetrace.fleet.grouping import Fleet, Group
from oetrace.writers import query, text

FORMAT = 1
_ROWS, _STORIES, _FILES_NAMED = 20, 3, 20


def _write_text(fleet: Fleet, output: BinaryIO) -> None:
    lines = [*sentences.answer(fleet), "", sentences.headline(fleet)]
    lines += text.table_lines(sentences.groups_table(fleet, _ROWS))
    for group in fleet.groups[:_STORIES]:
        if group.story and group.example:
            lines += ["", f"{group.signature or group.title}, as in {group.example.file.location}"]
            lines += [f"  {sentence}" for sentence in group.story.sentences]
            lines += [f"  {line}" for line in text.aligned(group.story.stack, [False] * 3)]
    output.write(text.joined(lines).encode(errors="replace"))


def _described(group: Group, fleet: Fleet) -> dict[str, Any]:
    releases = [
        {
            "release": name or None,
            "times": times,
            "devices": group.devices(name),
            "rate": sentences.rate_of(group, fleet, name),
        }
        for name, times in group.times_by_release().items()
    ]
    stack = group.story.stack if group.story else []
    return {
        "signature": group.signature or None,
        "kind": group.kind,
        "title": group.title,
        "devices": group.devices(),
        "times": group.times,
        "new_in": group.new_in or None,
        "releases": releases,
        "machines": sorted({member.sighting.machine for member in group.members} - {""}),
        "example": group.example and group.example.file.location,
        "story": group.story.sentences if group.story else [],
        "stack": [dict(zip(("function", "module", "source"), frame, strict=True)) for frame in stack],
        "inputs": sorted(member.file.location for member in group.members),
    }


def _write_json(fleet: Fleet, output: BinaryIO) -> None:
    document = {
        "format": FORMAT,
        "answer": list(sentences.answer(fleet)),
        "files": fleet.files,
        "files_read": fleet.files_read,
        "releases": fleet.releases,
        "without_symbols": [lack._asdict() for lack in fleet.lacks],
        "unreadable": fleet.unreadable,
    }
    output.write(json.dumps(document).removesuffix("}").encode() + b', "groups": [')
    for number, group in enumerate(fleet.groups):
        output.write(b", " * bool(number) + json.dumps(_described(group, fleet)).encode())
    output.write(b"]}\n")


def _write_parquet(fleet: Fleet, output: BinaryIO) -> None:
    rows = [(group, member) for group in fleet.groups for member in group.members]

    def column(values: list[Any], kind: type = object) -> Any:
        return np.array([value or None for value in values] if kind is object else values, kind)

    columns = {
        name: column([getattr(group, name) for group, _ in rows]) for name in ("signature", "kind", "title", "new_in")
    }
    columns |= {"input": column([member.file.location for _, member in rows])}
    for name, kind in {
        "device": object,
        "release": object,
        "machine": object,
        "time": int,
        "times": int,
        "is_only_counted": bool,
    }.items():
        columns[name] = column([getattr(member.sighting, name) for _, member in rows], kind)
    with query.duckdb_module().connect() as database, tempfile.TemporaryDirectory(prefix="oetrace-") as scratch:
        query.create_table(database, "faults", columns)
        database.table("faults").write_parquet(str(path := Path(scratch, "faults.parquet")))
        with path.open("rb") as written:
            shutil.copyfileobj(written, output)


def _write_page(fleet: Fleet, output: BinaryIO) -> None:
    import jinja2  # The other formats need not wait for it.

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    table = sentences.groups_table(fleet, len(fleet.groups))
    page = environment.from_string(files("oetrace.fleet").joinpath("page.html").read_text(encoding="utf-8")).generate(
        answer=list(sentences.answer(fleet)),
        headline=sentences.headline(fleet),
        table=table,
        groups=(_described(group, fleet) for group in fleet.groups),
        unreadable=fleet.unreadable,
        files_named=_FILES_NAMED,
    )
    output.writelines(piece.encode(errors="replace") for piece in page)


WRITERS: dict[str, Callable[[Fleet, BinaryIO], None]] = {
    "text": _write_text,
    "json": _write_json,
    "parquet": _write_parquet,
    "html": _write_page,
}
