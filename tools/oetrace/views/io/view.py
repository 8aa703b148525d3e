"""The io view."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from oetrace.analysis.descriptors import FileCall, is_channel, known_calls
from oetrace.analysis.places import place_of
from oetrace.analysis.statistics import Latencies
from oetrace.analysis.timeline import Timeline
from oetrace.base.wording import counted
from oetrace.model.grouping import group
from oetrace.model.rows import Slices
from oetrace.model.table import Column, Interned
from oetrace.model.trace import BLOCK_REQUEST, RECORDER, Trace
from oetrace.results.cells import TextTable, about, amount, duration, milliseconds, seconds, table_of, thread_label
from oetrace.results.profile import Profile
from oetrace.results.selectable import (
    DEVICE,
    MAX_INSTANCES,
    Breakdown,
    Instances,
    Labels,
    Rule,
    Selectable,
    Timed,
    Weighed,
)
from oetrace.results.slow_calls import SlowCall, call_listings, call_marks, call_text, moment_of
from oetrace.results.timings import SPLIT_COLUMNS, at_least, worst_of
from oetrace.results.view import View
from oetrace.results.weights import BYTES, NANOSECONDS, Weights
from oetrace.session import Part
from oetrace.views.io.result import DiskRequests, FileCalls, InputOutput

_SLOWEST, _FILES = 100, "Files, then sockets, pipes and terminals"
_WORTH_TELLING_BYTES, _SMALL_PART = 1 << 20, 0.25
_MOVES_DATA = re.compile(r"p?(read|write).*|sendfile.*|copy_file_range")


def _weigh(part: Part) -> Weights:
    trace, (start, end) = part.whole, part.bounds
    calls = [
        call
        for call in known_calls(trace)
        if part.is_chosen[call.thread] and call.time < end and call.time + call.duration >= start
    ]
    done = [call for call in calls if call.time + call.duration < end]
    by_file: dict[tuple[str, str, str], list[FileCall]] = defaultdict(list)
    weights: Counter[tuple[int, int]] = Counter()
    for call in done:
        by_file[call.file, call.name, trace.threads[call.thread].process].append(call)
        weights[call.thread, call.stack] += call.duration
    calls.sort(key=lambda c: (trace.threads[c.thread].is_recorders, is_channel(c.name, c.file), -c.duration))
    slowest, files = _described(part, calls[:_SLOWEST]), [_summary(part, own) for own in by_file.values()]
    found = InputOutput(files=files, slowest_calls=slowest, disks=_disks(part))
    marks, selectable = call_marks("Slowest I/O", slowest, part.origin), partial(_selectable, done, calls)
    return Weights("time in calls on files", NANOSECONDS, +weights, found, marks=marks, selectable=selectable)


def _timed(calls: list[FileCall]) -> Timed:
    thread, time, length, stack = np.array([call[2:6] for call in calls], np.int64).reshape(-1, 4).T
    return Timed.of(time=time, duration=length, weight=length, thread=thread, stack=stack)


def _described(part: Part, calls: list[FileCall]) -> list[SlowCall]:
    timed, threads = _timed(calls), part.whole.threads
    splits = Timeline(part.whole).splits(timed.thread, timed.time, timed.time + timed.duration)
    return [
        SlowCall(
            call.name,
            threads[call.thread],
            call.time - part.origin,
            call.duration,
            {"file": call.file},
            part.symbolizer.stack(call.stack),
            split,
            call.goes_on,
        )
        for call, split in zip(calls, splits, strict=True)
    ]


def _selectable(done: list[FileCall], ranked: list[FileCall], profile: Profile) -> Selectable:
    part, keys, weighed = profile.parts[0], Interned[tuple[str, str, str]](), Weighed(_timed(done), Rule.ENDED)
    rows = weighed.by(keys.add_all((call.name, call.file, part.whole.threads[call.thread].process) for call in done))
    places = Labels(weighed.timed.stack, lambda stack: place_of(part.symbolizer.stack(stack)))
    files = Breakdown(
        _FILES,
        {"call": lambda key: keys[key][0], "file": lambda key: keys[key][1], "process": lambda key: keys[key][2]},
        {
            "total ms": rows.time(),
            **rows.latencies(50, 99),
            "worst ms": rows.worst(),
            "the worst from": rows.at_worst(places),
        },
        "{call}[ on {file}] took the most in the selection: {total ms}, and {worst ms} at worst.",
        lambda key: 2 * (keys[key][2] == RECORDER) + is_channel(*keys[key][:2]),
    )
    requests, disk, names = _requests(part)
    timed = Timed.of(time=requests.time, duration=requests.duration, weight=requests.duration, thread=DEVICE)
    rows = Weighed(timed, Rule.ENDED).by(requests.activity, disk)
    disks = Breakdown(
        "Disks",
        {"request": lambda activity, _: part.whole.activities[activity].name, "disk": lambda _, disk: names[disk]},
        {"total ms": rows.time(), **rows.latencies(50, 99), "worst ms": rows.worst()},
    )
    slowest = _described(part, ranked[:MAX_INSTANCES])
    table = _slowest_table(slowest, MAX_INSTANCES)._replace(rows_left_out=len(ranked) - len(slowest))
    return Selectable([weighed], [files, disks, Instances(table, [call.thread for call in slowest], _SLOWEST)])


def _summary(part: Part, own: list[FileCall]) -> FileCalls:
    worst = max(own, key=lambda call: call.duration)
    at, durations = np.array([(call.time - part.origin, call.duration) for call in own], np.int64).T
    spread = Latencies.of(worst.name, part.whole.threads[worst.thread].process, at, durations)
    size = sum(max(0, call.result) for call in own) if _MOVES_DATA.fullmatch(worst.name) else 0
    return FileCalls(worst.file, is_channel(worst.name, worst.file), spread, size, part.symbolizer.stack(worst.stack))


def _requests(part: Part) -> tuple[Slices, Column, list[str]]:
    """Returns them with the number of each one's disk, and the disks' names.

    They are the whole device's, since the kernel issues many for no thread in particular.
    """
    (start, end), requests, disks = part.bounds, part.whole.slices_of(BLOCK_REQUEST), Interned[str]()
    ends = requests.time + requests.duration
    requests = requests[(ends >= start) & (ends < end) & ~requests.goes_on]
    return requests, disks.add_all(track.name for track in part.whole.tracks)[requests.track], disks


def _disks(part: Part) -> list[DiskRequests]:
    requests, disk, disks = _requests(part)
    groups = group(disk, requests.activity)
    names = ((part.whole.activities[activity].name, None) for (activity,) in groups.keys(requests.activity))
    spreads = Latencies.of_groups(groups, names, requests.time - part.origin, requests.duration)
    return [DiskRequests(disks[number], spread) for (number,), spread in zip(groups.keys(disk), spreads, strict=True)]


def _answer(found: InputOutput, profile: Profile) -> Iterator[str]:
    unseen = {
        part.whole.threads[thread].process
        for part in profile.parts
        for thread in part.whole.compat_threads
        if part.is_chosen[thread]
    }
    if unseen:
        yield (
            f"The calls on files of {', '.join(sorted(unseen))} are not in this report, since a 64-bit kernel does not "
            "trace those of a 32-bit program: 'oetrace record system' times them, without the names of files."
        )
    yield from _unseen_writes(found, profile)
    files = [row for row in found.files[:1] if row.spread.process != RECORDER]
    for call in found.slowest_calls[:1]:
        is_longer = all(row.is_channel or call.duration > row.spread.total for row in files)
        is_on_a_file = not (call.thread.is_recorders or is_channel(call.name, str(call.arguments["file"])))
        if is_on_a_file and (call.goes_on or is_longer):  # Then no row has its end.
            extent = at_least(call.duration, call.goes_on)
            yield about(moment_of(call), f"{call_text(call)} of {thread_label(call.thread)} took {extent}.")
    for file, is_a_channel, spread, _, frames in files:
        where = f", from {place_of(frames)}" if frames else ""
        yield about(
            worst_of(spread),
            f"{'No call was on a file. ' if is_a_channel else ''}{spread.name}{' on ' + file if file else ''} took the "
            f"most: {duration(spread.total)} in {counted(spread.instances, 'call')} of {spread.process}, "
            f"and {duration(spread.worst)} at worst{where}.",
        )
    for disk, spread in found.disks[:1]:
        yield about(
            worst_of(spread),
            f"{spread.name.capitalize()} latency of {disk}: median {duration(spread.median)} over "
            f"{counted(spread.instances, 'request')}, and {duration(spread.worst)} at worst.",
        )


def _unseen_writes(found: InputOutput, profile: Profile) -> Iterator[str]:
    """The kernel's counters are of the whole recording."""
    dirtied: Counter[str] = Counter()
    for part in profile.parts if not profile.selection.has_range else ():
        threads = (part.whole.threads[index] for index in np.flatnonzero(part.is_chosen).tolist())
        for pid, name in {thread.pid: thread.process for thread in threads if not thread.is_recorders}.items():
            dirtied[name] += part.whole.device.counters.bytes_dirtied(pid)
    for process, size in dirtied.most_common(1):
        own = [row for row in found.files if row.spread.process == process and not row.is_channel]
        written = sum(row.size for row in own if "read" not in row.spread.name)
        has_syncs = any("sync" in row.spread.name for row in own)  # Each writes whole pages for a few bytes.
        if size >= _WORTH_TELLING_BYTES and written < _SMALL_PART * size and not has_syncs:
            yield (
                f"Calls account for only {amount(written, BYTES)} of the {amount(size, BYTES)} that {process} sent to "
                "storage. A write through a mapping is no call: 'oetrace record system' counts the page faults."
            )


def _tables(found: InputOutput, _profile: Profile, limit: int) -> list[TextTable]:
    numbers: dict[str, Callable[[FileCalls | DiskRequests], object]] = {
        "total ms": lambda row: milliseconds(row.spread.total),
        "count": lambda row: row.spread.instances,
        "median ms": lambda row: milliseconds(row.spread.median),
        "99 % ms": lambda row: milliseconds(row.spread.p99),
        "worst ms": lambda row: milliseconds(row.spread.worst),
        "at s": lambda row: seconds(row.spread.worst_at),
    }
    files = table_of(
        _FILES,
        found.files,
        limit,
        worst=lambda row: worst_of(row.spread),
        numbers={**numbers, "bytes": lambda row: f"{row.size:,}" if row.size else ""},
        texts={
            "call": lambda row: row.spread.name,
            "file": lambda row: row.file,
            "process": lambda row: row.spread.process,
            "the worst from": lambda row: place_of(row.frames),
        },
    )
    disks = table_of(
        "Disks",
        found.disks,
        limit,
        worst=lambda row: worst_of(row.spread),
        numbers={**numbers},
        texts={"request": lambda row: row.spread.name, "disk": lambda row: row.disk},
    )
    return [files, disks, _slowest_table(found.slowest_calls, limit)]


def _slowest_table(calls: list[SlowCall], limit: int) -> TextTable:
    return table_of(
        "The slowest calls",
        calls,
        limit,
        instance=moment_of,
        numbers={
            "ms": lambda call: milliseconds(call.duration),
            "at s": lambda call: seconds(call.at),
            **SPLIT_COLUMNS,
        },
        texts={"call": call_text, "thread": lambda call: thread_label(call.thread)},
    )


def _has_data(trace: Trace) -> bool:
    has_calls = any(kind.name.startswith("sys_enter_") and {"fd", "dfd"} & kind.fields.keys() for kind in trace.kinds)
    return has_calls or any(activity.kind == BLOCK_REQUEST for activity in trace.activities)


VIEW = View(
    "io",
    InputOutput,
    _has_data,
    _weigh,
    _answer,
    _tables,
    lambda found, _, limit: call_listings(found.slowest_calls[:limit]),
    suits=lambda _: False,
    worst=lambda found: next(((call_text(call), call.duration) for call in found.slowest_calls), ("No call", 0)),
)
