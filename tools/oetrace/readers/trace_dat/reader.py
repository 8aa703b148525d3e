"""Turn the events of a trace.dat into the model's, many pages at a time."""

import io
import re
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

import numpy as np

from oetrace.base.console import Progress
from oetrace.events.calls import Calls, named_kernel_site
from oetrace.events.collector import Collector
from oetrace.events.log import Occurrences, context_in
from oetrace.model.fields import Field
from oetrace.model.gaps import Silence
from oetrace.model.grouping import group
from oetrace.model.rows import MAX_ID, MAX_TIME
from oetrace.model.sorting import NO_ROW
from oetrace.model.table import Column, Table, column, each_row
from oetrace.model.trace import Trace
from oetrace.readers.bulk import Buffer
from oetrace.readers.ftrace.text import read_ftrace
from oetrace.readers.lines import ticks_warning
from oetrace.readers.source import Source
from oetrace.readers.trace_dat import pages
from oetrace.readers.trace_dat.header import CpuData, DamagedError, Header, TraceDat
from oetrace.readers.trace_dat.pages import Entries
from oetrace.readers.trace_dat.wording import Wording
from oetrace.readers.tracepoint_formats import FLAGS_OFFSET, PID_OFFSET, Description

_CLOCKS_WITHOUT_A_UNIT = ("counter", "uptime", "x86-tsc", "ppc-tb")
_GRAPH_EVENTS = ("funcgraph_entry", "fgraph_retaddr_entry", "funcgraph_exit")
_MESSAGES = {"print": "buf", "bprint": "buf", "bputs": "str"}  # Each with the field that has its text.
_COMMON_BYTES = 8


@dataclass(eq=False)
class _GraphSteps(Table):
    time: Column = column(np.int64)
    cpu: Column = column(np.int32)
    tid: Column = column(np.int32)
    function: Column = column(np.uint64)
    depth: Column = column(np.int64)
    is_exit: Column = column(bool)
    duration: Column = column(np.int64, default=-1)  # The kernel's own figure, where it gives one.
    position: Column = column(np.int64)  # Among all pages. It orders the steps that a coarse clock gives one time.


def read_trace_dat(file: BinaryIO, source: Source) -> None:
    trace = source.trace
    dat = TraceDat(file, trace.name)
    if system := re.fullmatch(r"Linux (\S+) (\S+) (\S+)", dat.header.uname):
        trace.device.hostname, trace.device.kernel_release, trace.device.machine = system.groups()
    if dat.header.text is not None:
        read_ftrace(io.BytesIO(dat.header.text), source)
        return
    reader, is_cut = PageReader(trace, dat.header), False
    with Progress(f"Reading the events of {trace.name}", file.seek(0, io.SEEK_END)) as progress:
        for data in dat.header.cpus:
            try:
                for content in dat.pages_of(data):
                    reader.take(Buffer(content, dat.header.order), data)
                    progress.update(file.tell())
            except DamagedError:
                is_cut = True
                reader.end_buffer(data, is_cut=True)
            else:
                reader.end_buffer(data, is_cut=False)
    reader.finish()
    if is_cut:
        trace.warnings.append(f"{trace.name} is cut short or damaged. This is what it holds up to there.")


class PageReader:
    """Takes the pages of the kernel's ring buffer, one CPU after the other."""

    def __init__(self, trace: Trace, header: Header) -> None:
        self._trace, self._header, self.collector = trace, header, Collector(trace)
        self._wording = Wording(header, self.collector.pool)
        self._site = cache(lambda address: named_kernel_site(trace, self._wording.function_at(address)))
        self._graph_steps: list[_GraphSteps] = []
        self._last_event: tuple[CpuData, int] | None = None  # Its number, if the pages so far end in an event.
        self._last_time = 0  # Of the events so far in the buffer that is being read.
        self._open_gap: Silence | None = None  # Why events are missing since then.
        self._bytes_read = 0
        self._gaps = self._lost = self._damaged = self._user_stacks = 0
        listed = re.findall(r"^(\d{1,9}) (.+)$", header.command_lines.decode(errors="replace"), re.MULTILINE)
        self.collector.threads.names.update((int(tid), name) for tid, name in listed)

    def take(self, buffer: Buffer, data: CpuData) -> None:
        entries, holes, starts_with_a_loss, gaps, lost, damaged = pages.walk(buffer, data.page_size, self._header)
        self._gaps, self._lost, self._damaged = self._gaps + gaps, self._lost + lost, self._damaged + damaged
        entries.time = self._nanoseconds(entries.time)
        if starts_with_a_loss and not self._last_time:
            self._open_gap = Silence.OVERWRITTEN
        self._add_gaps(data.cpu & MAX_ID, entries.time, holes)
        cpu, types = data.cpu & MAX_ID, buffer.numbers(entries.start, "u2")
        tid = buffer.numbers(entries.start + PID_OFFSET, "i4")
        kind, content = np.full(len(entries), NO_ROW, np.int32), np.zeros(len(entries), np.int32)
        stacks: dict[int, int] = {}
        for rows in group(types).members():
            description = self._header.descriptions.get(int(types[rows[0]]))
            if description is None:
                self._damaged += len(rows)
                continue
            if description.name == "kernel_stack":
                stacks |= self._stacks(buffer, description, entries[rows], rows)
                continue
            if description.name == "user_stack":
                self._user_stacks += len(rows)
                continue
            whole = rows[entries.end[rows] - entries.start[rows] >= max(_COMMON_BYTES, description.size)]
            self._damaged += len(rows) - len(whole)
            if not len(whole):
                continue
            fields = description.decode(buffer, entries.start[whole], entries.end[whole], self.collector.pool)
            if description.name in _GRAPH_EVENTS:
                self._note_graph_steps(description, fields, entries[whole], cpu, tid[whole])
                continue
            if description.name == "bprint":
                self._print(buffer, description, entries[whole], fields)
            self._wording.reword(description, fields)
            print_format = description.print_format
            if description.name in _MESSAGES:
                fields, print_format = self._as_one_text(fields, _MESSAGES[description.name]), ""
            kind[whole], content[whole] = self.collector.contents(description.name, fields, len(whole), print_format)

        context = context_in(buffer.numbers(entries.start + FLAGS_OFFSET, "u1"))
        events = Occurrences.of(time=entries.time, cpu=cpu, tid=tid, kind=kind, content=content, context=context)
        self._attach(stacks, kind != NO_ROW, self.collector.extend(events[kind != NO_ROW]), data)
        self._bytes_read += len(buffer.content)

    def _add_gaps(self, cpu: int, times: Column, holes: Column) -> None:
        """By this buffer's own events: those of another instance do not show that it lost none."""
        for row in sorted({*holes.tolist(), *([0] if self._open_gap else [])}):
            reason, self._open_gap = self._open_gap or Silence.LOST, None
            if row < len(times):
                self.collector.add_gap(cpu, int(times[row - 1]) if row else self._last_time, int(times[row]), reason)
            else:
                self._open_gap = reason
        if len(times):
            self._last_time = int(times[-1])

    def end_buffer(self, data: CpuData, *, is_cut: bool) -> None:
        if is_cut or self._open_gap or (data.instance, data.cpu) in self._header.dropped:
            self.collector.add_gap(data.cpu & MAX_ID, self._last_time, MAX_TIME)
        self._last_time, self._open_gap = 0, None

    def _nanoseconds(self, times: Column) -> Column:
        if self._header.tick_scale is None and not self._header.time_offset:
            return times
        factor, shift = self._header.tick_scale or (1, 0)
        exact = (times.astype(object) * factor >> min(shift, 64)) + self._header.time_offset
        return np.asarray(np.clip(exact, 0, MAX_TIME).astype(np.int64))

    def _stacks(self, buffer: Buffer, description: Description, entries: Entries, rows: Column) -> dict[int, int]:
        """By row. The event is as long as its stack, whatever the description says."""
        callers, count = description.fields.get("caller"), description.fields.get("size")
        if callers is None or count is None:
            return {}
        word = np.dtype(f"{buffer.order}u{self._header.kernel_long_size}")

        @cache
        def stack_in(words: bytes) -> int:
            addresses = np.frombuffer(words, word, len(words) // word.itemsize).tolist()
            return self._trace.stacks.add(tuple(self._site(at) for at in addresses if 0 < at < np.iinfo(word).max))

        starts = entries.start + callers.offset
        ends = starts + word.itemsize * buffer.numbers(entries.start + count.offset, "u4").astype(np.int64)
        return dict(
            zip(rows.tolist(), map(stack_in, buffer.pieces(starts, np.minimum(ends, entries.end))), strict=True)
        )

    def _attach(self, stacks: dict[int, int], is_event: Column, first_number: int, data: CpuData) -> None:
        """A stack is written right after its event, which may have ended the pages before these."""
        numbers = first_number + np.cumsum(is_event) - 1
        for row, stack in stacks.items():
            if row and is_event[row - 1]:
                self.collector.set_stack(int(numbers[row]), stack)
            elif not row and self._last_event and self._last_event[0] == data:
                self.collector.set_stack(self._last_event[1], stack)
        self._last_event = (data, int(numbers[-1])) if is_event[-1:].any() else None

    def _print(self, buffer: Buffer, description: Description, entries: Entries, fields: dict[str, Field]) -> None:
        """Puts trace_printk's text in place of its packed arguments."""
        if "buf" in fields and "fmt" in fields and fields["fmt"].has_numbers:
            pool, printed = self.collector.pool, cache(self._wording.printed)
            arguments = buffer.pieces(entries.start + description.fields["buf"].offset, entries.end)
            texts = [pool.add(printed(*pair)) for pair in zip(fields["fmt"].column.tolist(), arguments, strict=True)]
            fields["buf"] = Field(np.array(texts, np.int32), pool)

    def _as_one_text(self, fields: dict[str, Field], message_field: str) -> dict[str, Field]:
        """With the function that wrote it in front, as trace-cmd prints it."""
        if "ip" not in fields or message_field not in fields:
            return fields
        pool, writer, message = self.collector.pool, fields["ip"], fields[message_field]
        every_row = np.arange(len(writer.column))
        groups = group(*writer.keys(every_row), *message.keys(every_row))
        pairs = zip(writer.values(groups.first), message.values(groups.first), strict=True)
        return {"text": Field(groups.spread([pool.add(f"{name}: {text}") for name, text in pairs]), pool)}

    def _note_graph_steps(
        self, description: Description, fields: dict[str, Field], entries: Entries, cpu: int, tid: Column
    ) -> None:
        numbers = {name: field.column for name, field in fields.items() if field.has_numbers}
        if not {"func", "depth"} <= numbers.keys():
            self._damaged += len(entries)
            return
        has_times = {"calltime", "rettime"} <= numbers.keys()
        self._graph_steps.append(
            _GraphSteps.of(
                time=entries.time,
                cpu=cpu,
                tid=tid,
                function=numbers["func"].astype(np.uint64),
                depth=numbers["depth"].astype(np.int64),
                is_exit=description.name == "funcgraph_exit",
                duration=(numbers["rettime"] - numbers["calltime"]).astype(np.int64) if has_times else -1,
                position=self._bytes_read + entries.start,
            )
        )

    def finish(self, *, tells_of_losses: bool = True) -> None:
        steps, calls = _GraphSteps.joined(self._graph_steps), Calls(self._trace, self.collector.threads)
        steps = steps[np.lexsort((steps.position, steps.time))]
        with Progress(f"Following the calls of {self._trace.name}"):
            for time, cpu, tid, function, depth, is_exit, duration in each_row(
                steps.time, steps.cpu, steps.tid, steps.function, steps.depth, steps.is_exit, steps.duration
            ):
                if is_exit:
                    calls.leave(time, cpu, tid, self._site(function), depth, duration if duration >= 0 else None)
                else:
                    calls.enter(time, cpu, tid, self._site(function), depth)
        calls.finish()
        self.collector.finish()
        self._warn(tells_of_losses)

    def _warn(self, tells_of_losses: bool) -> None:
        name, warn = self._trace.name, self._trace.warnings.append
        if self._gaps and tells_of_losses:
            warn(f"the kernel dropped events of {name} in {self._gaps} places, at least {self._lost} in all")
        if dropped := sum(self._header.dropped.values()):
            warn(f"the kernel dropped {dropped} events of {name} while its buffer was full, and does not say when")
        if self._header.clock in _CLOCKS_WITHOUT_A_UNIT and not self._header.tick_scale:
            warn(ticks_warning(name))
        if self._user_stacks:
            warn(f"{self._user_stacks} user stacks of {name} were left out, since ftrace gives no Build IDs for them")
        if self._damaged:
            warn(f"{self._damaged} damaged events or pages of {name} were left out")
