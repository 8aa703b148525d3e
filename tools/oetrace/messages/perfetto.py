"""Google's message classes, and their text fields as text."""

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

__all__ = ["protos", "raw", "text"]


def text(value: str | bytes) -> str:
    """A string field comes back as bytes where it is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def raw(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value
