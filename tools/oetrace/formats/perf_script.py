"""The text that `perf script` prints. It has no Build IDs, so its own names are all there is."""

import re
from typing import BinaryIO

from oetrace.formats.lines import lines_of, nanoseconds
from oetrace.model import UNMAPPED, Event, Location, Mapping, MappingKind, Site, Thread, Trace, mapping_kind

# COMM [PID/]TID [[CPU]] [TIME:] [PERIOD] EVENT: REST, where COMM may hold spaces.
_HEADER = re.compile(
    r" *(?P<comm>\S.{0,63}?) +(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9}) +(?:\[(?P<cpu>\d{1,6})\] +)?"
    r"(?:(?P<seconds>\d{1,10})\.(?P<fraction>\d{1,9}): +)?(?:\d+ +)?(?P<event>[A-Za-z_]\S*):(?: +(?P<rest>.*))?"
)
_ADDRESS = re.compile(r"[0-9a-f]{1,16}")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_MODIFIERS = re.compile(r"[ukhIGHpPSDWeb]+")


def looks_like_perf_script(head: bytes) -> bool:
    lines = [line.rstrip() for line in head.decode("utf-8-sig", errors="replace").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    header = _HEADER.fullmatch(lines[0]) if lines else None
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
        if not line or line.startswith("#"):
            continue
        match = None if line.startswith("\t") else _HEADER.fullmatch(line)
        if match:
            if header:
                _add_sample(trace, header, frames, sites)
            header, frames = match, []
        elif _split_frame(line):
            frames.append(line)
        else:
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

    tid, name = int(header["tid"]), header["comm"]
    thread = trace.threads.add(Thread(int(header["pid"] or tid), tid, name, name))
    detail = header["event"].partition(":")[2]
    event = trace.events.add(Event(header["event"], bool(detail) and not _MODIFIERS.fullmatch(detail)))
    time = nanoseconds(header["seconds"], header["fraction"]) if header["seconds"] else 0
    trace.samples.add(time, int(header["cpu"] or 0), thread, event, trace.stacks.add(tuple(stack)))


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
