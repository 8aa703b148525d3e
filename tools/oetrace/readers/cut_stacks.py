"""Where Perfetto's unwinder gives up, it puts a frame such as `ERROR INVALID_MAP` in place of the callers."""

import re
from collections import Counter

from oetrace.model.grouping import counts, distinct
from oetrace.model.trace import Trace

_ERROR = re.compile(r"ERROR ([A-Z_ ]+)")


def remove_error_frames(trace: Trace) -> None:
    """And say how many stacks of what was asked for are cut short."""
    errors = {
        index: error[1]
        for index, site in enumerate(trace.sites)
        if site.given and (error := _ERROR.fullmatch(site.given[0].function))
    }
    cut = {index: stack for index, stack in enumerate(trace.stacks) if stack and stack[-1] in errors}
    causes: Counter[str] = Counter()
    for (stack,), count in counts(trace.samples.stack[trace.asked_for()[trace.samples.thread]]).items():
        if stack in cut:
            causes[errors[cut[stack][-1]]] += count
    for heap in trace.heaps:
        causes.update(errors[cut[stack][-1]] for stack in distinct(heap.changes.stack) if stack in cut)
    trace.replace_stacks({index: trace.stacks.add(stack[:-1]) for index, stack in cut.items()})
    if causes:
        trace.warnings.append(
            f"{causes.total()} stacks are cut short, where Perfetto could not unwind further "
            f"({', '.join(cause for cause, _ in causes.most_common())})"
        )
