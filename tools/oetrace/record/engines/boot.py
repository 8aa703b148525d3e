"""Fetch what the kernel has recorded since it started, as its command line told it to."""

import re
from collections.abc import Iterator

from oetrace.codecs.recording import Facts
from oetrace.record import tracefs
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request

COMMAND_LINE = (
    "trace_event=initcall:*,module:module_load,task:*,sched:sched_switch,sched:sched_waking,sched:sched_wakeup_new,"
    "sched:sched_process_fork,sched:sched_process_exec,sched:sched_process_exit "
    "trace_options=nooverwrite,record-tgid trace_buf_size=16M initcall_debug log_buf_len=1M"
)


class Boot(Engine):
    name, output = "tracefs", "ftrace.txt"
    leftovers = ("statistics",)

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        yield from tracefs.faults(request.preset, device)
        if device.tracefs and "initcall:initcall_start" not in device.enabled_events:
            yield Fault(
                "this boot is not being traced", f"restart with this on the kernel's command line: {COMMAND_LINE}"
            )

    def script(self, job: Job) -> Script:
        return Script("boot.sh", {"command": "true", "limit_blocks": job.limit_blocks})

    def examine(self, result: Result) -> str:
        with result.output.open("rb") as file:
            events = sum(not line.startswith(b"#") for line in file)
        if not events:
            raise NothingRecordedError("the kernel's buffer is empty: something has cleared it since the boot")
        return f"{events} events"

    def note_leftovers(self, facts: Facts, leftovers: dict[str, str]) -> None:
        if re.search(r"(?m)^(overrun|dropped events): [1-9]", leftovers["statistics"]):
            facts.warnings.append("the kernel's buffer filled up: if that was during the boot, raise trace_buf_size")
