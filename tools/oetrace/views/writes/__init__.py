"""Which file and which line cause the bytes that reach a disk."""
