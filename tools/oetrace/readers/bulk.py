"""Read many values at once from anywhere in a buffer."""

import numpy as np
from numpy.typing import DTypeLike

from oetrace.model.table import Column


class Buffer:
    """The caller checks which positions are inside their records. One past the end reads the buffer's last bytes."""

    def __init__(self, content: bytes, order: str) -> None:
        self.content, self.order = content, order

    def records(self, positions: Column, dtype: DTypeLike) -> Column:
        """One value of the type at each position, whatever its alignment."""
        size = np.dtype(dtype).itemsize
        content = self.content.ljust(size, b"\0")
        everywhere = np.ndarray(len(content) - size + 1, f"V{size}", content, strides=(1,))
        return np.asarray(everywhere[np.minimum(positions, len(everywhere) - 1)].view(dtype))

    def numbers(self, positions: Column, code: str) -> Column:
        """`code` is as numpy's, such as u4."""
        return self.records(positions, self.order + code).astype(code, copy=False)

    def heads(self, positions: Column, size: int) -> "Heads":
        return Heads(self.records(positions, f"V{max(size, 1)}"), self.order)

    def pieces(self, starts: Column, ends: Column) -> list[bytes]:
        content = self.content
        return [content[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


class Heads:
    """The first bytes of many records. Fetching them together is quicker than fetching each field by itself."""

    def __init__(self, content: Column, order: str) -> None:
        self._content, self.order = content, order

    def field(self, offset: int, dtype: DTypeLike) -> Column:
        return self._content.getfield(dtype, offset).copy()

    def numbers(self, offset: int, code: str) -> Column:
        return self._content.getfield(self.order + code, offset).astype(code)
