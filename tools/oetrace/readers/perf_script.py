"""The text that `perf script` prints. It has no Build IDs, so its own names are all there is."""

import re
from typing import BinaryIO

from oetrace.model.code import UNMAPPED, Location, Mapping, MappingKind, Site, mapping_kind
from oetrace.model.trace import Event, Thread, Trace
from oetrace.readers.lines import lines_of, nanoseconds

# COMM [PID/]TID [[CPU]] [TIME:] [PERIOD] EVENT: REST, where COMM may be any text, or none.
_THREAD = r"(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9}) +(?:\[(?P<cpu>\d{1,6})\] +)?"
_TIME = r"(?P<seconds>\d{1,10})\.(?P<fraction>\d{1,9}): +"
_EVENT = r"(?:(?P<period>\d{1,19}) +)?(?P<event>[A-Za-z_]\S*):(?: +(?P<rest>.*))?"
_TIMED_HEADER = re.compile(rf" *(?:(?P<comm>\S.{{0,63}}?) +)??{_THREAD}{_TIME}{_EVENT}")
_TIMELESS_HEADER = re.compile(rf"(?!# ) *(?:(?P<comm>\S.{{0,63}}?) +)?{_THREAD}{_EVENT}")
_ADDRESS = re.compile(r"[0-9a-f]{1,16}")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
# GROUP:NAME, unless what follows the colon are perf's modifiers, as in cycles:u.
_TRACEPOINT = re.compile(r"[\w-]+:(?![ukhIGHpPSDWeb]+$).+")


def _header_in(line: str) -> re.Match[str] | None:
    """The time is what tells a number in the thread's name from its ID."""
    if line.startswith("\t"):
        return None
    return _TIMED_HEADER.fullmatch(line) or _TIMELESS_HEADER.fullmatch(line)


def looks_like_perf_script(head: bytes) -> bool:
    lines = [line.rstrip() for line in head.decode("utf-8-sig", errors="replace").splitlines()]
    lines = [line for line in lines if line and (_header_in(line) or not line.startswith("#"))]
    header = _header_in(lines[0]) if lines else None
    return header is not None and any(map(_split_frame, [header["rest"] or "", *lines[1:2]]))


def _split_frame(line: str) -> tuple[int, str, str] | None:
    """ADDRESS SYMBOL (FILE), where both of the last two may hold spaces and parentheses."""
    address, _, rest = line.strip().partition(" ")
    text = " " + rest.removesuffix(")").removesuffix(" (deleted)")
    split = text.find(" (/") if " (/" in text else text.rfind(" (")
    if not (split >= 0 and rest.endswith(")") and _ADDRESS.fullmatch(address)):
        return None
    return int(address, 16), _OFFSET.sub("", text[:split].strip()), text[split + 2 :]


def read_perf_script(file: BinaryIO, trace: Trace) -> None:
    header: re.Match[str] | None = None
    frames: list[str] = []
    sites: dict[tuple[str, ...], int] = {}
    skipped = 0
    for line in lines_of(file, trace.name):
        if match := _header_in(line):
            if header:
                _add_sample(trace, header, frames, sites)
            header, frames = match, []
        elif _split_frame(line):
            frames.append(line)
        elif line and not line.startswith("#"):
            skipped += 1
    if header:
        _add_sample(trace, header, frames, sites)
    if skipped:
        trace.warnings.append(f"{skipped} lines of {trace.name} are neither a sample nor a frame, and were left out")


def _add_sample(trace: Trace, header: re.Match[str], frames: list[str], sites: dict[tuple[str, ...], int]) -> None:
    if not frames and _split_frame(header["rest"] or ""):
        frames = [header["rest"]]
    stack, first = [], 0
    for index, line in enumerate(frames):
        # The functions inlined at an address come first, each on a line of its own.
        if not line.endswith("(inlined)") or index == len(frames) - 1:
            group, first = tuple(frames[first : index + 1]), index + 1
            if group not in sites:
                sites[group] = _add_site(trace, group)
            stack.append(sites[group])

    tid = int(header["tid"])
    name = header["comm"] or f":{tid}"
    thread = trace.threads.add(Thread(int(header["pid"] or tid), tid, name, name))
    is_tracepoint = _TRACEPOINT.fullmatch(header["event"]) is not None
    if is_tracepoint and len(stack) > 1 and stack[0] == stack[1]:
        del stack[0]  # The kernel gives the place of a tracepoint twice.
    event = trace.events.add(Event(header["event"], is_tracepoint))
    time = nanoseconds(header["seconds"], header["fraction"]) if header.re is _TIMED_HEADER else 0
    cpu, period = int(header["cpu"] or 0), int(header["period"] or 0)
    trace.samples.add(time, cpu, thread, event, trace.stacks.add(tuple(stack)), weight=period)


def _add_site(trace: Trace, lines: tuple[str, ...]) -> int:
    frames = [frame for frame in map(_split_frame, lines) if frame]
    address, _, path = frames[-1]
    if path in ("[unknown]", "inlined"):
        mapping = UNMAPPED
    else:
        # The text does not say what the addresses are relative to, so nothing is looked up again.
        is_file = mapping_kind(path) == MappingKind.FILE
        mapping = Mapping(MappingKind.NO_FILE, path if is_file else path.replace("kernel.kallsyms", "kernel"))
    given = tuple(Location(symbol) for _, symbol, _ in frames if symbol not in ("", "[unknown]"))
    return trace.sites.add(Site(trace.mappings.add(mapping), address, given))
