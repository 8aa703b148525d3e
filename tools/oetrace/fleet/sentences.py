"""What a fleet's report starts with, and its table of groups."""

from collections.abc import Iterator

from oetrace.base.wording import counted
from oetrace.fleet.grouping import Fleet, Group, release_order
from oetrace.results.cells import TextTable, table_of

_NEW_ONES_TOLD, _NAMES_TOLD = 3, 4


def answer(fleet: Fleet) -> Iterator[str]:
    first = fleet.groups[0]
    tied = sum((group.devices(), group.times) == (first.devices(), first.times) for group in fleet.groups[1:])
    lead = "On the most devices" if first.devices() > 1 else "The most frequent"
    beside = f", with {counted(tied, 'other')}" if tied else ""
    yield f"{lead}{beside}: {_told(first, fleet)}"
    new = sorted((group for group in fleet.groups if group.new_in), key=lambda g: release_order(g.new_in), reverse=True)
    for group in new[:_NEW_ONES_TOLD]:
        yield f"First seen in {group.new_in}: {'that fault.' if group is first else _told(group, fleet)}"
    if new[_NEW_ONES_TOLD:]:
        yield f"The table has {counted(len(new) - _NEW_ONES_TOLD, 'further group')} that the earliest release lacks."
    for lack in fleet.lacks:
        whose = f"of {lack.release}" if lack.release else "of no known release"
        yield (
            f"No store has the symbols {whose} for {_listed(lack.files)}, "
            f"which leaves {_crashes(lack.times)} without a signature."
        )
    if fleet.without_build_ids:
        yield f"The files of {_crashes(fleet.without_build_ids)} have no Build IDs: say which image ran with --image."
    for error in fleet.unreadable[:1]:
        more = len(fleet.unreadable) - 1
        yield f"Left out as unreadable: {error}" + (f"; and {counted(more, 'other')}." if more else ".")


def _crashes(count: int) -> str:
    return "1 crash" if count == 1 else f"{count} crashes"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_TOLD]) + (f" and {len(names) - _NAMES_TOLD} more" if names[_NAMES_TOLD:] else "")


def _told(group: Group, fleet: Fleet) -> str:
    times = "once" if group.times == 1 else f"{group.times:,} times"
    is_partial = any(not member.sighting.device for member in group.members)
    devices = f" on {'at least ' * is_partial}{counted(group.devices(), 'device')}" if group.devices() else ""
    releases = _listed([release for release in group.times_by_release() if release])
    rates = "".join(f" That is {rate}." for rate in [" and ".join(_rates(group, fleet))] if rate)
    doubt = "" if group.signature else " They have no signature, and may be several faults."
    return f"{group.title}, {times}{devices}{releases and f', in {releases}'}.{rates}{doubt * (group.times > 1)}"


def rate_of(group: Group, fleet: Fleet, release: str) -> float | None:
    """The share of that release's devices that had it."""
    is_known = release in fleet.populations and group.devices(release)
    return group.devices(release) / fleet.populations[release] if is_known else None


def _rates(group: Group, fleet: Fleet) -> Iterator[str]:
    for release in group.times_by_release():
        if (rate := rate_of(group, fleet, release)) is not None:
            yield f"{100 * rate:.3g} % of the devices with {release}"


def headline(fleet: Fleet) -> str:
    devices = {member.sighting.device for group in fleet.groups for member in group.members} - {""}
    faults = counted(sum(group.times for group in fleet.groups), "fault")
    where = f"{counted(len(devices), 'known device')} and {counted(len(fleet.releases), 'release')}"
    return f"{faults} in {counted(len(fleet.groups), 'group')}, from {counted(fleet.files, 'file')} of {where}"


def _by_release(group: Group, fleet: Fleet) -> str:
    def cell(release: str, times: int) -> str:
        rate = rate_of(group, fleet, release)
        return f"{release or 'unknown'}: {times}" + ("" if rate is None else f" ({100 * rate:.3g} % of devices)")

    return ", ".join(cell(release, times) for release, times in group.times_by_release().items())


def groups_table(fleet: Fleet, limit: int) -> TextTable:
    return table_of(
        "Groups, the most devices first",
        fleet.groups,
        limit,
        numbers={"devices": lambda group: group.devices() or "", "times": lambda group: group.times},
        texts={
            "signature": lambda group: group.signature or "none",
            "new in": lambda group: group.new_in,
            "fault": lambda group: group.title,
            "times by release": lambda group: _by_release(group, fleet),
        },
    )
