"""What a program writes to trace_marker in atrace's form, to mark its spans and to count."""

import math
import re
from typing import NamedTuple

from oetrace.model.fields import Value

# As the kernel's text names the event, and as binary traces do. Their text is in one of these fields.
MARKER_EVENTS, MARKER_FIELDS = "tracing_mark_write|print", ("buf", "text")
BEGIN, END, INSTANT, COUNT, BEGIN_ASYNC, END_ASYNC = "BEICSF"

# perf script and trace-cmd put the function that wrote it in front, or its address.
_WRITER = re.compile(r"^(?:tracing_mark_write|(?:0x)?[0-9a-f]+): ")
_PID = r"\|(?P<pid>\d{1,9})"
_NUMBER = r"[-+]?\d{1,30}(?:\.\d*)?(?:[eE][-+]?\d{1,3})?"
_FORMS = [
    re.compile(rf"(?P<letter>[BI]){_PID}\|(?P<name>.*)", re.DOTALL),
    re.compile(rf"(?P<letter>E)(?:{_PID})?(?:\|.*)?", re.DOTALL),
    re.compile(rf"(?P<letter>[CSF]){_PID}\|(?P<name>.*?)\|(?P<number>{_NUMBER})(?:\|.*)?", re.DOTALL),
]


class Marker(NamedTuple):
    letter: str
    pid: int
    name: str
    number: float  # A counter's value, or what tells an asynchronous span from others of its name.


def marker_in(text: str) -> Marker | None:
    """None for any other text."""
    text = _WRITER.sub("", text).rstrip("\n")
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = match.groupdict()
            number = float(parts.get("number", 0))
            marker = Marker(parts["letter"], int(parts["pid"] or 0), parts.get("name", ""), number)
            return marker if math.isfinite(number) else None
    return None


def marker_among(event: str, fields: dict[str, Value]) -> Marker | None:
    """Of an event of any kind."""
    if not re.fullmatch(MARKER_EVENTS, event):
        return None
    return next(filter(None, (marker_in(str(fields.get(name, ""))) for name in MARKER_FIELDS)), None)
