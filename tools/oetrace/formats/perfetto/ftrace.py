"""Context switches and function graphs, from the bundles of kernel events."""

from collections import defaultdict
from itertools import accumulate
from operator import itemgetter

from oetrace.formats.perfetto.messages import protos, text
from oetrace.formats.perfetto.threads import Threads
from oetrace.model import Location, Mapping, MappingKind, Site, Trace

_MAX_TIME = (1 << 64) - 1
_MAX_CALL_DEPTH = 256  # The kernel stops at 50.


class KernelEvents:
    def __init__(self, trace: Trace, threads: Threads) -> None:
        self.has_lost_events = False
        self._trace, self._threads = trace, threads
        # Time, site and whether it is the entry, by thread. Each CPU has an idle thread of its own with the ID 0.
        self._calls: dict[tuple[int, int], list[tuple[int, int, bool]]] = defaultdict(list)

    def add(self, bundle: protos.FtraceEventBundle, symbols: dict[int, str]) -> None:
        self.has_lost_events |= bundle.lost_events
        compact = bundle.compact_sched
        names = [text(name) for name in compact.intern_table]
        columns = compact.switch_next_pid, compact.switch_next_comm_index, compact.switch_prev_state
        for time, tid, name, state in zip(accumulate(compact.switch_timestamp), *columns, strict=False):
            self._switch(min(time, _MAX_TIME), bundle.cpu, tid, names[name] if name < len(names) else "", state)
        for event in bundle.event:
            kind = event.WhichOneof("event")
            if kind == "sched_switch":
                switch = event.sched_switch
                self._switch(event.timestamp, bundle.cpu, switch.next_pid, text(switch.next_comm), switch.prev_state)
            elif kind in ("funcgraph_entry", "funcgraph_exit"):
                site = self._site(getattr(event, kind).func, symbols)
                calls = self._calls[event.pid, 0 if event.pid else bundle.cpu]
                calls.append((event.timestamp, site, kind == "funcgraph_entry"))

    def _switch(self, time: int, cpu: int, tid: int, name: str, state: int) -> None:
        if name:
            self._threads.names[tid] = name
        self._trace.switches.add(time, cpu, self._threads.index(tid), state)

    def _site(self, function: int, symbols: dict[int, str]) -> int:
        mapping = self._trace.mappings.add(Mapping(MappingKind.NO_FILE, "[kernel]"))
        site = Site(mapping, 0, (Location(symbols[function]),)) if function in symbols else Site(mapping, function)
        return self._trace.sites.add(site)

    def finish(self) -> None:
        """Pair entries with exits. A call whose other end is outside the trace has no duration, and is left out."""
        for (tid, _), calls in self._calls.items():
            times: list[int] = []
            sites: list[int] = []
            for time, site, is_entry in sorted(calls, key=itemgetter(0)):
                if is_entry and len(sites) < _MAX_CALL_DEPTH:
                    times.insert(0, time)
                    sites.insert(0, site)
                elif not is_entry and site in sites:
                    depth = sites.index(site)
                    stack = self._trace.stacks.add(tuple(sites[depth:]))
                    self._trace.slices.add(times[depth], time - times[depth], self._threads.index(tid), stack)
                    del times[: depth + 1], sites[: depth + 1]
