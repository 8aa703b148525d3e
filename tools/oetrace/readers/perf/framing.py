"""Find a run of samples in one step, where a loop would go from each to the next."""

import sys
from array import array

import numpy as np

from oetrace.codecs.perf_file import RECORD_SAMPLE, Framer

_RECORDS_BETWEEN_TRIES = 32  # A try costs about as much as so many steps.


class BulkFramer(Framer):
    """It looks for every word that could be a sample's header. Where each ends at the next, they all are."""

    def __init__(self, order: str) -> None:
        super().__init__(order)
        self._header = np.dtype({"names": ["kind", "size"], "formats": [order + "u4", order + "u2"], "offsets": [0, 6]})
        self._survey(b"")

    def _survey(self, buffer: bytes) -> None:
        self._buffer = buffer
        words = np.frombuffer(buffer, self._header, len(buffer) // 8)
        found = np.flatnonzero(words["kind"] == RECORD_SAMPLE)
        starts, sizes = 8 * found, words["size"][found]
        is_whole = (sizes >= 8) & (starts + sizes <= len(buffer))
        self._starts, self._ends = starts[is_whole], (starts + sizes)[is_whole]
        self._last_of_runs = np.flatnonzero(self._ends != np.append(self._starts[1:], -1))

    def frame(self, buffer: bytes, position: int, starts: "array[int]", most: int = sys.maxsize) -> int:
        while True:
            count = len(starts)
            position = super().frame(buffer, position, starts, _RECORDS_BETWEEN_TRIES)
            if len(starts) - count < _RECORDS_BETWEEN_TRIES:
                return position
            if buffer is not self._buffer:
                self._survey(buffer)
            first = int(self._starts.searchsorted(position))
            if first < len(self._starts) and self._starts[first] == position:
                last = self._last_of_runs[self._last_of_runs.searchsorted(first)]
                starts.frombytes(self._starts[first : last + 1].astype(starts.typecode).tobytes())
                position = int(self._ends[last])
