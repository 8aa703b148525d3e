"""Read ftrace's text. Most lines differ from an earlier one only in their time, and are not parsed again."""

from array import array
from functools import cache
from typing import BinaryIO

import numpy as np

from oetrace.base.console import Progress
from oetrace.base.errors import OetraceError
from oetrace.base.wording import counted
from oetrace.events.calls import named_kernel_site
from oetrace.events.collector import Collector, Content
from oetrace.events.log import Occurrences
from oetrace.model.rows import MAX_TIME
from oetrace.model.table import Column, Interned
from oetrace.model.trace import Trace
from oetrace.readers.ftrace import grammar
from oetrace.readers.ftrace.boots import later_boot_in
from oetrace.readers.ftrace.graph import Graph
from oetrace.readers.lines import line_blocks, ticks_warning, without_log_prefix
from oetrace.readers.printed_events import event_in
from oetrace.readers.side import boot_logs, markers
from oetrace.readers.source import Source

_KERNEL_STACK, _USER_STACK = ("<stack trace", "kernel_stack:"), ("<user stack trace", "user_stack:")
_GRAPH_EVENTS = ("funcgraph_entry:", "funcgraph_exit:")
_NANOSECONDS_IN_THE_LAST_DIGIT = {6: 1000, 9: 1}  # By the number of digits after the point.
_MAX_SECONDS_DIGITS = 9  # So that any such time fits into a column.
_MAX_REMEMBERED = 1 << 19
_MAX_EVENTS_BEFORE_A_STACK = 10_000


def read_ftrace(file: BinaryIO, source: Source) -> None:
    trace = source.trace
    reader = _Reader(
        trace, {int(tid): name for tid, name in source.trace.provenance.facts.thread_names.items() if tid.isdecimal()}
    )
    with Progress(f"Lines read from {trace.name}") as progress:
        count = 0
        for lines in line_blocks(file, trace.name):
            reader.take(lines)
            progress.update(count := count + len(lines))
    markers.add(reader.collector, source.side_files)
    boot_logs.add(trace, reader.collector, source.side_files)
    reader.finish()


class _Reader:
    def __init__(self, trace: Trace, names: dict[int, str]) -> None:
        """`names` are those of the threads, where they are known in full."""
        self._trace, self.collector = trace, Collector(trace)
        self.collector.threads.names.update(names)
        self._graph = Graph(trace, self.collector)
        self._origins: Interned[grammar.Origin] = Interned()
        self._contents: Interned[Content] = Interned()
        # Indexes into those two: by a line's text before its time, and by that after it.
        self._origin_of: dict[str, int] = {}
        self._content_of: dict[str, int] = {}
        self._times, self._origin_column, self._content_column = array("q"), array("i"), array("i")
        self._stacked: int | None = None  # The event that the frames are of.
        self._frames: list[int] = []
        self._has_stack: set[int] = set()
        self._is_graph = self._is_in_ticks = False
        self._skipped = self._lost = self._overwritten = self._user_stacks = 0
        self._gaps: list[tuple[int, int]] = []  # The CPU of each, and how many events of any came before it.

    def take(self, lines: list[str]) -> None:
        origin_of, content_of, frames = self._origin_of, self._content_of, self._frames
        add_time, add_origin, add_content = self._times.append, self._origin_column.append, self._content_column.append
        for line in lines:
            before, _, rest = line.partition(": ")
            head, _, time = before.rpartition(" ")
            seconds, _, fraction = time.partition(".")
            digits, scale = seconds + fraction, _NANOSECONDS_IN_THE_LAST_DIGIT.get(len(fraction))
            origin = origin_of.get(head)
            if origin is None or not scale or not digits.isdecimal() or len(seconds) > _MAX_SECONDS_DIGITS or frames:
                self._take_new_line(line)
                continue
            content = content_of.get(rest)
            if content is None:
                content = self._content_in(int(digits) * scale, origin, rest)
            if content is not None:
                add_time(int(digits) * scale)
                add_origin(origin)
                add_content(content)
        for remembered in (origin_of, content_of):
            if len(remembered) > _MAX_REMEMBERED:
                remembered.clear()

    def _take_new_line(self, logged_line: str) -> None:
        line = without_log_prefix(logged_line)
        call = grammar.graph_line_on(line, may_lack_columns=self._is_graph)
        event = None if call else grammar.event_on(line)
        if not event and (frame := grammar.FRAME.fullmatch(line)):
            self._frames.append(named_kernel_site(self._trace, frame[1]))
            return
        if line:
            self._end_stack()
        if event:
            self._take_event(event, logged_line if line == logged_line else "")
        elif call:
            self._skipped += not self._graph.take_call(call)
        else:
            self._take_other(line)

    def _take_other(self, line: str) -> None:
        if tracer := grammar.TRACER.match(line):
            self._is_graph = tracer[1] == "function_graph"
        elif counts := grammar.OVERWRITTEN.match(line):
            self._overwritten += max(0, int(counts[2]) - int(counts[1]))
        elif loss := grammar.LOSS.match(line):
            self._gaps.append((int(loss[1]), len(self._times)))
            self._lost += int(loss[2] or loss[3] or 0)
        elif grammar.RING_START.match(line.strip()):
            self.collector.losses.is_ring = True
        elif switch := grammar.GRAPH_SWITCH.fullmatch(line):
            self._graph.take_switch(switch)
        elif not (grammar.HEADING.fullmatch(line.strip()) or grammar.INTERRUPT_MARK.search(line)):
            self._skipped += 1

    def _take_event(self, event: grammar.Event, line: str) -> None:
        """`line` is empty where it had a prefix, which is another each time."""
        name, tid, pid, _, _ = event.origin
        if name != "<...>":
            self.collector.threads.names.setdefault(tid, name)
        if pid is not None:
            self.collector.threads.pids[tid] = pid
        origin, (time_start, time_end) = self._origins.add(event.origin), event.time_span
        if line.find(": ") == time_end and line[time_start - 1] == " ":
            self._origin_of[line[: time_start - 1]] = origin
        self._is_in_ticks |= event.is_in_ticks
        content = self._content_of.get(event.rest)
        if content is None:
            content = self._content_in(event.time, origin, event.rest)
        if content is not None:
            self._times.append(min(event.time, MAX_TIME))
            self._origin_column.append(origin)
            self._content_column.append(content)

    def _content_in(self, time: int, origin: int, rest: str) -> int | None:
        """None for what has the form of an event, but is a call or the start of a stack."""
        text, (_, tid, _, cpu, _) = grammar.without_time_difference(rest.lstrip()), self._origins[origin]
        if text.startswith(_KERNEL_STACK):
            self._stacked = self._latest_event_on(cpu)
        elif text.startswith(_USER_STACK):
            self._user_stacks += 1
        elif text.startswith(_GRAPH_EVENTS):
            kind, _, call = text.partition(":")
            self._skipped += not self._graph.take_event(time, cpu, tid, kind.endswith("entry"), call.lstrip())
        else:
            self._content_of[rest] = self._contents.add(self.collector.content(*event_in(text)))
            return self._content_of[rest]
        return None

    def _latest_event_on(self, cpu: int) -> int | None:
        """Unless it has its stack already."""
        count = len(self._times)
        for number in reversed(range(max(0, count - _MAX_EVENTS_BEFORE_A_STACK), count)):
            if self._origins[self._origin_column[number]].cpu == cpu:
                return None if number in self._has_stack else number
        return None

    def _end_stack(self) -> None:
        if self._frames and self._stacked is not None:
            self.collector.set_stack(self._stacked, self._trace.stacks.add(tuple(self._frames)))
            self._has_stack.add(self._stacked)
        if self._frames:
            self._frames.clear()
            self._stacked = None

    def finish(self) -> None:
        self._end_stack()
        self._graph.finish()
        if self._skipped and not (self._times or len(self._trace.slices)):
            raise OetraceError(
                f"no line of {self._trace.name} is an event with its thread and time: "
                "in tracefs, turn the option context-info on, and raw, hex and bin off"
            )
        origins = np.array([(o.cpu, o.tid, o.context) for o in self._origins], np.int32).reshape(-1, 3)
        cpu, tid, context = (values[np.asarray(self._origin_column)] for values in origins.T)
        contents = np.array(self._contents, np.int32).reshape(-1, 2)
        kind, row = (values[np.asarray(self._content_column)] for values in contents.T)
        events = Occurrences.of(time=np.asarray(self._times), cpu=cpu, tid=tid, kind=kind, content=row, context=context)
        self.collector.extend(events if self._has_stack else self._of_the_first_boot(events))
        self._add_gaps(cpu)
        self.collector.finish()
        self._warn()

    def _of_the_first_boot(self, events: Occurrences) -> Occurrences:
        """A ring in reserved memory may hold a boot that ended badly, and after it the start of the next."""
        is_later = later_boot_in(events.time, events.cpu)
        if not is_later.any():
            return events
        self._trace.warnings.append(
            f"{self._trace.name} holds two boots, since its clock goes back: the report is of the first, "
            f"without the {counted(int(is_later.sum()), 'event')} from {events.time[is_later].min() / 1e9:.6f} s on"
        )
        return events[~is_later]

    def _add_gaps(self, cpus: Column) -> None:
        self.collector.losses.is_ring |= self._overwritten > 0
        rows_on = cache(lambda cpu: np.flatnonzero(cpus == cpu))
        for cpu, number in self._gaps:
            rows = rows_on(cpu)
            after = int(np.searchsorted(rows, number))
            start = self._times[rows[after - 1]] if after else 0
            self.collector.add_gap(cpu, start, self._times[rows[after]] if after < len(rows) else MAX_TIME)

    def _warn(self) -> None:
        name, warn, graph = self._trace.name, self._trace.warnings.append, self._graph
        if self._gaps:
            places = counted(len(self._gaps), "place")
            warn(f"the kernel dropped events of {name} in {places}, at least {self._lost} in all")
        if self._overwritten:
            warn(f"the first {self._overwritten} events of {name} were overwritten in the kernel's buffer")
        if self._is_in_ticks:
            warn(ticks_warning(name))
        if graph.lacks_times:
            self._trace.provenance.has_times = False
            warn(f"{name} has no times, so its calls are shown end to end: set the option funcgraph-abstime")
        if graph.lacks_durations:
            warn(
                f"{name} has no durations, so calls that make no others take no time: set the option funcgraph-duration"
            )
        if graph.lacks_threads:
            warn(
                f"{name} does not say which thread made a call, so several may be mixed: set the option funcgraph-proc"
            )
        if self._user_stacks:
            warn(f"{self._user_stacks} user stacks of {name} were left out, since ftrace gives no Build IDs for them")
        if self._skipped:
            warn(f"{self._skipped} lines of {name} are not events, and were left out")
