"""Threads by their ID. A trace may name one long after its first event, so names are filled in at the end."""

from oetrace.formats.perfetto.messages import protos, text
from oetrace.model import Thread, Trace


class Threads:
    def __init__(self, trace: Trace) -> None:
        self.names: dict[int, str] = {}
        self.pids: dict[int, int] = {}
        self._trace = trace
        self._process_names: dict[int, str] = {}
        self._indexes: dict[int, int] = {}

    def index(self, tid: int) -> int:
        if tid not in self._indexes:
            self._indexes[tid] = self._trace.threads.add(Thread(tid, tid, "", ""))
        return self._indexes[tid]

    def describe(self, tree: protos.ProcessTree) -> None:
        for process in tree.processes:
            if process.cmdline:
                command = text(process.cmdline[0])
                self._process_names[process.pid] = command.rpartition("/")[2] if command.startswith("/") else command
        for thread in tree.threads:
            self.pids[thread.tid] = thread.tgid
            if thread.name:
                self.names[thread.tid] = text(thread.name)

    def finish(self) -> None:
        self.names[0] = "swapper"
        for tid, index in self._indexes.items():
            pid = self.pids.get(tid, tid)
            process = self._process_names.get(pid) or self.names.get(pid) or f":{pid}"
            self._trace.threads[index] = Thread(pid, tid, self.names.get(tid) or process, process)
