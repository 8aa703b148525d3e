"""Merge stacks into the tree that the flame graph's script draws."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from oetrace.base.console import printable
from oetrace.model.table import Interned
from oetrace.symbolize.frames import Frame
from oetrace.views.result import Profile


def _kind(frame: Frame) -> str:
    return (
        "unnamed" if not frame.function else "kernel" if frame.is_kernel else "inlined" if frame.is_inlined else "user"
    )


def flame_tree(profiles: Sequence[Profile]) -> dict[str, Any]:
    """Nodes are flat and in preorder, since a stack may be deeper than a JSON parser can nest.

    A node is its depth, its index in `frames`, and its weight in each profile. A frame is a name, a kind and a place.
    """
    frames: Interned[tuple[str, str, str]] = Interned()
    nodes: list[list[int]] = [[0, frames.add(("all", "thread", "")), *[profile.total for profile in profiles]]]
    children: list[dict[str, int]] = [{}]

    @cache
    def describe(frame: Frame) -> int:
        line = f":{frame.line}" if frame.line else ""
        place = f"{frame.module}, {frame.file}{line}" if frame.file else frame.module
        return frames.add((printable(frame.label), _kind(frame), printable(place)))

    for column, profile in enumerate(profiles, 2):
        # The heaviest come first, so that a box shows the line of its heaviest stack.
        for thread, stack, weight in sorted(profile.stacks, key=lambda stack: -stack.weight):
            parent = 0
            for depth, frame in enumerate(
                [frames.add((printable(thread.name), "thread", "")), *map(describe, stack)], 1
            ):
                parent = children[parent].setdefault(frames[frame][0], len(nodes))
                if parent == len(nodes):
                    nodes.append([depth, frame] + [0] * len(profiles))
                    children.append({})
                nodes[parent][column] += weight

    ordered, pending = [], [0]
    while pending:
        ordered.append(nodes[index := pending.pop()])
        pending += [child for _, child in sorted(children[index].items(), reverse=True)]
    return {"units": [profile.unit for profile in profiles], "frames": frames, "nodes": ordered}
