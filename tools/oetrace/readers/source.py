"""What a reader is given."""

from dataclasses import dataclass, field

from oetrace.model.trace import Trace
from oetrace.model.unwinding import UnwinderFactory


@dataclass
class Source:
    """All but the file itself."""

    trace: Trace  # To fill.
    file_name: str  # Without its folder.
    unwinders: UnwinderFactory
    wants_crashes: bool = False
    symbols: bytes = b""  # Of the bundle that the file is in, if any.
    side_files: dict[str, bytes] = field(default_factory=dict)  # Likewise, of the recording.
