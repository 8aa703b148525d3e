"""The shapes of a heap's curve in the HTML report."""

from typing import Any

from oetrace.base.console import printable
from oetrace.views.cells import duration
from oetrace.views.findings import HeapUse

WIDTH, HEIGHT = 1000, 180
_TICKS = 5


def curve_of(use: HeapUse) -> dict[str, Any]:
    """In the units of an SVG whose plot is WIDTH by HEIGHT."""
    first = 0 if use.has_times else use.curve[0][0]
    length, top = max(1, use.curve[-1][0] - first), max(1, use.peak_bytes)

    def point(time: int, size: int) -> tuple[float, float]:
        return round(WIDTH * (time - first) / length, 1), round(HEIGHT * (1 - size / top), 1)

    # Between two dumps nothing is known, so they are joined directly. Between two allocations nothing changes.
    steps = [f"L{x} {y}" if use.dumps else f"H{x}V{y}" for x, y in (point(*entry) for entry in use.curve)]
    times = sorted({first + length * tick // _TICKS for tick in range(_TICKS + 1)})
    return {
        "title": printable(" ".join(filter(None, [use.thread.process, str(use.thread.pid or ""), use.name]))),
        "path": f"M0 {HEIGHT}{''.join(steps)}H{WIDTH}V{HEIGHT}Z",
        "peak": point(use.peak_time, use.peak_bytes),
        "peakBytes": use.peak_bytes,
        "times": [(point(time, 0)[0], duration(time) if use.has_times else f"dump {time}") for time in times],
        "sizes": [(point(0, size)[1], _size(size)) for size in (0, top // 2, top)],
    }


def _size(size: int) -> str:
    return f"{size / 2**20:.4g} MiB" if size >= 2**20 else f"{size / 2**10:.4g} KiB" if size else "0"
