"""Threads by their ID. A trace may name one long after its first event, so names are filled in at the end."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from operator import itemgetter

from oetrace.model.trace import Thread, Trace
from oetrace.readers.events.lives import Life

_NAME_LENGTH = 15  # The kernel's limit.


def thread_name_of(program: str) -> str:
    """As the kernel names a thread that executes it."""
    return program.rpartition("/")[2].encode(errors="replace")[:_NAME_LENGTH].decode(errors="replace")


class Threads:
    def __init__(self, trace: Trace) -> None:
        self.names: dict[int, str] = {}  # For threads whose life shows none. They may be from any moment.
        self.lives: dict[int, Life] = defaultdict(Life)
        self.pids: dict[int, int] = {}
        self.process_names: dict[int, str] = {}  # Where a trace has more than the main thread's name.
        self._trace = trace
        self._indexes: dict[int, int] = {}
        self._replaced: list[tuple[int, int]] = []
        self._entries: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Of each ID: since when, and the index.

    def index(self, tid: int) -> int:
        """Rows that have it get the entry for the name at their own time in `finish`."""
        index = self._indexes.get(tid)
        if index is None:
            index = self._indexes[tid] = self._new_entry(tid)
        return index

    def retire(self, tid: int, time: int) -> None:
        """From then on the ID is another thread's."""
        if tid in self._indexes:
            self._settle(tid, self._indexes.pop(tid))
        self.lives[tid] = Life(time)

    def replace(self, stand_in: int, tid: int) -> None:
        """What was put down to `stand_in` was `tid`'s."""
        if stand_in in self._indexes:
            self._replaced.append((self._indexes.pop(stand_in), tid))

    def finish(self) -> None:
        trace = self._trace
        self.names[0] = "swapper"
        replaced = {index: self.index(tid) for index, tid in self._replaced}
        for tid, index in self._indexes.items():
            self._settle(tid, index)
        for index, real in replaced.items():
            trace.threads[index] = trace.threads[real]

        changing = {index: entries for entries in self._entries.values() if entries[1:] for _, index in entries}
        if not changing:
            return
        for table in (trace.samples, trace.log, trace.transitions, trace.spans, trace.slices):
            _move_to_entries(table.thread, table.time, changing)
        _move_to_entries(trace.transitions.cause, trace.transitions.time, changing)
        for heap in trace.heaps:
            if heap.thread in changing:
                heap.thread = _entry_at(changing[heap.thread], heap.end)

    def _new_entry(self, tid: int) -> int:
        self._trace.threads.append(Thread(tid, tid, "", ""))
        return len(self._trace.threads) - 1

    def _settle(self, tid: int, first: int) -> None:
        trace, life, pid = self._trace, self.lives[tid], self.pids.get(tid, tid)
        names = life.names or [(life.start, self.names.get(tid, ""))]
        ends = [since - 1 for since, _ in names[1:]] + [life.end]
        before_command = self._names_before_command(tid)
        indexes: dict[tuple[Thread, bool], int] = {}
        for number, ((since, name), end) in enumerate(zip(names, ends, strict=True)):
            process, is_recorder = self._process_name(pid, end), number < before_command
            thread = Thread(pid, tid, name or process or f":{tid}", process or f":{pid}")
            if (thread, is_recorder) not in indexes:
                indexes[thread, is_recorder] = self._new_entry(tid) if indexes else first
            index = indexes[thread, is_recorder]
            trace.threads[index] = thread
            if index != first:
                trace.first_entries[index] = first
            if is_recorder:
                trace.recorder_threads.add(index)
            self._entries[tid].append((since, index))

    def _names_before_command(self, tid: int) -> int:
        """The process that the recorder launches is a shell or perf at first."""
        if self._trace.launched is None:
            return 0
        pid, command = self._trace.launched
        names = [name for _, name in self.lives[tid].names]
        return names.index(command) if tid == pid and command in names else 0

    def _process_name(self, pid: int, time: int) -> str:
        main, full_name = self.lives[pid], self.process_names.get(pid, "")
        if not main.names:
            return full_name or self.names.get(pid, "")
        is_outdated = full_name[:_NAME_LENGTH] in main.former_names
        if full_name and not is_outdated and time >= main.names[-1][0]:
            return full_name
        return main.name_at(time)


def _entry_at(entries: list[tuple[int, int]], time: int) -> int:
    return entries[max(0, bisect_right(entries, time, key=itemgetter(0)) - 1)][1]


def _move_to_entries(threads: "array[int]", times: "array[int]", changing: dict[int, list[tuple[int, int]]]) -> None:
    for row, thread in enumerate(threads):
        if thread in changing:
            threads[row] = _entry_at(changing[thread], times[row])
