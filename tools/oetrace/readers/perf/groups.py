"""With `perf record -e '{A,B}:S'` only A is sampled, and each sample has the running totals of both."""

from operator import itemgetter

from oetrace.model.rows import SAMPLE_COLUMNS, Samples
from oetrace.model.table import Column, Rows, each_row
from oetrace.readers.perf.samples import Decoded, Layout, Layouts


class Groups:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._readings: list[tuple[int, int, int, int, tuple[int, int], int]] = []

    def add(self, leader: Layout, buffer: bytes, samples: Decoded, threads: Column, stacks: Column) -> None:
        for time, cpu, tid, position, thread, stack in each_row(
            samples.time, samples.cpu, samples.tid, samples.readings, threads, stacks
        ):
            for identifier, total in leader.readings(buffer, position):
                counter = identifier, tid if leader.counts_for_each_thread else 0
                self._readings.append((time, cpu, thread, stack, counter, total))

    def samples(self, events: list[int]) -> Samples:
        """Each counter gets a sample for what it has counted since the one before. `events` are the attributes'."""
        totals: dict[tuple[int, int], int] = {}
        rows = Rows(Samples, SAMPLE_COLUMNS)
        for time, cpu, thread, stack, counter, total in sorted(self._readings, key=itemgetter(0)):
            layout, growth = self._layouts.by_id.get(counter[0]), total - totals.get(counter, 0)
            totals[counter] = total
            if layout and growth > 0:
                rows.add(time, cpu, thread, events[layout.index], stack, growth)
        return rows.take()
