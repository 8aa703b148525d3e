"""A simulated device with four CPUs, on which scripts start short processes beside a few services."""

import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice

from benchmark.generators import tracepoints as points
from benchmark.generators.tracepoints import Event, Fields, Tracepoint

CPUS = 4
_SCRIPTS, _SERVICES, _THREADS_OF_A_SERVICE = 3, 6, 4
_PROGRAMS = (b"true", b"expr", b"basename", b"cat", b"sed", b"grep", b"cc1", b"install")
_RUNNABLE, _ASLEEP, _UNINTERRUPTIBLE, _DEAD = 0, 1, 2, 16
_WRITE = 64
_CALLS = (_WRITE, 63, 82, 98, 115, 222)  # On arm64: also read, fsync, futex, clock_nanosleep and mmap.
_INITCALLS = 300


@dataclass(eq=False)
class _Thread:
    pid: int
    tid: int
    name: bytes
    priority: int = 120
    parent: "_Thread | None" = None  # A script, which waits for it.
    sleeps_left: int = 0  # Before it ends, if it has a parent.
    call: int | None = None
    spans: list[bytes] = field(default_factory=list)


class _Device:
    def __init__(self, seed: int, is_detailed: bool) -> None:
        self._random, self._is_detailed = random.Random(seed), is_detailed
        self._now, self._cpu, self._ids = 10**6, 0, count(300)
        self._idle = [_Thread(0, 0, b"swapper/%d" % cpu) for cpu in range(CPUS)]
        self._running, self._queues = self._idle.copy(), [deque[_Thread]() for _ in range(CPUS)]
        self._sleepers = [_Thread(pid, pid, b"build.sh") for pid in range(50, 50 + _SCRIPTS)]
        for pid in range(100, 100 + 10 * _SERVICES, 10):
            names = [b"service%d" % pid, *(b"worker %d" % number for number in range(1, _THREADS_OF_A_SERVICE))]
            self._sleepers += [_Thread(pid, pid + n, name, 49 if n == 1 else 120) for n, name in enumerate(names)]

    def events(self) -> Iterator[Event]:
        if self._is_detailed:
            yield from self._boot()
        while True:
            self._cpu = int(CPUS * self._random.random())
            thread, chance = self._running[self._cpu], self._random.random()
            if self._is_detailed and thread.tid:
                yield from self._work(thread)
            if chance < 0.2 and self._sleepers:
                yield self._wake(self._sleepers.pop(self._random.randrange(len(self._sleepers))))
            elif chance < 0.3 or not thread.tid:
                yield from [self._switch(_RUNNABLE)] if self._queues[self._cpu] else ()
            elif thread.parent:
                yield from self._run_command(thread, thread.parent)
            elif thread.name == b"build.sh":
                yield from self._run_script(thread)
            else:
                yield self._sleep(thread)

    def _event(self, tracepoint: Tracepoint, *fields: int | bytes) -> Event:
        self._now += 1000 + int(self._random.expovariate(1 / 30_000))
        thread = self._running[self._cpu]
        return Event(self._now, self._cpu, thread.pid, thread.tid, thread.name, tracepoint, fields)

    def _boot(self) -> Iterator[Event]:
        self._queues[0].append(init := _Thread(1, 1, b"init"))
        yield self._switch(_RUNNABLE)
        for number in range(_INITCALLS):
            yield self._event(points.INITCALL, b"driver%d_init" % number)
            yield self._event(points.INITCALL_END, b"driver%d_init" % number, 0)
        yield self._sleep(init)

    def _work(self, thread: _Thread) -> Iterator[Event]:
        """A call that it began in its last turn ends, and now and then a span begins or ends."""
        randrange = self._random.randrange
        if thread.call is not None:
            yield self._event(points.EXIT, thread.call, randrange(-2, 4096))
        if thread.spans and self._random.random() < 0.6:
            yield self._event(points.MARKER, b"E|%d|%s" % (thread.pid, thread.spans.pop()))
        elif not thread.parent:
            thread.spans.append(b"request %d" % randrange(self._now >> 18 | 1))
            yield self._event(points.MARKER, b"B|%d|%s" % (thread.pid, thread.spans[-1]))
        thread.call = self._random.choice(_CALLS)
        if thread.call == _WRITE:
            yield self._event(points.WRITE, randrange(3, 40), randrange(4096))
        else:
            yield self._event(points.ENTER, thread.call, randrange(3, 40), randrange(10**9), randrange(4096))

    def _wake(self, thread: _Thread, tracepoint: Tracepoint = points.WAKING) -> Event:
        cpu = self._random.randrange(CPUS)
        self._queues[cpu].append(thread)
        return self._event(tracepoint, thread.name, thread.tid, thread.priority, cpu)

    def _switch(self, state: int) -> Event:
        queue, old = self._queues[self._cpu], self._running[self._cpu]
        new = queue.popleft() if queue else self._idle[self._cpu]
        fields: Fields = (old.name, old.tid, old.priority, state, new.name, new.tid, new.priority)
        event = self._event(points.SWITCH, *fields)
        self._running[self._cpu] = new
        if state == _RUNNABLE and old.tid:
            queue.append(old)
        return event

    def _sleep(self, thread: _Thread) -> Event:
        self._sleepers.append(thread)
        return self._switch(_UNINTERRUPTIBLE if self._random.random() < 0.2 else _ASLEEP)

    def _run_script(self, script: _Thread) -> Iterator[Event]:
        pid = next(self._ids)
        child = _Thread(pid, pid, script.name, parent=script, sleeps_left=int(self._random.random() < 0.65))
        yield self._event(points.FORK, script.name, script.tid, child.name, pid)
        yield self._wake(child, points.WAKING_NEW)
        yield self._switch(_ASLEEP)

    def _run_command(self, thread: _Thread, script: _Thread) -> Iterator[Event]:
        if thread.name == script.name:
            thread.name = self._random.choice(_PROGRAMS)
            yield self._event(points.EXEC, b"/usr/bin/" + thread.name, thread.pid, thread.pid)
        elif thread.sleeps_left:
            thread.sleeps_left -= 1
            yield self._sleep(thread)
        else:
            yield self._wake(script)
            yield self._switch(_DEAD)


def forking(seed: int, events: int) -> Iterator[Event]:
    """Scheduling alone, with a new process for about every 27 events."""
    return islice(_Device(seed, is_detailed=False).events(), events)


def detailed(seed: int, events: int) -> Iterator[Event]:
    """A boot, with system calls, and with spans of which most have a name of their own."""
    for number, event in enumerate(_Device(seed, is_detailed=True).events()):
        yield event
        if number >= events and event.tracepoint is points.FORK:
            yield event._replace(time=event.time + 1000, tracepoint=points.MARKER, fields=(b"boot finished",))
            return


def with_symptoms(seed: int, events: int) -> Iterator[Event]:
    """The same device, on which threads also take pages, dirty files and are woken by timers. Spans repeat."""
    chance, live, pages = random.Random(seed), list[int](), count(1000)
    for event in detailed(seed, events // 2):
        point, fields = event.tracepoint, event.fields
        before = partial(event._replace, time=event.time - 500)
        if point is points.MARKER and isinstance(fields[0], bytes):
            event = event._replace(fields=(fields[0].partition(b" ")[0],))
        elif point is points.WAKING:
            yield before(tracepoint=points.TIMER, fields=(chance.choice([b"hrtimer_wakeup", b"tick_sched_timer"]),))
        elif point is points.ENTER:
            live += islice(pages, 2)
            yield from (before(tracepoint=points.PAGE_ALLOC, fields=(page, 0)) for page in live[-2:])
            yield before(tracepoint=points.PAGE_FREE, fields=(live.pop(chance.randrange(len(live))), 0))
        elif point is points.EXIT and fields[0] == _WRITE:
            inode = event.tid * 40 + chance.randrange(40)
            yield from (before(tracepoint=points.DIRTY, fields=(inode, next(pages))) for _ in range(4))
            yield before(tracepoint=points.WRITTEN, fields=(inode, chance.randrange(5)))
        yield event
