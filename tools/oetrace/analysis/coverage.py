"""How many frames have a name, and why the others have none."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from oetrace.symbolize.frames import Symbolizer


@dataclass
class Coverage:
    """A frame counts once for each sample that it is in, and together with the functions inlined into it."""

    frames: int = 0
    unnamed: Counter[tuple[str, str]] = field(default_factory=Counter)  # By module and reason.
    limitations: dict[str, str] = field(default_factory=dict)  # Why a module's names lack lines.

    @property
    def named(self) -> int:
        return self.frames - self.unnamed.total()

    def add(self, names: Symbolizer, stack_counts: Mapping[int, int]) -> None:
        site_counts: Counter[int] = Counter()
        for stack, count in stack_counts.items():
            for site in names.trace.stacks[stack]:
                site_counts[site] += count
        self.frames += site_counts.total()
        binaries = {}
        for site, count in site_counts.items():
            frames, reason, binary = names.site(site)
            if reason:
                self.unnamed[frames[0].module, reason] += count
            elif binary:
                binaries[binary] = frames[0].module
        self.limitations.update((module, why) for binary, module in binaries.items() if (why := binary.limitation()))

    def summary(self) -> str:
        if not self.frames:
            return "There are no stack frames to name."
        # Rounded down, so that 100 % means all.
        return f"{1000 * self.named // self.frames / 10:.1f} % of frames named ({self.named} of {self.frames})"

    def explanations(self) -> list[str]:
        """One for each reason, with the modules that it applies to."""
        modules: dict[str, list[str]] = {}
        for (module, reason), count in self.unnamed.most_common():
            modules.setdefault(reason, []).append(f"{module} ({count} unnamed)")
        for module, reason in sorted(self.limitations.items()):
            modules.setdefault(f"lines or inlined functions are missing, since {reason}", []).append(module)
        return [f"{', '.join(names)}: {reason}" for reason, names in modules.items()]
