"""A place in code that a line of a log tells of."""

import enum
from typing import NamedTuple

from oetrace.model.code import Location, Logged, Mapping, Site
from oetrace.model.trace import Trace

HEX = "[0-9a-f]{1,16}"


class Role(enum.Enum):
    FRAME = enum.auto()  # The next of a stack.
    FIRST_FRAME = enum.auto()
    PROGRAM_COUNTER = enum.auto()  # Of the fault. The stack that follows may have it again.
    LINK_REGISTER = enum.auto()  # At the fault. The stack that follows may lack it.
    ASIDE = enum.auto()  # A link register that adds nothing, a leftover on the stack, or where a lock was taken.


class Mention(NamedTuple):
    column: int
    role: Role
    mapping: Mapping
    address: int
    logged: Logged
    function: str = ""  # As the log has it.

    @property
    def place(self) -> tuple[str, int]:
        return self.function, self.address

    def site_in(self, trace: Trace) -> int:
        given = (Location(self.function),) if self.function else ()
        return trace.sites.add(Site(trace.mappings.add(self.mapping), self.address, given, self.logged))
