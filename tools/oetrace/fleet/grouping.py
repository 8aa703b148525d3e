"""Put the faults of all files into groups, and count their devices in each release."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from oetrace.fleet.inputs import Input
from oetrace.fleet.reading import ABSENT, UNKNOWN, Need, Sighting, Story, Summary


class Member(NamedTuple):
    file: Input
    sighting: Sighting  # With its device and its release, as far as they are known.
    place: int  # Among the file's sightings.


@dataclass
class Group:
    kind: str
    signature: str  # Empty where the stack does not give one. It may then be several faults.
    title: str
    members: list[Member] = field(default_factory=list)
    new_in: str = ""
    story: Story | None = None

    @property
    def times(self) -> int:
        return sum(member.sighting.times for member in self.members)

    def devices(self, release: str | None = None) -> int:
        sightings = (member.sighting for member in self.members)
        return len({one.device for one in sightings if one.device and release in (None, one.release)})

    def times_by_release(self) -> dict[str, int]:
        times: Counter[str] = Counter()
        for member in self.members:
            times[member.sighting.release] += member.sighting.times
        return {release: times[release] for release in sorted(times, key=release_order)}

    @property
    def example(self) -> Member | None:
        """The first by name in the latest release, so that it stays the same as more come."""
        kept = [member for member in self.members if not member.sighting.is_only_counted]
        latest = max((member.sighting.release for member in kept), key=release_order, default=None)
        return min((member for member in kept if member.sighting.release == latest), default=None)


class Lack(NamedTuple):
    """Crashes of one release that have no signature, for want of these files."""

    release: str
    files: list[str]
    times: int


@dataclass
class Fleet:
    groups: list[Group]
    releases: list[str]
    lacks: list[Lack]
    unreadable: list[str]
    files: int
    populations: dict[str, int] = field(default_factory=dict)  # How many devices run each release.
    without_build_ids: int = 0  # Crashes that have no signature for that reason.
    files_read: int = 0  # In this run.


def release_order(release: str) -> list[tuple[int, int, str]]:
    """1.9 comes before 1.10, and 1.10-rc1 between them."""
    parts = re.findall(r"[0-9]{1,18}|(?:alpha|beta|pre|rc)|~|[^\W\d_]+", release)
    ranks = [
        (2, int(part), "")
        if part.isascii() and part.isdecimal()
        else (-1 if re.fullmatch("alpha|beta|pre|rc|~", part) else 1, 0, part)
        for part in parts
    ]
    return [*ranks, (0, 0, "")] if release else []


def _members(
    summaries: dict[Input, Summary], release_of: Callable[[tuple[Need, ...]], str], by_directory: bool
) -> Iterator[Member]:
    """Of copies, the one with the highest count stands, since a device replaces its counts as they grow."""
    distinct: dict[str | tuple[str, str, str], Member] = {}
    for file, summary in summaries.items():
        for place, sighting in enumerate(summary.sightings):
            if by_directory and not sighting.device and "/" in file.name:
                sighting = sighting._replace(device=file.name.partition("/")[0])
            if not sighting.release and (release := release_of(summary.needs)):
                sighting = sighting._replace(release=release)
            is_kept_incident = sighting.key and not sighting.is_only_counted
            fault = sighting.key or sighting.signature or sighting.title
            identity = sighting.id if is_kept_incident else (sighting.id, sighting.device, fault)
            if identity not in distinct or distinct[identity].sighting.times < sighting.times:
                distinct[identity] = Member(file, sighting, place)
    yield from distinct.values()


def grouped(
    summaries: dict[Input, Summary], release_of: Callable[[tuple[Need, ...]], str], *, by_directory: bool
) -> Fleet:
    groups: dict[str, Group] = {}
    counted: list[Member] = []
    for member in _members(summaries, release_of, by_directory):
        one = member.sighting
        if one.is_only_counted:
            counted.append(member)
        else:
            groups.setdefault(one.signature or one.title, Group(one.kind, one.signature, one.title)).members.append(
                member
            )
    _add_counts(groups, counted)
    releases = {member.sighting.release for group in groups.values() for member in group.members} - {""}
    fleet = Fleet(
        sorted(groups.values(), key=lambda group: (-group.devices(), -group.times, group.title, group.signature)),
        sorted(releases, key=release_order),
        _lacks(groups, summaries),
        [summary.error for summary in summaries.values() if summary.error],
        len(summaries),
    )
    unsigned = (member for group in fleet.groups if not group.signature for member in group.members)
    fleet.without_build_ids = sum(
        one.times for file, one, _ in unsigned if any(need.quality == UNKNOWN for need in summaries[file].needs)
    )
    _mark_new(fleet)
    return fleet


def _add_counts(groups: dict[str, Group], counted: list[Member]) -> None:
    """A count goes to the group of the incidents that the device kept of that fault, if they are all in one."""
    homes: dict[tuple[str, str, str], set[str]] = {(one.device, one.release, one.key): set() for _, one, _ in counted}
    for name, group in groups.items():
        for _, one, _ in group.members:
            homes.get((one.device, one.release, one.key), set()).add(name)
    for member in counted:
        one = member.sighting
        title = f"Counted by the device, without an incident: {one.kind} {one.title}".strip()
        own = homes[one.device, one.release, one.key]
        groups.setdefault(min(own) if len(own) == 1 else title, Group(one.kind, "", title)).members.append(member)


def _lacks(groups: dict[str, Group], summaries: dict[Input, Summary]) -> list[Lack]:
    files, times = defaultdict[str, set[str]](set), Counter[str]()
    for file, one, _ in (member for group in groups.values() if not group.signature for member in group.members):
        if absent := {need.name for need in summaries[file].needs if need.quality == ABSENT}:
            files[one.release] |= absent
            times[one.release] += one.times
    return [Lack(release, sorted(files[release]), times[release]) for release in sorted(files, key=release_order)]


def _mark_new(fleet: Fleet) -> None:
    """An earlier release may have had it among its crashes without a signature, and then it is not called new."""
    unsigned = [(group, next(iter(group.times_by_release()))) for group in fleet.groups if not group.signature]
    for group in (group for group in fleet.groups if group.signature):
        first = next(iter(group.times_by_release()))
        may_be_older = any(
            group.title.startswith(other.title.partition(" in ")[0]) and release_order(since) < release_order(first)
            for other, since in unsigned
        )
        if first and first != fleet.releases[0] and not may_be_older:
            group.new_in = first
