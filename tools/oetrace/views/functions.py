"""The funcgraph view: how often each function was called, and how long it took."""

from collections import Counter
from functools import cache

from oetrace.model.selection import Selection
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.findings import CallTime, Findings
from oetrace.views.weights import NANOSECONDS, Weights


def funcgraph_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, chosen = names.trace, selection.threads(names.trace)
    slices = trace.slices
    weights: Counter[tuple[int, int]] = Counter()
    calls: dict[str, CallTime] = {}

    @cache
    def call_at(stack: int) -> tuple[CallTime, bool]:
        """With whether it is inside another call of itself, whose time includes its own."""
        name, *callers = (names.site(site).frames[-1].label for site in trace.stacks[stack])
        return calls.setdefault(name, CallTime(name)), name in callers

    for thread, stack, duration, own in zip(slices.thread, slices.stack, slices.duration, slices.own, strict=True):
        if thread in chosen:
            weights[thread, stack] += own
            call, is_nested = call_at(stack)
            call.count += 1
            call.total += 0 if is_nested else duration
            call.own += own
            call.worst = max(call.worst, duration)
    findings = Findings(calls=sorted(calls.values(), key=lambda call: -call.total))
    is_kernel = all(names.site(trace.stacks[stack][0]).frames[0].is_kernel for _, stack in weights)
    return Weights(f"time in {'kernel ' * is_kernel}functions", NANOSECONDS, +weights, findings)
