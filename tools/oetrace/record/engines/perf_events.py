"""What perf records beside probes, how often, and with which stacks."""

import re
from collections.abc import Iterator

from oetrace.record.request import Request
from oetrace.record.sources.kernel_events import SAMPLES

DEFAULT_FREQUENCY = 999  # Not 1000, which would keep step with the timer tick.
# The timer, not the cycle counter, whose interrupt many boards leave unconnected.
_TIMER = "cpu-clock"
_NO_STACK = "/call-graph=no/"
# Each of these that perf itself caused would give it more to write.
_SPARING_PERF = re.compile(r"(raw_)?syscalls/.*|kmem/.*alloc.*|writeback/writeback_dirty.*")


def _at_frequency(counter: str, frequency: int) -> str:
    """For one among tracepoints, each of which is recorded every time."""
    if re.search(r"[/,](period|freq)=", counter) or counter.startswith("mem:"):
        return counter
    if with_terms := re.fullmatch(r"([^/]+/[^/]+)(/\w*)", counter):
        return f"{with_terms[1]},freq={frequency}{with_terms[2]}"
    name, _, modifiers = counter.partition(":")
    return f"{name}/freq={frequency}/{modifiers}"


def counter_options(request: Request) -> list[str]:
    frequency = request.frequency or DEFAULT_FREQUENCY
    if request.only_samples and (request.frequency or not request.tracepoints):
        counters, rate = request.counters if request.events else [_TIMER], ["-F", str(frequency)]
    else:
        beside = [f"{_TIMER}:I"] if request.has(SAMPLES) and not request.only_samples else []
        counters = [
            counter + (_NO_STACK if request.tracepoints and not source.has_stacks else "")
            for source in request.sources("perf")
            for counter in source.counters
        ]
        counters += [_at_frequency(counter, frequency) for counter in [*beside, *request.counters]]
        rate = ["-c", "1"]
    data = ["--data"] if any(source.names_mapped_files for source in request.sources("perf")) else []
    return [*(word for counter in counters for word in ("-e", counter)), *rate, *data]


def tracepoint_lines(request: Request) -> Iterator[str]:
    """Each has GROUP/NAME, perf's name with its terms, whether to leave perf itself out, and any filter."""
    sources, with_stacks = request.sources("perf"), {*request.stacks_at, *request.tracepoints}
    stacks_if = dict(pair for source in sources for pair in source.stacks_if)
    only_if = dict(pair for source in sources for pair in source.only_if)
    no_stack = _NO_STACK if request.has_stacks("perf") else ""
    for event in dict.fromkeys([*request.preset_tracepoints("perf"), *request.tracepoints]):
        if event in request.tracepoints:
            forms = [(request.terms.get(event, ""), "")]
        elif event in stacks_if:
            forms = [("", stacks_if[event]), (no_stack, f"!({stacks_if[event]})")]
        else:
            forms = [("" if event in with_stacks else no_stack, only_if.get(event, ""))]
        spares_perf = "yes" if _SPARING_PERF.fullmatch(event) else "no"
        for terms, condition in forms:
            yield f"{event} {event.replace('/', ':')}{terms} {spares_perf} {condition}"
