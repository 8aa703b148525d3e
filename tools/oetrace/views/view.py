"""What a view is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from oetrace.model.trace import Trace
from oetrace.session import Part
from oetrace.views.cells import Listing, TextTable
from oetrace.views.result import Profile
from oetrace.views.weights import Weights


@dataclass(frozen=True)
class View:
    name: str
    has_data: Callable[[Trace], bool]
    weigh: Callable[[Part], Weights]
    tables: Callable[[Profile, int], list[TextTable]]  # With at most that many rows each.
    highlights: Callable[[Profile], Iterable[str]] = lambda _: ()  # A sentence or two for the HTML report.
    listings: Callable[[Profile, int], list[Listing]] | None = None  # In place of the heaviest stacks.
    suits: Callable[[Trace], bool] = lambda _: True  # If not, it is the default only where no other has data.
    answer: Callable[[Profile], Iterable[str]] = lambda _: ()  # The sentences with which every report starts.
    adds_to_a_page: Callable[[Trace], bool] = lambda _: True  # Where it has data, and another view is asked for.
