"""trace-cmd's binary format, which it prints for us."""

import re
from typing import BinaryIO

from oetrace.base.errors import OetraceError
from oetrace.model.trace import Trace
from oetrace.readers.ftrace.text import read_ftrace
from oetrace.readers.lines import Printer

MAGIC = b"\x17\x08\x44tracing"


def read_trace_dat(file: BinaryIO, trace: Trace) -> None:
    file.flush()

    def printer(*arguments: str) -> Printer:
        return Printer(["trace-cmd", *arguments, "-i", f"/dev/fd/{file.fileno()}"], trace.name, (file.fileno(),))

    for line in printer("report", "--uname").lines():
        if system := re.fullmatch(r"Linux (\S+) (\S+) (\S+)", line):
            trace.hostname, trace.kernel_release, trace.machine = system.groups()
    listed = (re.fullmatch(r"(\d{1,9}) (.+)", line) for line in printer("dump", "--cmd-lines").lines())
    names = {int(entry[1]): entry[2] for entry in listed if entry}
    # In the kernel's own words, with nanoseconds, and with the flags that tell an interrupt from a thread.
    report = printer("report", "-N", "-t", "-l")
    read_ftrace(report.lines(), trace, names)
    if report.status and not (trace.log.time or trace.slices.time):
        raise OetraceError(report.failure())
    if report.status:
        trace.warnings.append(f"{report.failure()}. This is what it holds up to there.")
