"""What earlier runs made of each file. It holds while the file is the same, and the stores have the same for it."""

import gzip
import hashlib
import io
import json
import sys
from contextlib import closing

from oetrace import __version__
from oetrace.base import caching
from oetrace.fleet.inputs import Input
from oetrace.fleet.reading import Need, Sighting, Story, Summary, Symbols, library_of, quality_of


class Summaries:
    def __init__(self, sources: list[str], symbols: Symbols) -> None:
        image = library_of(symbols).image
        key = json.dumps([__version__, Sighting._fields, sorted(sources), image and image.file_name()])
        self._entry = f"fleets/{hashlib.sha256(key.encode()).hexdigest()}"
        self._library = library_of(symbols)
        self._needs: dict[tuple[Need, ...], tuple[Need, ...]] = {}
        self.by_input: dict[Input, Summary] = {}

    def recall(self, files: list[Input]) -> None:
        present = {file: file for file in files}
        with gzip.open(io.BytesIO(caching.load(self._entry) or b""), "rt") as lines:
            for file, sightings, needs, stories in map(json.loads, lines):
                summary = Summary(
                    tuple(map(Sighting._make, sightings)),
                    tuple(map(Need._make, needs)),
                    tuple(map(Story._make, stories)),
                )
                is_current = all(quality_of(self._library, need.build_id) == need.quality for need in summary.needs)
                if is_current and Input._make(file) in present:
                    self.add(present[Input._make(file)], summary)

    def add(self, file: Input, summary: Summary) -> None:
        """Texts and needs repeat from file to file, and are held once."""
        sightings = tuple(
            Sighting._make(
                sys.intern(value) if isinstance(value, str) and value is not one.id else value for value in one
            )
            for one in summary.sightings
        )
        needs = self._needs.setdefault(summary.needs, summary.needs)
        self.by_input[file] = summary._replace(sightings=sightings, needs=needs)

    def save(self) -> None:
        """A file that could not be read is tried again."""
        content = io.BytesIO()
        with closing(gzip.open(content, "wt", compresslevel=1)) as lines:
            for file, summary in self.by_input.items():
                if not summary.error:
                    print(json.dumps([file, summary.sightings, summary.needs, summary.stories]), file=lines)
        caching.save(self._entry, content.getvalue())
