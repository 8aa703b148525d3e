"""With `perf record -e '{A,B}:S'` only A is sampled, and each sample has the running totals of both."""

from operator import itemgetter

from oetrace.model.trace import Samples
from oetrace.readers.perf.samples import Layout, Layouts, Sample


class Groups:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        self._readings: list[tuple[int, int, int, int, tuple[int, int], int]] = []

    def add(self, leader: Layout, sample: Sample, thread: int, stack: int) -> None:
        for identifier, total in sample.readings:
            counter = identifier, sample.tid if leader.counts_for_each_thread else 0
            self._readings.append((sample.time, sample.cpu, thread, stack, counter, total))

    def finish(self, samples: Samples, events: list[int]) -> None:
        """Each counter gets a sample for what it has counted since the one before. `events` are the attributes'."""
        totals: dict[tuple[int, int], int] = {}
        for time, cpu, thread, stack, counter, total in sorted(self._readings, key=itemgetter(0)):
            layout, growth = self._layouts.by_id.get(counter[0]), total - totals.get(counter, 0)
            totals[counter] = total
            if layout and growth > 0:
                samples.add(time, cpu, thread, events[layout.index], stack, weight=growth)
