"""Google's message classes, and their text fields as text."""

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

__all__ = ["OWN_SPANS", "FrameKey", "protos", "raw", "text"]

FrameKey = tuple[str, bytes, int]  # What Perfetto matches symbols by: a path, a raw Build ID and a rel_pc.
OWN_SPANS = "the program's spans"  # In a bundle, the name of their track under a thread that has system calls too.


def text(value: str | bytes) -> str:
    """A string field comes back as bytes where it is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def raw(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value
