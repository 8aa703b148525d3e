"""What a trace's stacks say, worked out once for each."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from oetrace.analysis.places import own_frames, place_of
from oetrace.symbolize.frames import Frame, Symbolizer


class Code(NamedTuple):
    place: str
    frames: tuple[Frame, ...]  # Root first.
    share: float  # That its function has of all the stacks that it was chosen from.

    @property
    def clause(self) -> str:
        """For the end of a sentence."""
        if not self.place:
            return ""
        return f", in {self.place}" if self.share >= 0.5 else f", the most in {self.place} ({100 * self.share:.0f} %)"


NO_CODE = Code("", (), 0)


def functions_called(*patterns: str) -> re.Pattern[str]:
    """Searches the result of `StackNames.kernel`. A function may have underscores in front, and a compiler's suffix."""
    return re.compile(rf"(?:^| )_*(?:{'|'.join(patterns)})(?:[. ]|$)")


class StackNames:
    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self.frames = cache(symbolizer.stack)
        self.place = cache(lambda stack: place_of(self.frames(stack)))
        self.kernel = cache(self._kernel)

    def _kernel(self, stack: int) -> str:
        """Returns the kernel's functions in it, leaf first, with spaces between."""
        sites = (self._symbolizer.site(site).frames for site in self._symbolizer.trace.stacks[stack])
        return " ".join(frame.label for frames in takewhile(lambda own: own[0].is_kernel, sites) for frame in frames)

    def heaviest(self, weights: Iterable[tuple[int, int]]) -> Code:
        """Takes stacks with their weights. Returns the heaviest line of the heaviest function of the user's own."""
        functions, places, stacks = Counter[str](), Counter[tuple[str, str]](), Counter[tuple[str, int]]()
        for stack, weight in weights:
            if place := self.place(stack):
                own = own_frames(self.frames(stack))
                function = own[-1].label if own else place
                functions[function] += weight
                places[function, place] += weight
                stacks[place, stack] += weight
        for function, weight in functions.most_common(1):
            place = next(place for (its_function, place), _ in places.most_common() if its_function == function)
            stack = next(stack for (its_place, stack), _ in stacks.most_common() if its_place == place)
            return Code(place, self.frames(stack), weight / (functions.total() or 1))
        return NO_CODE
