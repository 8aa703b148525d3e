"""The heaviest threads, functions and stacks of a profile."""

from collections import Counter, defaultdict
from typing import NamedTuple

from oetrace.model.trace import Thread
from oetrace.symbolize.frames import Frame
from oetrace.views.findings import Stack
from oetrace.views.profile import Profile


class FunctionWeight(NamedTuple):
    frame: Frame  # At its heaviest line.
    own: int  # With it as the leaf.
    total: int  # With it anywhere in the stack, however often.


def threads(profile: Profile) -> list[tuple[Thread, int]]:
    weights: Counter[Thread] = Counter()
    for stack in profile.stacks:
        weights[stack.thread] += stack.weight
    return weights.most_common()


def functions(profile: Profile) -> list[FunctionWeight]:
    own: Counter[tuple[str, str]] = Counter()
    total: Counter[tuple[str, str]] = Counter()
    places: dict[tuple[str, str], Counter[Frame]] = defaultdict(Counter)
    for _, frames, weight in profile.stacks:
        for key, frame in {(frame.label, frame.module): frame for frame in frames}.items():
            total[key] += weight
            places[key][frame] += weight
        if frames:
            own[frames[-1].label, frames[-1].module] += weight
    ranked = sorted(total, key=lambda key: (-own[key], -total[key], key))
    return [FunctionWeight(_heaviest_line(places[key]), own[key], total[key]) for key in ranked]


def _heaviest_line(frames: Counter[Frame]) -> Frame:
    lines: Counter[tuple[str | None, int | None]] = Counter()
    for frame, weight in frames.items():
        lines[frame.file, frame.line] += weight
    return max(frames, key=lambda frame: (lines[frame.file, frame.line], frames[frame]))


def stacks(profile: Profile) -> list[Stack]:
    """Those with the same thread name and functions count as one, which is shown with its heaviest lines."""
    groups: dict[tuple[str, ...], list[Stack]] = defaultdict(list)
    for stack in profile.stacks:
        groups[(stack.thread.name, *[frame.label for frame in stack.frames])].append(stack)
    merged = [
        max(group, key=lambda stack: stack.weight)._replace(weight=sum(stack.weight for stack in group))
        for group in groups.values()
    ]
    return sorted(merged, key=lambda stack: -stack.weight)
