"""The MMAP records of processes, in columns. Thousands of processes map the same few files, so each is parsed once."""

from dataclasses import dataclass

import numpy as np

from oetrace.codecs.perf_file import RECORD_MMAP, RECORD_MMAP2
from oetrace.codecs.perf_mmap import CPU_MODE_MASK, CPU_MODE_USER, PATH_OFFSETS, Mmap, parse_mmap
from oetrace.model.grouping import group, numbered
from oetrace.model.table import Column, Table, column, each_row, mask
from oetrace.readers.perf.side_records import SideRecords

_SIZE_OFFSET = 16  # What follows is the same in each process that maps a file.


@dataclass(eq=False)
class Mmaps(Table):
    order: Column = column(np.int64)  # Among all changes.
    time: Column = column(np.int64)
    pid: Column = column(np.int32)
    start: Column = column(np.uint64)
    model: Column = column(np.int32)  # An Mmap that is the same but for the process and the start.
    is_code: Column = column(bool)


def mmaps_in(changes: SideRecords, listed: list[Mmap]) -> tuple[Mmaps, list[Mmap]]:
    """Returns them with their models.

    Those that the device has `listed` were there before the recording, and hold in place of what perf made up for them.
    """
    is_users = np.isin(changes.rows.misc & CPU_MODE_MASK, (CPU_MODE_USER, 0))
    order = np.flatnonzero(is_users & np.isin(changes.rows.kind, (RECORD_MMAP, RECORD_MMAP2)))
    records = changes.where(order)
    rows, pid, start = records.rows, records.numbers(0, "i4"), records.numbers(8, "u8")
    ends = records.text_ends(np.where(rows.kind == RECORD_MMAP2, PATH_OFFSETS[RECORD_MMAP2], PATH_OFFSETS[RECORD_MMAP]))
    rest = numbered(records.buffer.pieces(rows.body + _SIZE_OFFSET, ends))
    groups = group(rows.kind, rows.misc, rest, start >= 1 << 32)
    models = [*listed, *(parse_mmap(record, records.buffer.order) for record in records.where(groups.first).each())]
    model = groups.number + len(listed)

    is_code = mask(models, lambda mmap: mmap.is_code and mmap.size > 0)[model]
    known, made_up = {(mmap.pid, mmap.start, mmap.path) for mmap in listed}, np.flatnonzero(rows.time == 0)
    for row, its_pid, its_start, number in each_row(made_up, pid[made_up], start[made_up], model[made_up]):
        is_code[row] &= (its_pid, its_start, models[number].path) not in known
    earlier = Mmaps.of(
        order=-1,
        pid=[mmap.pid for mmap in listed],
        start=[mmap.start for mmap in listed],
        model=np.arange(len(listed)),
        is_code=True,
    )
    recorded = Mmaps.of(order=order, time=rows.time, pid=pid, start=start, model=model, is_code=is_code)
    return Mmaps.joined([earlier, recorded]), models


def data_files_in(mmaps: Mmaps, models: list[Mmap]) -> dict[tuple[int, int], str]:
    """Returns their paths by process and inode. perf has them only with --data."""
    data = mmaps[mask(models, lambda mmap: mmap.inode > 0 and mmap.is_file and not mmap.is_code)[mmaps.model]]
    return {(pid, models[model].inode): models[model].path for pid, model in each_row(data.pid, data.model)}
