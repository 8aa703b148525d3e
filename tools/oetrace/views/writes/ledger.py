"""Follow each file's pages from when a program dirties them until they are written or deleted.

Events have only inodes. A file gets its name from the system call during which a page of it is dirtied.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from oetrace.analysis.descriptors import FileCall, is_channel, known_calls
from oetrace.model.fields import Value, contents_of
from oetrace.model.sorting import NO_ROW, latest_until
from oetrace.model.table import Column, each_row
from oetrace.model.trace import Trace

DIRTYING = "writeback_dirty_(folio|page)"
JOURNAL, METADATA = "[journal]", "[metadata]"
_EVENTS = (
    f"{DIRTYING}|writeback_single_inode|block_bio_queue|"
    "mm_filemap_delete_from_page_cache|ext4_writepages_result|f2fs_writepages"
)
_WRITING = re.compile(r"p?write.*|sendfile.*|copy_file_range")
_SYNCING = re.compile(r"f(data)?sync|msync")
_SECTOR_BYTES = 512


@dataclass
class Account:
    """Of one file, in bytes."""

    name: str
    inode: int | None = None
    written: int = 0  # By system calls.
    dirtied: int = 0
    mapped: int = 0  # The part of that which no system call dirtied.
    cleaned: int = 0
    deleted: int = 0
    flushed: int = 0  # By the kernel's threads.
    submitted: int = 0  # By the program's own calls.
    journal: int = 0
    syncs: int = 0
    stacks: Counter[tuple[int, int]] = field(default_factory=Counter)  # With their threads.
    requests: Counter[tuple[int, int]] = field(default_factory=Counter)  # The same, of what was submitted.
    dirty: dict[int, int] = field(default_factory=dict)  # By the index of the page.

    @property
    def blamed(self) -> Counter[tuple[int, int]]:
        """A sync is to blame where its journal costs more than the data."""
        return +(self.requests if self.requests and (self.journal > self.dirtied or not self.dirtied) else self.stacks)

    def clean(self) -> None:
        self.cleaned += sum(self.dirty.values())
        self.dirty.clear()


def _number(fields: dict[str, Value], *names: str) -> int:
    return next((value for name in names if isinstance(value := fields.get(name), int)), 0)


class Ledger:
    def __init__(self, whole: Trace, trace: Trace) -> None:
        """Descriptors are followed through the `whole` of which `trace` is the selected part."""
        self._trace, self._page_bytes = trace, trace.device.counters.end.page_bytes
        self.accounts: dict[str, Account] = {}
        self.disks: Counter[str] = Counter()
        self._of_inode: dict[int, Account] = {}
        first, last = trace.extent()
        known = known_calls(whole, needs_durations=False)
        calls = (call for call in known if first <= call.time + call.duration <= last and call.result >= 0)
        self._calls = [call for call in calls if _SYNCING.fullmatch(call.name) or self._writes_a_file(call)]
        self._syncs = sorted(
            (call for call in self._calls if _SYNCING.fullmatch(call.name)), key=lambda call: call.time
        )
        self._next_sync, self._open_syncs = 0, list[FileCall]()
        self._dirtied_in: Counter[FileCall] = Counter()
        self._disk_of: dict[str, Value] = {}

        events = trace.events[trace.matching(_EVENTS).rows]
        rows = each_row(
            events.time, events.thread, events.kind, events.stack, self._calls_around(events.thread, events.time)
        )
        for (time, thread, kind, stack, row), fields in zip(
            rows, contents_of(trace.kinds, events.kind, events.content), strict=True
        ):
            self._follow_syncs(time)
            self._take(trace.kinds[kind].name, fields, thread, stack, None if row == NO_ROW else self._calls[row])
        self._follow_syncs(last + 1)
        for call in self._calls:
            self._count(call)

    @staticmethod
    def _writes_a_file(call: FileCall) -> bool:
        return _WRITING.fullmatch(call.name) is not None and (
            call.file.startswith("descriptor ") or not is_channel(call.name, call.file)
        )

    def _calls_around(self, threads: Column, times: Column) -> Column:
        tids = self._trace.thread_ids()
        self._calls.sort(key=lambda call: (tids[call.thread], call.time))
        callers, starts, lengths = np.array([call[2:5] for call in self._calls], np.int64).reshape(-1, 3).T
        rows = latest_until(tids[callers], starts, tids[threads], times)
        return np.where(np.append(starts + lengths, -1)[rows] >= times, rows, NO_ROW)

    def _follow_syncs(self, time: int) -> None:
        while self._next_sync < len(self._syncs) and self._syncs[self._next_sync].time <= time:
            self._open_syncs.append(self._syncs[self._next_sync])
            self._next_sync += 1
        for call in [call for call in self._open_syncs if call.time + call.duration < time]:
            self._open_syncs.remove(call)
            self._account_of(call).clean()

    def _account(self, name: str) -> Account:
        return self.accounts.setdefault(name, Account(name))

    def _account_of(self, call: FileCall) -> Account:
        name = call.file.removesuffix(" (deleted)") or "[mapped files]"
        return self._account(
            f"{name} of {self._trace.threads[call.thread].process}" if name.startswith("descriptor ") else name
        )

    def _take(self, event: str, fields: dict[str, Value], thread: int, stack: int, call: FileCall | None) -> None:
        inode, page = _number(fields, "ino", "i_ino"), _number(fields, "index")
        if event == "block_bio_queue":
            self._take_request(fields, thread, stack, call)
        elif event.startswith("writeback_dirty"):
            self._dirty(inode, page, thread, stack, call)
        elif event.startswith("mm_filemap"):
            if account := self._of_inode.get(inode):
                account.deleted += account.dirty.pop(page, 0)
        elif (pages := _number(fields, "wrote")) > 0:
            account = self._of_inode.get(inode) or self._of_unknown(inode, thread)
            account.flushed += pages * self._page_bytes
            account.clean()
        elif (
            (account := self._of_inode.get(inode))
            and event != "writeback_single_inode"
            and fields.get("pages_written") != 0
        ):
            account.clean()

    def _of_unknown(self, inode: int, thread: int) -> Account:
        if inode == 0 or inode in self._trace.device.disk_names:  # The disk's own inode holds the file system's blocks.
            return self._account(METADATA)
        path = self._trace.device.mapped_file(self._trace.threads[thread].pid, inode)
        account = self._of_inode[inode] = self._account(path or f"inode {inode}")
        account.inode = inode
        return account

    def _dirty(self, inode: int, page: int, thread: int, stack: int, call: FileCall | None) -> None:
        is_disks = inode == 0 or inode in self._trace.device.disk_names
        unnamed = self.accounts.get(f"inode {inode}")
        if call and _WRITING.fullmatch(call.name) and (not is_disks or call.file.startswith("/dev/")):
            account = self._account_of(call)
            self._of_inode[inode], account.inode = account, inode
            self._dirtied_in[call] += self._page_bytes
        else:
            is_mapped = self._trace.device.mapped_file(self._trace.threads[thread].pid, inode)
            account = (not is_mapped and self._of_inode.get(inode)) or self._of_unknown(inode, thread)
            account.mapped += self._page_bytes * (not call and not is_disks)
        if unnamed and not unnamed.dirtied and unnamed is not account:  # It was written back before it had a name.
            account.flushed += self.accounts.pop(unnamed.name).flushed
        # A page that is dirty already has no such event, so the one before was deleted.
        account.deleted += account.dirty.get(page, 0) * (account.name != METADATA)
        account.dirty[page] = self._page_bytes
        account.dirtied += self._page_bytes
        account.stacks[thread, stack] += self._page_bytes

    def _take_request(self, fields: dict[str, Value], thread: int, stack: int, call: FileCall | None) -> None:
        length, disk = _SECTOR_BYTES * _number(fields, "nr_sector"), fields.get("dev", "")
        if "W" not in str(fields.get("rwbs")):
            return
        self.disks[self._trace.device.disk_name(disk)] += length
        is_journals = self._trace.threads[thread].name.startswith(("jbd2/", "f2fs_ckpt"))
        if call:
            account = self._account_of(call)
        elif is_journals:
            account = self._account_of(self._open_syncs[0]) if self._open_syncs else self._account(JOURNAL)
        else:
            return
        # A device mapper's request is queued again on the disk below.
        if self._disk_of.setdefault(account.name, disk) != disk:
            return
        if call:
            account.submitted += length
            account.requests[thread, stack or call.stack] += length
            account.clean()
        else:
            account.journal += length

    def _count(self, call: FileCall) -> None:
        account = self._account_of(call)
        if _SYNCING.fullmatch(call.name):
            account.syncs += 1
            return
        account.written += call.result
        if seen := self._dirtied_in[call]:  # A large folio has one event, whatever its size.
            whole = call.result // self._page_bytes * self._page_bytes
            account.dirtied += whole - seen if whole >= 2 * seen else 0
