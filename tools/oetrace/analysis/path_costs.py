"""What the time on a critical path went to: running, or which kind of wait, in which thread and at which line."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from oetrace.analysis import locks
from oetrace.analysis.critical_path import CriticalPaths, Waiter
from oetrace.analysis.owners import is_kernel_thread
from oetrace.analysis.places import own_frames
from oetrace.analysis.running_code import timer_samples
from oetrace.analysis.stack_names import StackNames, functions_called
from oetrace.analysis.timeline import Timeline, within
from oetrace.model.rows import INTERRUPT, NO_STACK, Samples, State
from oetrace.model.table import each_row, mask
from oetrace.model.trace import Thread
from oetrace.session import Part
from oetrace.symbolize.frames import Frame

RUNNING, RUNNABLE, LINKING, PAGE_FAULT = "running", "runnable", "linking", "page fault"
SLEEP, TIMEOUT, WAIT = "sleep", "timeout", "wait"  # The reasons of `locks` are kinds too.

_FAULTING = functions_called("filemap_fault", "do_swap_page", "handle_mm_fault")
_SLEEPING = functions_called("do_nanosleep", "hrtimer_nanosleep")
_EXPIRING = functions_called("hrtimer_wakeup", "process_timeout", "hrtimer_run_queues")
_LOADER = re.compile(r"ld-(linux[\w-]*|\d.*)\.so.*")
_MUSLS_LOADER = ("__dls2", "__dls3", "_dlstart", "do_init_fini", "load_library", "reloc_all")
# By the waker's stack, and the first that fits.
_CHANNELS = {
    "exit": functions_called("do_exit"),
    "fork": functions_called("kernel_clone", "do_fork"),
    "pipe": functions_called(r"(anon_|fifo_)?pipe_\w+"),
    "Unix socket": functions_called(r"unix_\w+"),
    "TCP": functions_called(r"tcp_\w+"),
    "UDP": functions_called(r"udp\w+"),
    "futex": functions_called(r"futex_\w+", "do_futex"),
    "eventfd": functions_called(r"eventfd_\w+"),
    "signal": functions_called("complete_signal", r"send_signal\w*"),
}


class Step(NamedTuple):
    kind: str
    thread: int
    stack: int
    start: int
    duration: int
    waiters: tuple[Waiter, ...]


class Cost(NamedTuple):
    """The steps of one kind at one line."""

    kind: str
    thread: Thread  # Of the longest step.
    place: str  # For running time, the line with the most of it.
    route: str  # From the thread whose path it is. Empty for its own steps.
    waited_in: str  # Where that thread waited meanwhile.
    duration: int
    times: int
    worst: int
    worst_at: int
    frames: tuple[Frame, ...]


class PathCosts:
    def __init__(self, part: Part) -> None:
        self._trace, self._origin = part.whole, part.origin
        self.names, self.timeline = StackNames(part.symbolizer), Timeline(part.whole)
        # A kernel thread that ends a wait only passes on what a device has done.
        is_followed = mask(self._trace.threads, lambda thread: not is_kernel_thread(self._trace, thread))
        self._paths = CriticalPaths(self._trace, self.timeline, is_followed)
        self._samples, self._tids = timer_samples(self._trace, Counter()), self._trace.thread_ids()
        self._samples_of, self._route = cache(self._samples_of_tid), cache(self._route_to)
        self.kind_of_sleep, self._is_linking = cache(self._kind_of_sleep), cache(self._is_in_the_loader)

    def steps(self, thread: int, start: int, end: int) -> Iterator[Step]:
        for stretch in self._paths.of(thread, start, end):
            states = within(self.timeline.states_of(stretch.thread), stretch.start, stretch.end)
            for index, time, length, state, stack, waker, waker_stack in each_row(
                states.thread,
                states.time,
                states.duration,
                states.state,
                states.stack,
                states.waker,
                states.waker_stack,
            ):
                if state == State.RUNNING:
                    yield from self._running(Step(RUNNING, index, NO_STACK, time, length, stretch.waiters))
                elif state in (State.RUNNABLE, State.WOKEN):
                    yield Step(RUNNABLE, index, NO_STACK, time, length, stretch.waiters)
                else:
                    kind = self.kind_of_sleep(stack, state, waker_stack if waker == INTERRUPT else NO_STACK)
                    yield Step(kind, index, stack, time, length, stretch.waiters)

    def _running(self, run: Step) -> Iterator[Step]:
        """Its samples share it out."""
        samples = self._samples_of(int(self._tids[run.thread]))
        first, last = np.searchsorted(samples.time, [run.start, run.start + run.duration + 1]).tolist()
        stacks, start = Counter(samples.stack[first:last].tolist() or [NO_STACK]), run.start
        for stack, count in stacks.items():
            length = run.duration * count // stacks.total()
            yield run._replace(
                kind=LINKING if self._is_linking(stack) else RUNNING, stack=stack, start=start, duration=length
            )
            start += length

    def _samples_of_tid(self, tid: int) -> Samples:
        samples = self._samples[self._tids[self._samples.thread] == tid]
        return samples.sorted(samples.time)

    def _is_in_the_loader(self, stack: int) -> bool:
        """A constructor that it calls is the program's own code."""
        frames = [frame for frame in self.names.frames(stack) if not frame.is_kernel]
        is_loaders = [bool(_LOADER.fullmatch(frame.module)) or frame.function in _MUSLS_LOADER for frame in frames]
        return True in is_loaders and not own_frames(tuple(frames[is_loaders.index(True) :]))

    def _kind_of_sleep(self, stack: int, state: int, interrupts_stack: int) -> str:
        if self._is_linking(stack):
            return LINKING
        reason = locks.reason_of(self.names.frames(stack), is_uninterruptible=state == State.IO_WAIT)
        if reason == locks.DISK and _FAULTING.search(self.names.kernel(stack)):
            return PAGE_FAULT
        if reason != locks.IDLE:
            return reason
        if _SLEEPING.search(self.names.kernel(stack)):
            return SLEEP
        return TIMEOUT if _EXPIRING.search(self.names.kernel(interrupts_stack)) else WAIT

    def _route_to(self, thread: int, waiters: tuple[Waiter, ...]) -> str:
        words = []
        for waiter in waiters:
            path = self.names.kernel(waiter.waker_stack)
            channel = next((name for name, pattern in _CHANNELS.items() if pattern.search(path)), "")
            is_lock = locks.is_locking(self.names.frames(waiter.stack))
            words += [self._trace.threads[waiter.thread].name, "lock" if is_lock else channel]
        return " → ".join(filter(None, [*words, self._trace.threads[thread].name])) if waiters else ""

    def key_of(self, step: Step) -> Hashable:
        is_code = step.kind in (RUNNING, LINKING)
        thread = self._trace.threads[step.thread].name if step.waiters else ""
        return step.kind, thread, "" if is_code else self.names.place(step.stack)

    def grouped(self, steps: Iterable[Step]) -> dict[Hashable, list[Step]]:
        groups = defaultdict(list)
        for step in steps:
            groups[self.key_of(step)].append(step)
        return groups

    def cost_of(self, steps: list[Step]) -> Cost:
        longest = max(steps, key=lambda step: step.duration)
        code = self.names.heaviest((step.stack, step.duration) for step in steps)
        return Cost(
            longest.kind,
            self._trace.threads[longest.thread],
            code.place,
            self._route(longest.thread, longest.waiters),
            self.names.place(longest.waiters[0].stack) if longest.waiters else "",
            sum(step.duration for step in steps),
            len(steps),
            longest.duration,
            longest.start - self._origin,
            code.frames,
        )
