"""Find, line by line, where a report starts and which places in code it tells of."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from oetrace.readers.crash_log.kernel_lines import KernelLines
from oetrace.readers.crash_log.mentions import Mention
from oetrace.readers.crash_log.program_lines import ProgramLines
from oetrace.readers.lines import without_escapes

MAX_FRAME_LINE_LENGTH = 2048
_HEADLINE = re.compile(
    r"(?:Unable to handle kernel |\bBUG: |\bkernel BUG at |\bInternal error: |\bOops\b[: ]|\bKernel panic - "
    r"|\bWARNING: (?:CPU: |possible |inconsistent |suspicious |bad unlock |\w+Sanitizer|\S+:\d+ at )"
    r"|\bINFO: (?:task|rcu)|\bUnhandled (?:fault|prefetch abort): "
    r"|\b(?:divide error|invalid opcode|stack segment|double fault|alignment check|int3): [0-9a-f]{4} \[#"
    r"|(?<![^\s\]>;])\S+\[\d+\]:? (?:segfault at|unhandled (?:exception|signal)|trap |general protection)"
    r"|\bgeneral protection fault|\bERROR: \w+Sanitizer|\bruntime error: |\bProcess \d+ \(.* dumped core).*"
)
_SYSLOGS_LINE_END = "#012"


class Line(NamedTuple):
    text: str
    headline: str  # If it starts a report.
    mention: Mention | None


class Scanner:
    def __init__(self) -> None:
        self._kernel, self._programs = KernelLines(), ProgramLines()

    def lines_in(self, logged_line: str) -> Iterator[Line]:
        """Several, where syslog has put a whole entry into one."""
        for piece in without_escapes(logged_line).split(_SYSLOGS_LINE_END):
            text = piece.rstrip().removesuffix("#015")
            if len(text) > MAX_FRAME_LINE_LENGTH:
                continue
            headline = _HEADLINE.search(text)
            in_kernel = self._kernel.mention_in(text)
            # A headline comes before the kernel's version, so a function in it could not be checked.
            mention = self._programs.mention_in(text) or (None if headline else in_kernel)
            yield Line(text, headline[0] if headline else "", mention)
