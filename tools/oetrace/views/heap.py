"""The heap view: live bytes over time, the peak, what was never freed, and growth."""

from bisect import bisect_right
from collections import Counter
from itertools import accumulate, islice

from oetrace.base.errors import OetraceError
from oetrace.model.selection import Selection
from oetrace.model.trace import Heap
from oetrace.symbolize.frames import Symbolizer
from oetrace.views.findings import Findings, HeapUse, Stack
from oetrace.views.weights import BYTES, Weights

_CURVE_POINTS = 500
_SUBJECTS = {
    "peak": "heap live at its peak",
    "leaks": "heap still live at the end",
    "allocated": "heap allocated in all",
    "growth": "heap growth from {:g} to {:g}",
}


def heap_view(names: Symbolizer, selection: Selection) -> Weights:
    trace, chosen = names.trace, selection.threads(names.trace)
    weights: Counter[tuple[int, int]] = Counter()
    findings, stacks = Findings(), set[int]()
    heaps = [heap for heap in trace.heaps if heap.thread in chosen]
    for heap in heaps:
        use, measures = _use_of(heap, names)
        findings.heaps.append(use)
        stacks |= measures["allocated"].keys()
        sizes = _growth(heap, *selection.between) if selection.between else measures[selection.measure]
        weights.update({(heap.thread, stack): size for stack, size in sizes.items()})
    findings.heaps.sort(key=lambda use: -use.peak_bytes)
    subject = _SUBJECTS[selection.measure].format(*selection.between or ())
    if selection.between and all(use.has_times for use in findings.heaps):
        subject += " s"
    if selection.measure == "peak" and not selection.between and len(heaps) > 1:
        subject = f"heap, summed over the peaks of {len(heaps)} heaps"
    notes = []
    if any(heap.dumps and not heap.is_dumped_at_peak for heap in heaps):
        notes.append(f"the peak of {trace.name} is only its largest dump: a higher one between dumps is not seen")
        if selection.measure == "peak":
            subject += ", which is only the largest dump"
    return Weights(subject, BYTES, weights, findings, notes, stacks)


def moments(heap: Heap) -> tuple[list[int], list[int]]:
    """For each moment at which the heap is known: how many changes lead up to it, and the bytes live."""
    live = list(accumulate(heap.size, initial=0))
    rows = [dump.rows for dump in heap.dumps] or list(range(len(live)))
    return rows, [live[row] for row in rows] if heap.dumps else live


def _live_after(heap: Heap, rows: int) -> Counter[int]:
    sizes: Counter[int] = Counter()
    for stack, size in islice(zip(heap.stack, heap.size, strict=True), rows):
        sizes[stack] += size
    return +sizes


def _times(heap: Heap) -> list[int]:
    """Of each moment, from the start."""
    if heap.dumps:
        return [dump.time - heap.start if heap.has_times else dump.number for dump in heap.dumps]
    return [0, *(time - heap.start for time in heap.time)]


def _use_of(heap: Heap, names: Symbolizer) -> tuple[HeapUse, dict[str, Counter[int]]]:
    (rows, live), times, thread = moments(heap), _times(heap), names.trace.threads[heap.thread]
    peak = live.index(max(live))
    allocated: Counter[int] = Counter()
    for stack, size in zip(heap.stack, heap.size, strict=True):
        if size > 0:
            allocated[stack] += size
    leaks = _live_after(heap, rows[-1])
    recorders_bytes = leaks.pop(names.trace.recorder_stack(), 0)
    measures = {"peak": _live_after(heap, rows[peak]), "leaks": leaks, "allocated": allocated}
    curve = _curve(times, live) + [(heap.end - heap.start, live[-1])] * (heap.end - heap.start > times[-1])
    named = {
        measure: [Stack(thread, names.stack(stack), size) for stack, size in sizes.most_common()]
        for measure, sizes in measures.items()
    }
    use = HeapUse(
        thread=thread,
        name=heap.name,
        has_times=heap.has_times,
        allocations=sum(count for count in heap.count if count > 0),
        allocated_bytes=allocated.total(),
        peak_bytes=live[peak],
        peak_time=times[peak],
        peak_dump=heap.dumps[peak].number if heap.dumps else None,
        dumps=len(heap.dumps),
        end_bytes=live[-1] - recorders_bytes,
        curve=curve,
        **named,
    )
    return use, measures


def _curve(times: list[int], live: list[int]) -> list[tuple[int, int]]:
    """Of each stretch of time, its highest point and its last."""
    points: list[tuple[int, int]] = []
    step, first = times[-1] // _CURVE_POINTS, 0
    while first < len(times):
        end = max(first + 1, bisect_right(times, times[first] + step, first))
        highest = max(range(first, end), key=live.__getitem__)
        points += [(times[index], live[index]) for index in sorted({highest, end - 1})]
        first = end
    return points


def _growth(heap: Heap, start: float, end: float) -> Counter[int]:
    """Of the stacks that grew."""
    (rows, _), times, scale = moments(heap), _times(heap), 10**9 if heap.has_times else 1
    length = max(times[-1], heap.end - heap.start)
    if start * scale > length:
        ending = f"{length / scale:g} s" if heap.has_times else f"dump {length}"
        raise OetraceError(f"--between starts after the end of the heap's recording, which is {ending}")
    before, after = ([0, *rows][bisect_right(times, round(moment * scale))] for moment in (start, end))
    return _live_after(heap, after) - _live_after(heap, before)
