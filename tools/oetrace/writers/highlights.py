"""A report's answer in a sentence or two, for the top of the page."""

from collections.abc import Iterator

from oetrace.views import ranking
from oetrace.views.profile import Profile
from oetrace.writers.cells import amount, milliseconds, share
from oetrace.writers.finding_tables import extent_of, heap_parts, place_of, waker_of


def highlights(profile: Profile) -> Iterator[str]:
    found = profile.findings
    if found.cpus:
        busy, idle = (sum(times) for times in zip(*(cpu[1:3] for cpu in found.cpus), strict=True))
        yield f"The processors were {share(busy, busy + idle)} busy."
    if found.thread_times:
        busiest, latest = found.process_times[0], max(found.thread_times, key=lambda task: task.worst_latency)
        yield f"{busiest.name} ran longest, {milliseconds(busiest.running)} ms."
        if latest.wakeups:
            yield f"The worst wake-up latency was {milliseconds(latest.worst_latency)} ms, in {latest.name}."
    for wait in found.waits[:3]:
        where, waker = place_of(wait.frames), waker_of(wait)
        extent = extent_of(wait) if wait.total is None else f"{milliseconds(wait.total)} ms"
        yield f"{wait.thread.name} waited {extent}{where and f' in {where}'}{waker and f', and was woken by {waker}'}."
    for measure, moment in (("peak", "at its peak"), ("leaks", "at the end")):
        for (process, where), size in heap_parts(found.heaps, measure).most_common(1):
            yield f"The largest part of the heap of {process} {moment} was {amount(size, profile.unit)} from {where}."
    if profile.view in ("cpu", "funcgraph"):
        for frame, own, _ in ranking.functions(profile)[:1]:
            yield f"{frame.label} itself took the most, {share(own, profile.total)}."
