"""A copy of /proc/kallsyms. It has no sizes, so a name holds only where its neighbours show that it must."""

import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from oetrace.base import compression
from oetrace.base.errors import OetraceError
from oetrace.codecs.recording import MAX_TEXT_BYTES
from oetrace.model.code import Kernel
from oetrace.symbolize.return_points import RETURN_POINTS

_SYMBOL = r"^[ \t]*([0-9a-fA-F]{8}|[0-9a-fA-F]{16}) +(\S) +([^\s\[]+)(?:[ \t]+\[(\S+)\])?[ \t]*$"
_LINE = re.compile(rf"{_SYMBOL}|^[ \t]*(\S.*)$", re.MULTILINE)
# The kernel prints on a serial console whenever it likes, also in the middle of a line.
_KERNEL_MESSAGE = re.compile(r"\[ *\d+\.\d{6}\].*\n")
_PAGE = 0x1000
_TEXT_BOUNDS = (("_stext", "_etext"), ("_sinittext", "_einittext"))


class KernelSymbol(NamedTuple):
    address: int
    name: str
    module: str  # Empty in the kernel itself.
    is_code: bool


def _decoded(text: bytes) -> str:
    """A copy from a serial console has carriage returns."""
    return _KERNEL_MESSAGE.sub("", re.sub(r"\r+\n?", "\n", text.decode("utf-8-sig", errors="replace")))


def looks_like_kallsyms(text: bytes) -> bool:
    return re.search(_SYMBOL, _decoded(text[: 1 << 16]), re.MULTILINE) is not None


def _preference(symbol: KernelSymbol) -> tuple[bool, bool, int]:
    """A function before the linker's marks, such as __irqentry_text_start, that share its address."""
    name = symbol.name
    is_mark = name in ("_text", "_stext", "_sinittext") or name.endswith(("_text_start", "_text_end"))
    return not symbol.is_code, is_mark, len(name) - len(name.lstrip("_"))


def _parse(text: str) -> tuple[list[KernelSymbol], int, set[KernelSymbol]]:
    """The symbols, how many lines among them are damaged, and the symbols that may hide one that was lost there."""
    lines = _LINE.findall(text)
    width = max((len(digits) for digits, *_ in lines), default=0)
    symbols: list[KernelSymbol] = []
    gaps: list[int] = []  # For each damaged line, how many symbols come before it.
    for digits, kind, name, module, _ in lines:
        if not digits or len(digits) != width:
            gaps.append(len(symbols))
        elif not name.startswith((".L", "$")):
            symbols.append(KernelSymbol(int(digits, 16), name, module, kind in "tTwW"))
    gaps = [gap for gap in gaps if 0 < gap < len(symbols)]  # The others are the terminal's, such as its prompt.
    # The kernel's own symbols are in order of address. A module's are not, so any of them may be next to the lost one.
    addresses = {symbols[gap - 1].address for gap in gaps}
    modules = {symbol.module for gap in gaps for symbol in symbols[gap - 1 : gap + 1]} - {""}
    unsure = (
        {symbol for symbol in symbols if symbol.address in addresses or symbol.module in modules} if gaps else set()
    )
    return symbols, len(gaps), unsure


class Kallsyms:
    def __init__(self, text: bytes) -> None:
        best: dict[int, KernelSymbol] = {}
        self.addresses: dict[str, int] = {}  # Of the kernel's own symbols.
        symbols, self.damaged_lines, self._unsure = _parse(_decoded(text))
        for symbol in symbols:
            _, name, module, _ = symbol
            if symbol.address:
                rival = best.setdefault(symbol.address, symbol)
                if rival is not symbol and _preference(symbol) < _preference(rival):
                    best[symbol.address] = symbol
                if not module:
                    self.addresses[name] = symbol.address
        self._starts = sorted(best)
        self._symbols = [best[start] for start in self._starts]
        known = self.addresses
        self._return_points = {known[name] for name in RETURN_POINTS & known.keys()}
        self._text = [range(known[first], known[last]) for first, last in _TEXT_BOUNDS if {first, last} <= known.keys()]

    def why_unfit(self, kernel: Kernel) -> str | None:
        """Another kernel's table would give wrong names that look right."""
        if not self._starts:
            return "kallsyms has only zeros for addresses: read it as root, with kernel.kptr_restrict below 2"
        anchor = self.addresses.get(kernel.anchor)
        # perf ends the kernel at a symbol, or else at the page after the last one.
        index = bisect_right(self._starts, kernel.end_address)
        gap = kernel.end_address - self._starts[index - 1] if kernel.end_address and index else 0
        is_rounded = gap <= 2 * _PAGE and not kernel.end_address % _PAGE
        if (kernel.anchor_address and anchor not in (None, kernel.anchor_address)) or (gap and not is_rounded):
            return "kallsyms is from another kernel or another boot: give the store with vmlinux, or that boot's table"
        return None

    def at(self, address: int, module: str | None) -> KernelSymbol | None:
        """`module` is the one that the recording has at that address, if any."""
        if address + 1 in self._return_points:
            address += 1
        index = bisect_right(self._starts, address)
        symbol = self._symbols[index - 1] if index else None
        if symbol is None or not symbol.is_code or symbol in self._unsure:
            return None
        if module is not None:
            return symbol if symbol.module == module else None
        if not symbol.module and self._text:
            return symbol if any(address in text and symbol.address in text for text in self._text) else None
        return symbol if index < len(self._symbols) and self._symbols[index].module == symbol.module else None


def read_kallsyms(path: Path) -> bytes:
    """A copy that the user made."""
    with path.open("rb") as file, compression.decompressed(file, str(path)) as stream:
        text = stream.read(MAX_TEXT_BYTES + 1)
    if len(text) > MAX_TEXT_BYTES:
        raise OetraceError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):  # As PowerShell's > saves it.
        text = text.decode("utf-16", errors="replace").encode()
    if not looks_like_kallsyms(text):
        raise OetraceError(f"{path} is not a copy of /proc/kallsyms: expected lines of ADDRESS TYPE NAME")
    return text
