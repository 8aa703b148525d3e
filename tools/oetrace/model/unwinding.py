"""What a reader needs of an unwinder. It is handed in, since unwinding takes the store and readers know of none."""

from collections.abc import Callable
from typing import Protocol

from oetrace.model.address_space import AddressSpace
from oetrace.model.trace import Trace
from oetrace.readers.perf.samples import UserState


class Unwinder(Protocol):
    def from_dump(self, space: AddressSpace, time: int, state: UserState) -> list[int]:
        """The sites of a user stack, leaf first, from its registers and a copy of its top."""

    def from_frame_pointers(
        self, space: AddressSpace, time: int, sites: list[int], state: UserState | None
    ) -> list[int]:
        """The kernel's walk of a user stack, with the caller put back that a leaf without a frame hides."""

    def warnings(self) -> list[str]:
        """Why stacks are incomplete, and what to do about it."""


UnwinderFactory = Callable[[Trace], Unwinder]
