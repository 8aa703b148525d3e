"""What a view is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from oetrace.model.trace import Trace
from oetrace.results.cells import Listing, TextTable
from oetrace.results.profile import Profile
from oetrace.results.result import Result
from oetrace.results.weights import Weights
from oetrace.session import Part
from oetrace.symbolize.frames import Frame, Symbolizer

_Found = TypeVar("_Found", bound=Result)


class Measure(NamedTuple):
    """A further way to weigh a view's stacks, which the page offers."""

    label: str
    profile: Profile
    option: tuple[str, ...] = ()  # With which the command weighs so.


class Curve(NamedTuple):
    """Bytes over time."""

    title: str
    points: list[tuple[int, int]]
    peak: tuple[int, int]
    has_times: bool  # Else each time is the number of a dump.
    is_stepped: bool  # Nothing changes between two points. Else nothing is known there.


class Pinpoint(NamedTuple):
    """The code behind a finding of `why`, from the second recording that it made."""

    clause: str  # For the end of the finding's sentence.
    frames: tuple[Frame, ...]
    subject: str = ""  # The service or the process.


@dataclass(frozen=True)
class Page(Generic[_Found]):
    """What the HTML report needs to know of a view."""

    activity: str | None = ""  # What the strip on top calls the weights. None if it should show running time.
    leads_with_stacks: bool = False  # Its listings are the answer, and come before the flame graph.
    idle_leaf: str = ""  # The graph leaves out the stacks that end in this, until they are asked for.
    fits: Callable[[Trace], bool] = lambda _: True  # Whether it gets a tab where another view is asked for.
    measures: Callable[[_Found, Profile], dict[str, Measure]] = lambda _, __: {}
    curves: Callable[[_Found], list[Curve]] = lambda _: []


@dataclass(frozen=True)
class View(Generic[_Found]):
    name: str
    result: type[_Found]
    has_data: Callable[[Trace], bool]
    weigh: Callable[[Part], Weights]
    answer: Callable[[_Found, Profile], Iterable[str]]  # The sentences with which every report starts.
    tables: Callable[[_Found, Profile, int], list[TextTable]]  # With at most that many rows each.
    listings: Callable[[_Found, Profile, int], list[Listing]] | None = None  # In place of the heaviest stacks.
    suits: Callable[[Trace], bool] = lambda _: True  # If not, it is the default only where no other has data.
    headline: Callable[[_Found, Profile], str] | None = None  # In place of the total with its subject.
    subject: Callable[[_Found, Profile], str] = lambda _, profile: profile.subject  # Once all inputs are added up.
    appendix: Callable[[_Found], Iterable[str]] = lambda _: ()  # Lines at the end of the text report.
    worst: Callable[[_Found], tuple[str, int]] | None = None  # What a budget is for, where the total means little.
    distinct: Callable[[Sequence[Symbolizer]], list[Symbolizer]] = list  # The inputs without what they repeat.
    # Takes what the finding is about: a kind of memory or of wait, or a command.
    pinpoint: Callable[[_Found, Profile, str], Pinpoint | None] = lambda *_: None
    page: Page[_Found] = field(default_factory=Page)
