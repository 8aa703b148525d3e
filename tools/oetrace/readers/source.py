"""What a reader is given."""

from dataclasses import dataclass, field

from oetrace.codecs.recording import Facts
from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory


@dataclass
class Source:
    """All but the file itself."""

    trace: Trace  # To fill.
    file_name: str  # Without its folder.
    unwinders: UnwinderFactory
    facts: Facts = field(default_factory=lambda: Facts("", "", []))  # Of the recording that the file is in, if any.
    symbols: bytes = b""  # Likewise, of the bundle.
