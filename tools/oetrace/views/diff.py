"""Compare two profiles. They may be of different builds, so frames match by name, never by address."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from oetrace.symbolize.frames import Frame
from oetrace.views.result import Profile
from oetrace.views.weights import BYTES, NANOSECONDS

# What a compiler adds to its own variants of a function, differently in each build.
_CLONE = re.compile(r"(?:\.(?:cold|constprop|isra|part|lto_priv|llvm|localalias)(?:\.\d+)*)+$")


class Change(NamedTuple):
    function: str
    own_before: int
    own_after: int
    total_before: int
    total_after: int


@dataclass
class Comparison:
    before: Profile
    after: Profile

    @classmethod
    def of(cls, before: Profile, after: Profile) -> "Comparison":
        return cls(_comparable(before), _comparable(after))

    @property
    def is_absolute(self) -> bool:
        """Bytes and time mean the same in any recording. Samples are compared as shares, since its length varies."""
        return self.before.unit == self.after.unit and self.after.unit in (BYTES, NANOSECONDS)

    def changes(self) -> list[Change]:
        """Those whose own weight or share moved most come first."""
        (own_before, total_before), (own_after, total_after) = _weights(self.before), _weights(self.after)
        before, after = (1, 1) if self.is_absolute else (self.before.total or 1, self.after.total or 1)
        changes = [
            Change(name, own_before[name], own_after[name], total_before[name], total_after[name])
            for name in sorted(total_before.keys() | total_after.keys())
        ]
        return sorted(
            changes,
            key=lambda c: (
                -abs(c.own_after * before - c.own_before * after),
                -abs(c.total_after * before - c.total_before * after),
            ),
        )


def _comparable(profile: Profile) -> Profile:
    @cache
    def by_name(frame: Frame) -> Frame:
        unnamed = frame.module if frame.module.startswith("[") else f"[{frame.module}]"
        return frame._replace(function=_CLONE.sub("", frame.function) if frame.function else unnamed)

    return replace(
        profile, stacks=[stack._replace(frames=tuple(map(by_name, stack.frames))) for stack in profile.stacks]
    )


def _weights(profile: Profile) -> tuple[Counter[str], Counter[str]]:
    own: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for thread, frames, weight in profile.stacks:
        labels = [frame.label for frame in frames] or [thread.name]
        own[labels[-1]] += weight
        total.update(dict.fromkeys(labels, weight))
    return own, total
