"""Bring times onto BOOTTIME, which is ftrace's clock under Perfetto. Each data source may have its own."""

from bisect import bisect_right, insort
from collections import defaultdict
from operator import itemgetter

from oetrace.messages.perfetto import protos

BOOTTIME = protos.BUILTIN_CLOCK_BOOTTIME
MAX_TIME = (1 << 63) - 1


class Clocks:
    def __init__(self) -> None:
        self.unrelated: set[int] = set()  # Clocks that were asked for, and that no snapshot has.
        self._snapshots: dict[int, list[tuple[int, int]]] = defaultdict(list)  # Each clock's time beside BOOTTIME.

    def add(self, snapshot: protos.ClockSnapshot) -> None:
        times = {clock.clock_id: clock.timestamp for clock in snapshot.clocks}
        if BOOTTIME in times:
            for clock, time in times.items():
                insort(self._snapshots[clock], (time, times[BOOTTIME]))

    def since_boot(self, clock: int, time: int) -> int:
        """By the latest snapshot before then, since clocks drift, and some stand still during a suspend."""
        if clock == BOOTTIME:
            return time
        snapshots = self._snapshots[clock]
        if not snapshots:
            self.unrelated.add(clock)
            return time
        own, boot = snapshots[max(0, bisect_right(snapshots, time, key=itemgetter(0)) - 1)]
        return max(0, min(time - own + boot, MAX_TIME))

    def ftrace_offset(self, bundle: protos.FtraceEventBundle) -> int:
        """What to add to its times, on a kernel that lacks the clock `boot` or was asked for another."""
        if bundle.HasField("ftrace_timestamp"):
            return bundle.boot_timestamp - bundle.ftrace_timestamp
        if bundle.ftrace_clock != protos.FTRACE_CLOCK_MONO_RAW:
            return 0
        compact = bundle.compact_sched
        firsts = [
            *compact.switch_timestamp[:1],
            *compact.waking_timestamp[:1],
            *(e.timestamp for e in bundle.event[:1]),
        ]
        start = min(firsts, default=0)
        return self.since_boot(protos.BUILTIN_CLOCK_MONOTONIC_RAW, start) - start
