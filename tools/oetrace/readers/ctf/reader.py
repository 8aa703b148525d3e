"""Read a folder with one or more CTF traces under it."""

import re
from array import array
from pathlib import Path

import numpy as np

from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.model.rows import MAX_ID
from oetrace.model.trace import Trace
from oetrace.readers.ctf import printed
from oetrace.readers.ctf.babeltrace import Babeltrace
from oetrace.readers.ctf.user_space import UserSpace, number_in
from oetrace.readers.events.collector import Collector
from oetrace.readers.events.log import UNKNOWN_THREAD, Occurrences
from oetrace.readers.source import Source

_MAX_REMEMBERED = 1 << 19
_METADATA_HEAD_BYTES = 1 << 16
# LTTng's names for the fields of scheduling events, and the kernel's.
_KERNEL_NAMES = {
    "tid": "pid",
    "prev_tid": "prev_pid",
    "next_tid": "next_pid",
    "parent_tid": "parent_pid",
    "parent_pid": "parent_tgid",
    "child_tid": "child_pid",
    "child_pid": "child_tgid",
}


def metadata_among(files: list[Path]) -> list[Path]:
    return [path for path in files if path.name == "metadata"]


def read_ctf(metadata_files: list[Path], source: Source) -> None:
    trace = source.trace
    for path in metadata_files:
        _note_device(path, trace)
    printer, events = Babeltrace([path.parent for path in metadata_files], trace.name), _Events(trace)
    with Progress(f"Events read from {trace.name}") as progress:
        count = 0
        for lines in printer.line_blocks():
            events.take(lines)
            progress.update(count := count + len(lines))
    events.finish()

    if printer.status and not len(trace.events):
        raise OetraceError(printer.failure())
    if printer.status:
        trace.warnings.append(f"{printer.failure()}. This is what it holds up to there.")
    for unit in ("event", "packet"):
        if lost := sum(map(int, re.findall(rf"Tracer discarded (\d+) {unit}", printer.complaints))):
            trace.warnings.append(f"LTTng lost {lost} {unit}s while recording: give it a larger buffer")
    if events.skipped:
        trace.warnings.append(f"{events.skipped} events of {trace.name} have no time, and were left out")


def _note_device(metadata: Path, trace: Trace) -> None:
    with metadata.open("rb") as file:
        head = file.read(_METADATA_HEAD_BYTES).decode(errors="replace")
    found = dict(re.findall(r'\b(hostname|kernel_release)"? ?[=:] "([^"\n]*)"', head))
    trace.hostname = trace.hostname or found.get("hostname", "")
    trace.kernel_release = trace.kernel_release or found.get("kernel_release", "")


class _Events:
    """Most of the kernel's differ from an earlier one only in their time, and are not parsed again."""

    def __init__(self, trace: Trace) -> None:
        self.skipped = 0
        self._collector = Collector(trace)
        self._user_space = UserSpace(trace, self._collector)
        self._variants: list[tuple[int, int, int, int]] = []  # The CPU, thread, kind and content of each.
        self._variant_of: dict[str, int] = {}  # By a line's text after its time.
        self._times, self._variant_column = array("q"), array("i")

    def take(self, lines: list[str]) -> None:
        variant_of, add_time, add_variant = self._variant_of, self._times.append, self._variant_column.append
        for line in lines:
            head, _, rest = line.partition(",")
            variant = variant_of.get(rest)
            if variant is not None and (time := printed.time_in(head)) is not None:
                add_time(time)
                add_variant(variant)
            else:
                self._take_new(line, rest)
        if len(variant_of) > _MAX_REMEMBERED:
            variant_of.clear()

    def _take_new(self, line: str, rest: str) -> None:
        event, threads = printed.parse(line), self._collector.threads
        if event is None:
            self.skipped += 1
        elif not event.is_kernel:
            self._user_space.take(event)
        elif event.name == "lttng_statedump_process_state":
            tid = number_in(event.fields, "tid")
            threads.names[tid], threads.pids[tid] = str(event.fields.get("name", "")), number_in(event.fields, "pid")
        elif not event.name.startswith("lttng_statedump_"):
            self._variant_of[rest] = len(self._variants)
            self._times.append(event.time)
            self._variant_column.append(len(self._variants))
            self._variants.append(self._variant(event))

    def _variant(self, event: printed.Printed) -> tuple[int, int, int, int]:
        fields, tid = event.fields, number_in(event.context, "tid", default=UNKNOWN_THREAD)
        if event.name.startswith("sched_"):
            fields = {_KERNEL_NAMES.get(name, name): value for name, value in fields.items()}
        if tid > 0 and (pid := number_in(event.context, "pid")):
            self._collector.threads.pids[tid] = pid
        cpu = number_in(event.context, "cpu_id") & MAX_ID
        return cpu, tid if 0 <= tid <= MAX_ID else UNKNOWN_THREAD, *self._collector.content(event.name, fields)

    def finish(self) -> None:
        variants = np.array(self._variants, np.int32).reshape(-1, 4)
        cpu, tid, kind, content = (values[np.asarray(self._variant_column)] for values in variants.T)
        self._collector.extend(
            Occurrences.of(time=np.asarray(self._times), cpu=cpu, tid=tid, kind=kind, content=content)
        )
        self._user_space.finish()
        self._collector.finish()
