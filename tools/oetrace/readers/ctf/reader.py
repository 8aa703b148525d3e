"""Read a folder with one or more CTF traces under it."""

import re
from pathlib import Path

from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.model.trace import Trace
from oetrace.readers.ctf import printed
from oetrace.readers.ctf.user_space import UserSpace, number_in
from oetrace.readers.events.collector import UNKNOWN_THREAD, Collector
from oetrace.readers.lines import Printer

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


def read_ctf(metadata_files: list[Path], trace: Trace) -> None:
    for path in metadata_files:
        _note_device(path, trace)
    folders = [str(path.parent.absolute()) for path in metadata_files]
    printer, collector, skipped = Printer(["babeltrace2", *printed.OPTIONS, *folders], trace.name), Collector(trace), 0
    user_space = UserSpace(trace, collector)
    with Progress(f"Events read from {trace.name}") as progress:
        for number, line in enumerate(printer.lines()):
            event = printed.parse(line)
            if event is None:
                skipped += 1
            elif event.is_kernel:
                _take_kernel_event(event, collector)
            else:
                user_space.take(event)
            if not number & 0xFFF:
                progress.update(number)
    user_space.finish()
    collector.finish()

    if printer.status and not trace.log.time:
        raise OetraceError(printer.failure())
    if printer.status:
        trace.warnings.append(f"{printer.failure()}. This is what it holds up to there.")
    for unit in ("event", "packet"):
        if lost := sum(map(int, re.findall(rf"Tracer discarded (\d+) {unit}", printer.complaints))):
            trace.warnings.append(f"LTTng lost {lost} {unit}s while recording: give it a larger buffer")
    if skipped:
        trace.warnings.append(f"{skipped} events of {trace.name} have no time, and were left out")


def _note_device(metadata: Path, trace: Trace) -> None:
    with metadata.open("rb") as file:
        head = file.read(_METADATA_HEAD_BYTES).decode(errors="replace")
    found = dict(re.findall(r'\b(hostname|kernel_release)"? ?[=:] "([^"\n]*)"', head))
    trace.hostname = trace.hostname or found.get("hostname", "")
    trace.kernel_release = trace.kernel_release or found.get("kernel_release", "")


def _take_kernel_event(event: printed.Printed, collector: Collector) -> None:
    threads, context, fields = collector.threads, event.context, event.fields
    if event.name == "lttng_statedump_process_state":
        tid = number_in(fields, "tid")
        threads.names[tid], threads.pids[tid] = str(fields.get("name", "")), number_in(fields, "pid")
    if event.name.startswith("lttng_statedump_"):
        return
    if event.name.startswith("sched_"):
        fields = {_KERNEL_NAMES.get(name, name): value for name, value in fields.items()}
    tid = number_in(context, "tid", default=UNKNOWN_THREAD)
    if tid > 0 and (pid := number_in(context, "pid")):
        threads.pids[tid] = pid
    collector.add(event.time, number_in(context, "cpu_id"), tid, event.name, fields)
