"""Threads by their ID. A trace may name one long after its first event, so names are filled in at the end."""

from oetrace.model import Thread, Trace


class Threads:
    def __init__(self, trace: Trace) -> None:
        self.names: dict[int, str] = {}
        self.pids: dict[int, int] = {}
        self.process_names: dict[int, str] = {}  # Where a trace has more than the main thread's name.
        self._trace = trace
        self._indexes: dict[int, int] = {}
        self._replaced: list[tuple[int, int]] = []

    def index(self, tid: int) -> int:
        index = self._indexes.get(tid)
        if index is None:
            index = self._indexes[tid] = len(self._trace.threads)
            self._trace.threads.append(Thread(tid, tid, "", ""))
        return index

    def retire(self, tid: int) -> None:
        """From now on the ID is another thread's."""
        if tid in self._indexes:
            self._settle(tid, self._indexes.pop(tid))

    def replace(self, stand_in: int, tid: int) -> None:
        """What was put down to `stand_in` was `tid`'s."""
        if stand_in in self._indexes:
            self._replaced.append((tid, self._indexes.pop(stand_in)))

    def finish(self) -> None:
        self.names[0] = "swapper"
        for tid, index in [*self._indexes.items(), *self._replaced]:
            self._settle(tid, index)

    def _settle(self, tid: int, index: int) -> None:
        pid = self.pids.get(tid, tid)
        process = self.process_names.get(pid) or self.names.get(pid) or f":{pid}"
        self._trace.threads[index] = Thread(pid, tid, self.names.get(tid) or process, process)
