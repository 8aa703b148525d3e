"""All stacks of a page as one tree, with the source around each line in it."""

from functools import cache
from typing import Any

from oetrace.model.table import Interned
from oetrace.symbolize.frames import Frame
from oetrace.symbolize.library import Library
from oetrace.symbolize.missing import MissingError
from oetrace.writers.html.packing import Texts

MAX_SOURCE_LINES = 20_000
_LINES_AROUND = 2
_ROOT = 0


def _kind(frame: Frame) -> str:
    if not frame.function:
        return "unnamed"
    if not frame.module:
        return "state"
    return "kernel" if frame.is_kernel else "inlined" if frame.is_inlined else "user"


class CallTree:
    """A node is a frame, with its line, under its caller's node. Under the root are the names of threads."""

    def __init__(self, texts: Texts, library: Library, *, matches_by_name: bool) -> None:
        """Two builds of one function may be in modules with different names."""
        self._texts, self._library, self._matches_by_name = texts, library, matches_by_name
        self._functions: Interned[tuple[int, int]] = Interned()
        self._files: Interned[tuple[str | None, str]] = Interned()
        self._frames: Interned[tuple[int, str, int, int, int]] = Interned()
        self._frame = cache(self._add_frame)
        self._nodes = {(_ROOT, self._add_label("all", "root")): _ROOT}  # By their parent and their frame.

    def _add_label(self, name: str, kind: str) -> int:
        function = self._functions.add((self._texts.add(name), -1))
        return self._frames.add((function, kind, 0, self._files.add((None, "")), 0))

    def _add_frame(self, frame: Frame) -> int:
        module = self._texts.add(frame.module)
        function = self._functions.add((self._texts.add(frame.label), 0 if self._matches_by_name else module))
        file = self._files.add((frame.build_id, frame.file or ""))
        return self._frames.add((function, _kind(frame), module, file, frame.line or 0))

    def node(self, thread_name: str, frames: tuple[Frame, ...]) -> int:
        nodes, node = self._nodes, _ROOT
        for frame in (self._add_label(thread_name, "thread"), *map(self._frame, frames)):
            node = nodes.setdefault((node, frame), len(nodes))
        return node

    def document(self) -> dict[str, Any]:
        return {
            # How far back each node's parent is, which compresses better than its number.
            "parentSteps": [node - parent for (parent, _), node in self._nodes.items()],
            "nodeFrames": [frame for _, frame in self._nodes],
            "frames": self._frames,
            "functions": self._functions,
            "files": [self._texts.add(path) for _, path in self._files],
            "sources": self._sources(),
        }

    def _sources(self) -> list[tuple[int, int, int]]:
        """A file, a line and its text. Frames were added with the heaviest stack first."""
        lines: dict[tuple[int, int], int] = {}
        for _, _, _, file, line in self._frames:
            build_id, path = self._files[file]
            if not (build_id and line) or len(lines) >= MAX_SOURCE_LINES:
                continue
            try:
                binary = self._library.find(build_id)
            except MissingError:
                continue
            for number in range(max(1, line - _LINES_AROUND), line + _LINES_AROUND + 1):
                if (text := self._library.source_line(binary, path, number)) is not None:
                    lines[file, number] = self._texts.add(text.expandtabs())
        return [(file, number, text) for (file, number), text in lines.items()]
