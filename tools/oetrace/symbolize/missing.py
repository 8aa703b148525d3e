"""The fault of having no file or no address to take a name from."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from oetrace.base.errors import CheckFailedError

_Key = TypeVar("_Key", bound=Hashable)
_Found = TypeVar("_Found")


class MissingError(CheckFailedError):
    """Its message is the reason that a report gives for a frame without a name."""


def looked_up_once(look_up: Callable[[_Key], _Found]) -> Callable[[_Key], _Found]:
    """As functools.cache, but what is missing is not searched for again either."""
    found: dict[_Key, _Found] = {}
    reasons: dict[_Key, str] = {}

    def remembered(key: _Key) -> _Found:
        if key in found:
            return found[key]
        if key in reasons:
            raise MissingError(reasons[key])
        try:
            found[key] = look_up(key)
        except MissingError as error:
            reasons[key] = str(error)
            raise
        return found[key]

    return remembered
