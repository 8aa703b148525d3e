"""Requests to disks, from when the driver got each until it was complete."""

import re

from oetrace.events.log import Log
from oetrace.model.fields import Value
from oetrace.model.rows import Slices
from oetrace.model.table import Column, Rows, each_row
from oetrace.model.trace import BLOCK_REQUEST, Activity, Trace, Track

_OPERATIONS = {"R": "read", "W": "write", "D": "discard", "F": "flush"}
_MAX_LANES = 256


def slices_in(log: Log, trace: Trace, thread: Column) -> Slices:
    """`thread` is that of each event. Requests that overlap are on several tracks of their disk's name."""
    found = log.matching("block_rq_(issue|complete)")
    events, is_issue = log.events[found.rows], found.by_kind(lambda kind: kind.name.endswith("issue"), bool)
    disks = found.mapped("dev", trace.device.disk_name, "", object)
    operations, sectors = found.mapped("rwbs", _operation, "", object), found.numbers("sector")
    rows = Rows(Slices, ("time", "duration", "cpu", "thread", "activity", "track"))
    issued: dict[tuple[str, str, int], tuple[int, int, int]] = {}
    lane_ends: dict[str, list[int]] = {}
    for time, cpu, index, is_start, disk, operation, sector in each_row(
        events.time, events.cpu, thread[found.rows], is_issue, disks, operations, sectors
    ):
        key = disk, operation, 0 if operation == "flush" else sector
        if is_start:
            issued[key] = time, cpu, index
        elif key in issued:
            start, first_cpu, issuer = issued.pop(key)
            track = trace.tracks.add(Track(disk, number=_lane(lane_ends.setdefault(disk, []), start, time)))
            rows.add(
                start, time - start, first_cpu, issuer, trace.activities.add(Activity(BLOCK_REQUEST, operation)), track
            )
    slices = rows.take()
    slices.own = slices.duration
    return slices


def _lane(ends: list[int], start: int, end: int) -> int:
    number = next((number for number, its_end in enumerate(ends) if its_end <= start), min(len(ends), _MAX_LANES))
    ends[number : number + 1] = [end]
    return number


def _operation(letters: Value) -> str:
    """An F in front of another operation is a flush before it."""
    found = re.match(r"F?([RWDF])|(F)", str(letters))
    return _OPERATIONS[found[1] or found[2]] if found else "other"
