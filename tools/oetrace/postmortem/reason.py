"""What the examination of a core finds."""

import re
from typing import NamedTuple

_LEADING_WORDS = re.compile(r"(?:[A-Za-z]+(?::? |:?$)){0,2}")
_LONGEST_QUOTE = 300


class Reason(NamedTuple):
    """The fields are those of a `Crash`."""

    cause: str
    fault: str
    fault_detail: str = ""
    message: str = ""
    address: int | None = None
    reporting_sites: int = 0
    facts: dict[str, int | str] | None = None


def quoted(message: str) -> str:
    return f'"{one_line(message)}"'


def one_line(message: str) -> str:
    """As much as a sentence takes."""
    line = " ".join(message.split())
    return line if len(line) <= _LONGEST_QUOTE else f"{line[:_LONGEST_QUOTE]}…"


def leading_words(message: str) -> str:
    """The part of a message that is least likely to be data, which differs from one crash to the next."""
    found = _LEADING_WORDS.match(message)
    return found[0].strip(": ") if found else ""
