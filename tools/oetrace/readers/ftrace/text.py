"""The `trace` and `trace_pipe` files of tracefs, and what `trace-cmd report` prints."""

import re
from collections.abc import Iterable

from oetrace.base.console import Progress
from oetrace.model.trace import Trace
from oetrace.readers.events.calls import named_kernel_site
from oetrace.readers.events.collector import Collector
from oetrace.readers.ftrace import graph
from oetrace.readers.ftrace.fields import event_in
from oetrace.readers.lines import nanoseconds

# TASK-TID [(TGID)] [CPU] [FLAGS] TIME: REST. In the latency form, the flags follow the CPU without a space.
_EVENT = re.compile(
    r" *(?P<comm>|\S.{0,63}?)-(?P<tid>\d{1,9}) +(?:\( *(?P<pid>\d{1,9}|-+)\) +)?"
    r"(?:\[(?P<cpu>\d{1,6})\] *|(?P<bare_cpu>\d{1,6})(?=[A-Za-z.]))(?P<flags>[A-Za-z.][\w.]{3,7})? +"
    r"(?P<seconds>\d{1,10})\.(?P<fraction>\d{1,9}): +(?P<rest>.*)"
)
_FRAME = re.compile(r" ?=> +(\S+?)(?:\+0x\S*)?(?: .*)?")
_LOSS = re.compile(r"CPU:\d+ \[(?:LOST (\d{1,18} )?EVENTS|(\d{1,18} )?EVENTS DROPPED)\]")
_OVERWRITTEN = re.compile(r"# entries-in-buffer/entries-written: (\d{1,18})/(\d{1,18})")
_HEADINGS = ("#", "cpus=", "version = ", "CPU ")  # A thread's name may start so too.
# PREEMPT_RT has further columns of flags, before this one too. No other column has these letters.
_INTERRUPT_FLAGS = frozenset("hHszZ")
_STACK_MARKS = ("<stack trace", "kernel_stack:")
_GRAPH_EVENTS = ("funcgraph_entry:", "funcgraph_exit:")


def looks_like_ftrace(head: bytes) -> bool:
    lines = [line.rstrip() for line in head.decode("utf-8-sig", errors="replace").splitlines()[:200]]
    body = [line for line in lines if line and (_EVENT.fullmatch(line) or not line.startswith(_HEADINGS))]
    is_headed = any(line.startswith("# tracer: ") for line in lines)
    return is_headed or any(_EVENT.fullmatch(line) or graph.LINE.fullmatch(line) for line in body[:5])


def read_ftrace(lines: Iterable[str], trace: Trace, names: dict[int, str]) -> None:
    """`names` are those of the threads, where they are known in full."""
    reader = _Reader(trace, names)
    with Progress(f"Lines read from {trace.name}") as progress:
        for number, line in enumerate(lines):
            reader.take(line)
            if not number & 0xFFF:
                progress.update(number)
    reader.finish()


class _Reader:
    def __init__(self, trace: Trace, names: dict[int, str]) -> None:
        self._trace, self._collector = trace, Collector(trace)
        self._collector.threads.names.update(names)
        self._graph = graph.Graph(trace, self._collector.threads)
        self._latest: dict[int, int] = {}  # Each CPU's event, to which a stack that follows belongs.
        self._stacked: int | None = None
        self._frames: list[int] = []
        self._skipped = self._lost = self._gaps = self._overwritten = 0

    def take(self, line: str) -> None:
        is_graph = "|" in line and graph.LINE.fullmatch(line)
        event = None if is_graph else _EVENT.fullmatch(line)
        if not event and (frame := _FRAME.fullmatch(line)):
            self._frames.append(named_kernel_site(self._trace, frame[1]))
            return
        self._end_stack()
        if event:
            self._event(event)
        elif line.startswith(_HEADINGS):
            if counts := _OVERWRITTEN.match(line):
                self._overwritten += max(0, int(counts[2]) - int(counts[1]))
        elif loss := _LOSS.match(line):
            self._gaps += 1
            self._lost += int(loss[1] or loss[2] or 0)
        elif not self._graph.take_line(line):
            self._skipped += 1

    def _event(self, event: re.Match[str]) -> None:
        threads, rest = self._collector.threads, event["rest"]
        time, tid = nanoseconds(event["seconds"], event["fraction"]), int(event["tid"])
        cpu = int(event["cpu"] or event["bare_cpu"])
        if event["comm"] != "<...>":
            threads.names.setdefault(tid, event["comm"])
        if event["pid"] and event["pid"].isdigit():
            threads.pids[tid] = int(event["pid"])
        if rest.startswith(_STACK_MARKS):
            self._stacked = self._latest.pop(cpu, None)
        elif rest.startswith(_GRAPH_EVENTS):
            kind, _, text = rest.partition(":")
            self._skipped += not self._graph.take_event(time, cpu, tid, kind.endswith("entry"), text.lstrip())
        elif not rest.startswith(("<user stack trace", "user_stack:")):
            in_interrupt = not _INTERRUPT_FLAGS.isdisjoint(event["flags"]) if event["flags"] else None
            self._latest[cpu] = self._collector.add(time, cpu, tid, *event_in(rest), in_interrupt=in_interrupt)

    def _end_stack(self) -> None:
        if self._frames and self._stacked is not None:
            self._collector.set_stack(self._stacked, self._trace.stacks.add(tuple(self._frames)))
        if self._frames:
            self._frames, self._stacked = [], None

    def finish(self) -> None:
        self._end_stack()
        self._collector.finish()
        name, warn = self._trace.name, self._trace.warnings.append
        if self._gaps:
            warn(f"the kernel dropped events of {name} in {self._gaps} places, at least {self._lost} in all")
        if self._overwritten:
            warn(f"the first {self._overwritten} events of {name} were overwritten in the kernel's buffer")
        if self._graph.lacks_times:
            warn(f"{name} has no times, so its calls are shown end to end: set the option funcgraph-abstime")
        if self._skipped:
            warn(f"{self._skipped} lines of {name} are not events, and were left out")
