"""Say which allocations a heap's recorder cannot have seen, by the files that the program had loaded."""

import posixpath
from collections.abc import Iterator

from oetrace.analysis.live_bytes import live_bytes
from oetrace.codecs import allocators, ending
from oetrace.codecs.allocators import ALLOCATOR, ANY_NEW, CXX_LIBRARY, FORKS, NEW, RUNTIME
from oetrace.codecs.recording import Facts
from oetrace.model.code import Mapping, MappingKind
from oetrace.model.trace import Heap
from oetrace.results.cells import amount
from oetrace.results.weights import BYTES
from oetrace.session import Part
from oetrace.symbolize.frames import Symbolizer
from oetrace.symbolize.missing import MissingError

_NAME_LENGTH = 15  # The kernel cuts a process's name to this.
_WORTH_TELLING_BYTES, _SMALL_PART = 1 << 20, 0.25
_Linkage = dict[str, bool] | None  # As `Binary.linkage` gives it, or None where no store has the file.


def sentences(part: Part) -> Iterator[str]:
    trace, facts = part.whole, part.whole.provenance.facts
    heaps = [heap for heap in trace.heaps if part.is_chosen[heap.thread]]
    engine = "heaptrack" if any(heap.is_heaptracks for heap in heaps) else facts.engine
    # A profile from elsewhere may be the allocator's own, which sees everything.
    if not engine:
        return
    yield from _growth_elsewhere(part, heaps)
    calls = allocators.UNSEEN_CALLS.get(engine, ())
    processes = [trace.threads[heap.thread].process for heap in heaps]
    programs = list(dict.fromkeys(m.name for m in trace.mappings if {m.name, m.name[:_NAME_LENGTH]} & set(processes)))
    # The engines with unseen calls list every file that was loaded. Of the others, only the stacks tell.
    files = {
        mapping.name: _linkage(part.symbolizer, mapping, calls)
        for mapping in trace.mappings
        if mapping.kind == MappingKind.FILE
        and not RUNTIME.fullmatch(mapping.name)
        and (calls or mapping.name in programs or ALLOCATOR.fullmatch(mapping.name))
    }
    if any(heap.has_lost_events for heap in heaps):
        yield (
            "perf lost some calls of the allocator, so any figure may be too high or too low: "
            "raise --buffer, or record with --engine heaptrack."
        )
    if facts.has_left_children:
        yield f"What a child allocated later is in no figure. The program left it running, {ending.AS_A_DAEMON}."
    yield from _own_allocators(files, programs, sees_new=_sees_new(facts))
    yield from _unseen_calls(engine, files, calls)
    if engine in allocators.MISSES_FORKED_CHILDREN:
        yield from (sentence for program in programs for sentence in _children(engine, program, files.get(program)))
    if any(heap.is_cut_off for heap in heaps):
        yield (
            f"The last allocations and frees of {processes[0]} may be in no figure: heaptrack loses up to 4 KiB of "
            "records when a signal or _exit ends a program. Let it return from main, or record with --engine perf."
        )


def _growth_elsewhere(part: Part, heaps: list[Heap]) -> Iterator[str]:
    """The kernel's counters are of the whole recording."""
    for heap in heaps if not part.selection.has_range else ():
        thread, kept = part.whole.threads[heap.thread], max(0, int(live_bytes(heap).max()))
        kept += heap.unfollowed_bytes
        growth = part.whole.device.counters.memory_growth(thread.pid)
        if growth >= _WORTH_TELLING_BYTES and kept < _SMALL_PART * growth:
            yield (
                f"{thread.process} grew by {amount(growth, BYTES)}, and its new allocations account for only "
                f"{amount(kept, BYTES)} of that. The recording does not show the rest. Unless khugepaged filled huge "
                "pages, 'oetrace record cpu -e page-faults' shows where it was touched."
            )


def _linkage(names: Symbolizer, mapping: Mapping, calls: tuple[str, ...]) -> _Linkage:
    try:
        return names.locator.binary(mapping).linkage([*calls, *FORKS, *NEW, "malloc"])
    except MissingError:
        return None


def _imported(linkage: _Linkage, functions: tuple[str, ...]) -> list[str]:
    return [function for function in functions if linkage and linkage.get(function) is False]


def _sees_new(facts: Facts) -> bool:
    """An allocator's own has probes, or the C++ library's was put before it."""
    is_probed = any(ANY_NEW.fullmatch(probe.function) for probe in facts.probes)
    return is_probed or any(CXX_LIBRARY.fullmatch(posixpath.basename(path)) for path in facts.preloaded)


def _own_allocators(files: dict[str, _Linkage], programs: list[str], *, sees_new: bool) -> Iterator[str]:
    for name, linkage in files.items():
        # The C++ library's operator new calls malloc, as do most that a program defines. An allocator's does not.
        has_new = bool(linkage and linkage.get("malloc") and any(map(linkage.get, NEW)))
        if name in programs and linkage and linkage.get("malloc"):
            yield f"{name} has its own malloc, which is not seen: only what it passes on to a library is in a figure."
        elif not sees_new and (has_new or (linkage is None and ALLOCATOR.fullmatch(name))):
            yield f"{name} has its own operator new, which is not seen: what is allocated with new is in no figure."


def _unseen_calls(engine: str, files: dict[str, _Linkage], calls: tuple[str, ...]) -> Iterator[str]:
    imported = {name: _imported(linkage, calls) for name, linkage in files.items()}
    if places := [f"{allocators.in_words(used)} in {name}" for name, used in imported.items() if used]:
        yield (
            f"{engine} does not see the calls of {', '.join(places)}, so what they allocate is in no figure: "
            "record with --engine perf."
        )


def _children(engine: str, program: str, linkage: _Linkage) -> Iterator[str]:
    """Nothing in the engine's output tells whether the call was made."""
    if calls := _imported(linkage, FORKS):
        yield (
            f"{program} has a call of {' and '.join(calls)}, and {engine} records no forked child: what a child "
            "allocated is in no figure. Record with --engine perf, or give a daemon to -p."
        )
