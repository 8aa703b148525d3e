"""Who is behind a long pressure, by the kernel's counters from both of its ends."""

from collections import Counter
from functools import partial

from oetrace.analysis.oom import limits_hit
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.cgroups import service_in
from oetrace.model.kernel_counters import KernelCounters, Reading
from oetrace.results.cells import size
from oetrace.views.incident.result import Telling

_RESOURCES = {"cpu": "a CPU", "memory": "memory", "io": "I/O"}
# Places in /proc/PID/stat after the name. A script counts with the commands that it ran.
_TICKS, _MAJOR_FAULTS = (11, 12, 13, 14), (9, 10)


def explain(facts: IncidentFacts, counters: KernelCounters) -> Telling:
    resource = _RESOURCES.get(facts.subject, facts.subject)
    text = f"Tasks waited for {resource} during {facts.percent} % of {facts.seconds} s"
    title = f"Pressure on {resource}"
    if found := _at_a_limit(counters, facts.subject) or _largest_user(counters, facts.subject):
        owner, deed = found
        return Telling(f"{text}, in which {owner} {deed}.", f"{title}: {owner}", (facts.subject, owner))
    return Telling(f"{text}, and no single program accounts for most of its use.", title, (facts.subject,))


def _at_a_limit(counters: KernelCounters, resource: str) -> tuple[str, str] | None:
    """By the cgroups' own pressure, since one that only reclaims its page cache is at its limit too.

    A limit is no cause where cgroups without one waited about as long.
    """
    if resource not in ("cpu", "memory"):
        return None
    limits = {
        cgroup: f"was held at its memory limit of {size(limit)}"
        for cgroup, limit in limits_hit(counters, "high", "max")
    }
    if resource == "cpu":
        limits = dict.fromkeys(counters.throttled_cgroups, "was held at its CPU quota")
    stalls = {cgroup: counters.count(partial(_stalled, cgroup=cgroup, resource=resource)) for cgroup in limits}
    if resource == "cpu":
        stalls = {cgroup: min(stall, counters.throttled_cgroups[cgroup].throttled) for cgroup, stall in stalls.items()}
    for cgroup, stall in Counter(stalls).most_common(1):
        others = (path[1] for path in counters.end.paths(rf"/sys/fs/cgroup(/.+)/{resource}\.pressure"))
        unlimited = (other for other in others if not any(_are_nested(other, one) for one in limits))
        longest = max(
            (counters.count(partial(_stalled, cgroup=other, resource=resource)) for other in unlimited), default=0
        )
        if stall > max(counters.duration / 4, 2 * longest):
            return service_in(cgroup) or f"the cgroup {cgroup}", limits[cgroup]
    return None


def _are_nested(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def _stalled(reading: Reading, cgroup: str, resource: str) -> int | None:
    for row in reading.rows(f"/sys/fs/cgroup{cgroup}/{resource}.pressure")[:1]:
        total = "".join(row[-1:]).removeprefix("total=")
        return 1000 * int(total) if total.isascii() and total.isdecimal() else None
    return None


def _largest_user(counters: KernelCounters, resource: str) -> tuple[str, str] | None:
    amounts = Counter[str]()
    for pid in counters.end.pids - {1}:
        amounts[service_in(counters.cgroup_of(pid) or "") or counters.name_of(pid)] += _use_of(counters, pid, resource)
    for owner, amount in amounts.most_common(1):
        if amount > 0 and 2 * amount > amounts.total():
            deeds = {"cpu": "used the most CPU time", "memory": "had the most major faults"}
            return owner, deeds.get(resource, f"read and wrote the most, {size(amount)}")
    return None


def _use_of(counters: KernelCounters, pid: int, resource: str) -> int:
    if resource == "io":
        keys = ("read_bytes", "write_bytes")
        return sum(counters.count(partial(Reading.entry, path=f"/proc/{pid}/io", key=key)) for key in keys)
    places = _TICKS if resource == "cpu" else _MAJOR_FAULTS
    return sum(counters.count(partial(Reading.column, path=f"/proc/{pid}/stat", place=place)) for place in places)
