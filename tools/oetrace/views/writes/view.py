"""The writes view."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from oetrace.analysis.stack_names import StackNames
from oetrace.analysis.subjects import Subjects
from oetrace.base.wording import counted
from oetrace.results.cells import Listing, TextTable, duration, size, table_of
from oetrace.results.profile import Profile
from oetrace.results.result import Result, rows
from oetrace.results.view import Page, Pinpoint, View
from oetrace.results.weights import BYTES, Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame
from oetrace.views.writes.ledger import DIRTYING, Account, Ledger

_DAY_NANOSECONDS, _USUAL_EXPIRY_CENTISECONDS = 86_400 * 10**9, 3000
_TOLD, _WORTH_TELLING, _SMALL_PART = 3, 0.1, 0.25


class WrittenFile(NamedTuple):
    """Sizes are bytes."""

    file: str
    inode: int | None
    subject: str
    place: str
    cost: int  # What the disk gets, now or at the next write-back, with the journal.
    daily: int
    written: int  # By system calls.
    dirtied: int
    deleted: int  # Before it was written back.
    reached: int  # The disk, during the recording and without the journal.
    journal: int
    syncs: int
    is_mapped: bool
    frames: tuple[Frame, ...]


class WrittenDisk(NamedTuple):
    disk: str
    size: int
    duration: int


@dataclass
class Writes(Result):
    written_files: list[WrittenFile] = rows(lambda row: (not row.subject, -row.daily))
    written_disks: list[WrittenDisk] = rows(lambda row: -row.size)


def _expiry(part: Part) -> int:
    """For how long the kernel lets a page stay dirty."""
    return 10**7 * (
        part.whole.device.counters.end.column("/proc/sys/vm/dirty_expire_centisecs", 0) or _USUAL_EXPIRY_CENTISECONDS
    )


def _data_cost(account: Account) -> int:
    """The pages that are still dirty are taken to end as the others did."""
    if not account.dirtied:
        return account.flushed + account.submitted
    settled = account.cleaned + account.deleted
    return max(account.dirtied * account.cleaned // settled if settled else account.dirtied, account.submitted)


def _period(account: Account, length: int, expiry: int) -> int:
    """Pages that are rewritten in place reach the disk once in a round of write-back, however short the trace."""
    is_rewritten = 2 * account.mapped > account.dirtied or account.written > 2 * account.dirtied
    return (
        max(length, expiry) if is_rewritten and not (account.syncs or account.submitted or account.cleaned) else length
    )


def _weigh(part: Part) -> Weights:
    trace, names, subjects = part.trace, StackNames(part.symbolizer), Subjects(part.whole)
    ledger, (first, last) = Ledger(part.whole, trace), trace.extent()
    length, files, weights = max(1, last - first), [], Counter[tuple[int, int]]()
    for account in ledger.accounts.values():
        own = Counter({key: amount for key, amount in account.blamed.items() if part.is_chosen[key[0]]})
        writers = subjects.ranked(((thread, amount) for (thread, _), amount in own.items()), with_the_kernel=False)
        is_recorders = any(trace.threads[thread].is_recorders for thread, _ in account.blamed)
        cost = _data_cost(account) + account.journal
        if not (cost or account.deleted) or not (writers or (part.is_chosen.all() and not is_recorders)):
            continue
        code = names.heaviest(
            (stack, amount) for (thread, stack), amount in own.items() if writers and thread in writers[0].threads
        )
        weights.update({key: cost * amount // account.blamed.total() for key, amount in own.items()})
        files.append(
            WrittenFile(
                account.name,
                account.inode,
                writers[0].name if writers else "",
                code.place,
                cost,
                cost * _DAY_NANOSECONDS // _period(account, length, _expiry(part)),
                account.written,
                account.dirtied,
                account.deleted,
                account.flushed + account.submitted,
                account.journal,
                account.syncs,
                2 * account.mapped > account.dirtied,
                code.frames,
            )
        )
    disks = [WrittenDisk(name, amount, length) for name, amount in ledger.disks.items() if amount]
    return Weights("writes to storage", BYTES, +weights, Writes(written_files=files, written_disks=disks))


def _sentence(row: WrittenFile) -> str:
    lead = f"{row.subject} writes {size(row.daily)} a day to {row.file}" + (f" in {row.place}" if row.place else "")
    if row.is_mapped or not row.written:
        return f"{lead}{', through a mapping' if row.is_mapped else ''}."
    syncs = f" with {counted(row.syncs, 'sync')}" if row.syncs else ""
    journal = f", of which {size(row.journal)} are journal" if row.journal else ""
    each = f"{row.cost / row.written:,.1f} bytes for each byte"
    return f"{lead}, {each}: {size(row.written)}{syncs} cost the disk {size(row.cost)}{journal}."


def _answer(found: Writes, profile: Profile) -> Iterator[str]:
    part, files = profile.parts[0], [row for row in found.written_files if row.subject and row.cost]
    first, last = part.trace.extent()
    length, explained = last - first, sum(max(row.cost, row.reached) for row in files)
    reached = [
        f"{size(disk.size)} reached {disk.disk} in {duration(disk.duration)}" for disk in found.written_disks[:1]
    ]
    if reached and part.is_chosen.all() and explained < _SMALL_PART * found.written_disks[0].size:
        yield (
            f"{reached.pop()}, and programs were seen to cause only {size(explained)}. "
            "The rest is the file system's own, "
            f"or was dirtied before the recording: record for {duration(2 * _expiry(part))} or more."
        )
    elif not files:
        yield (
            f"No {'program' if part.is_chosen.all() else 'chosen process'} "
            f"wrote to a file that stays on a disk, in {duration(length)}."
        )
    yield from (_sentence(row) for row in files[:_TOLD] if row.daily >= _WORTH_TELLING * files[0].daily)
    yield from (f"In all, {text}." for text in reached)
    if length < _expiry(part) and not any(row.reached > row.syncs == 0 for row in files):
        yield (
            "A page that was dirty already is not seen, "
            f"so a recording of under {duration(_expiry(part))} may miss a file that is rewritten in place."
        )


def _pinpoint(found: Writes, _profile: Profile, _: str) -> Pinpoint | None:
    for row in found.written_files[:1]:
        if row.subject and row.cost:
            syncs = f", with {counted(row.syncs, 'sync')}" if row.syncs else ""
            return Pinpoint(
                f", the most by {row.subject} to {row.file}{f' in {row.place}' if row.place else ''}{syncs}",
                row.frames,
                row.subject,
            )
    return None


def _tables(found: Writes, _profile: Profile, limit: int) -> list[TextTable]:
    def sized(amount: int) -> str:
        return size(amount) if amount else ""

    files = table_of(
        "Files",
        found.written_files,
        limit,
        numbers={
            "a day": lambda row: size(row.daily),
            "cost": lambda row: size(row.cost),
            "written": lambda row: sized(row.written),
            "dirtied": lambda row: sized(row.dirtied),
            "deleted": lambda row: sized(row.deleted),
            "reached": lambda row: sized(row.reached),
            "journal": lambda row: sized(row.journal),
            "syncs": lambda row: row.syncs or "",
        },
        texts={"file": lambda row: row.file, "whose": lambda row: row.subject, "at": lambda row: row.place},
    )
    disks = table_of(
        "Disks",
        found.written_disks,
        limit,
        numbers={"written": lambda row: size(row.size)},
        texts={"disk": lambda row: row.disk},
    )
    return [files, disks]


def _listings(found: Writes, _profile: Profile, limit: int) -> list[Listing]:
    return [Listing(f"Writes to {row.file}", row.frames) for row in found.written_files[:limit] if row.frames]


VIEW = View(
    "writes",
    Writes,
    lambda trace: trace.has_recorded(DIRTYING) and not trace.has_lost_numbers(DIRTYING, "ino"),
    _weigh,
    _answer,
    _tables,
    _listings,
    suits=lambda _: False,
    pinpoint=_pinpoint,
    page=Page(activity=None),
)
