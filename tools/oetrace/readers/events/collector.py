"""Take tracepoints in any order, and put them into the model in order of time."""

from array import array

from oetrace.base.console import Progress
from oetrace.model.trace import LoggedKind, Trace, Value
from oetrace.readers.events.interpreter import NOT_KNOWN, Interpreter, Occurrence, Rename
from oetrace.readers.events.threads import Threads

UNKNOWN_THREAD = -1
_MAX_TIME, _MAX_ID = (1 << 63) - 1, (1 << 31) - 1
_HARD_OR_SOFT_INTERRUPT = 0x08 | 0x10


def is_in_interrupt(common_flags: int) -> bool:
    return bool(common_flags & _HARD_OR_SOFT_INTERRUPT)


class Collector:
    """Events and their fields have the names that the kernel gives them."""

    def __init__(self, trace: Trace) -> None:
        self.threads = Threads(trace)
        self._trace = trace
        self._times = array("Q")
        self._rows = array("i")  # Seven numbers for each event, as `add` lists them.
        self.renames: list[Rename] = []  # Those that a trace has beside its events.

    def add(
        self,
        time: int,
        cpu: int,
        tid: int,
        name: str,
        fields: dict[str, Value],
        *,
        stack: int | None = None,
        in_interrupt: bool | None = None,
        is_compat: bool = False,
    ) -> int:
        """Returns a number for `set_stack`.

        `in_interrupt` is None where the event does not say. `is_compat` marks a 32-bit process on a 64-bit kernel.
        """
        log = self._trace.log
        kind, content = log.kinds.add(LoggedKind(name, tuple(fields))), log.contents.add(tuple(fields.values()))
        tid = tid if 0 <= tid <= _MAX_ID else UNKNOWN_THREAD
        self._times.append(max(0, min(time, _MAX_TIME)))
        context = NOT_KNOWN if in_interrupt is None else in_interrupt
        self._rows.extend((cpu & _MAX_ID, tid, kind, content, -1 if stack is None else stack, context, is_compat))
        return len(self._times) - 1

    def set_stack(self, number: int, stack: int) -> None:
        self._rows[7 * number + 4] = stack

    def finish(self) -> None:
        times, rows = self._times, self._rows
        interpreter = Interpreter(self._trace, self.threads)
        renames = sorted(self.renames, reverse=True)
        with Progress(f"Following the events of {self._trace.name}", len(times)) as progress:
            for done, number in enumerate(sorted(range(len(times)), key=times.__getitem__)):
                while renames and renames[-1].time <= times[number]:
                    interpreter.rename(renames.pop())
                interpreter.take(Occurrence(times[number], *rows[7 * number : 7 * number + 7]))
                if not done & 0xFFF:
                    progress.update(done)
        interpreter.finish()
