"""What each service has used since the boot."""

import re
from collections import defaultdict
from itertools import pairwise

from oetrace.model.incidents import Usage
from oetrace.results.cells import size
from oetrace.views.incident.result import Trend

_LINE = re.compile(r"(?m)^([0-9]{1,10})\t(.*)\t([0-9]{1,13})\t([0-9]{1,13})\t([0-9]{1,10})$")
_OUR_UNITS = "oetrace-blackbox-failed@"
_FEWEST_SAMPLES, _LEAST_BYTES, _LEAST_DESCRIPTORS = 4, 4 << 20, 100


def trends_in(history: bytes, name: str) -> list[Trend]:
    by_service = defaultdict(list)
    for second, service, milliseconds, kibibytes, count in _LINE.findall(history.decode(errors="replace")):
        usage = Usage(int(second) * 10**9, service, int(milliseconds) * 10**6, int(kibibytes) << 10, int(count))
        by_service[service].append(usage)
    end = max((own[-1].uptime for own in by_service.values()), default=0)
    return [_trend(name, own, end) for service, own in by_service.items() if not service.startswith(_OUR_UNITS)]


def _trend(name: str, samples: list[Usage], end: int) -> Trend:
    first, last = samples[0], samples[-1]
    # After a restart, CPU time counts from 0 again.
    cpu = sum(after.cpu - before.cpu if after.cpu >= before.cpu else after.cpu for before, after in pairwise(samples))
    grows = ""
    if _rises([usage.memory for usage in samples], _LEAST_BYTES):
        grows = "memory"
    elif _rises([usage.descriptors for usage in samples], _LEAST_DESCRIPTORS):
        grows = "descriptors"
    points = [(usage.uptime, usage.cpu, usage.memory, usage.descriptors) for usage in samples]
    ends = first.memory, last.memory, first.descriptors, last.descriptors
    return Trend(name, first.service, last.uptime - first.uptime, cpu, *ends, grows, last.uptime < end, points)


def _rises(values: list[int], least: int) -> bool:
    """The first sample does not count, since every program grows while it starts."""
    if len(values) < _FEWEST_SAMPLES:
        return False
    steps = [after - before for before, after in pairwise(values[1:])]
    growth = sum(steps)
    return growth >= max(least, values[1] // 2) and min(steps) >= -growth // 10 and max(steps) <= 0.75 * growth


def sentence(trend: Trend) -> str:
    minutes = round(trend.duration / 60e9)
    during = f"{minutes} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
    if trend.grows == "memory":
        return f"In {during}, {trend.service} grew steadily from {size(trend.first_memory)} to {size(trend.memory)}."
    return (
        f"In {during}, {trend.service} went steadily from {trend.first_descriptors} to {trend.descriptors} descriptors."
    )
