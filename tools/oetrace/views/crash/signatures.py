"""A crash's signature: the same for one fault in every release and on every architecture."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from oetrace.analysis.blame import is_own
from oetrace.analysis.kernel_blame import frames_at_fault
from oetrace.model.crashes import ASSERTION, RAISED, STACK_OVERFLOW, STACK_SMASHING, Crash
from oetrace.symbolize.demangle import without_clone_suffix
from oetrace.symbolize.frames import Frame, Named, Symbolizer
from oetrace.views.crash.result import runs_in

# Each further caller is one that a tail call may hide in another build. An expression tells an assertion from
# others, while a bare abort() is often in a helper that all of a program's errors end in.
_FUNCTIONS, _FUNCTIONS_BY_FAULT = 2, {ASSERTION: 1, STACK_SMASHING: 1, RAISED: 4}
_DIGITS = 12
_MAIN = {"main", "main.main"}
_TEMPLATE_ARGUMENTS = re.compile(r"(?:(?<=\w)|::)<[^<>]*>")
_INTERPRETER = re.compile(r"(python|lua|perl|ruby|php)[\d.]*|luajit|node|java|dotnet|mono|beam\.smp|(ba|da|a)?sh")
_CLOSURE = re.compile(r"\{\{closure\}\}|\{closure#\d+\}")


def signature_of(crash: Crash, names: Symbolizer) -> str | None:
    """None where the functions at fault are not known by name."""
    parts = _of_a_report(crash, names) if crash.kind else _of_a_core(crash, names)
    return signature_from(parts) if parts else None


def signature_from(parts: list[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:_DIGITS]


def victim_in(name: str, facts: dict[str, int | str]) -> str:
    """An interpreter's name does not tell one program from another, so it stands with its service."""
    service = re.sub(r"@.*\.", "@.", str(facts.get("service", "")))
    return f"{name} of {service}" if service and _INTERPRETER.fullmatch(name) else name


def _of_a_report(crash: Crash, names: Symbolizer) -> list[str]:
    if crash.subject:
        return [crash.kind, victim_in(crash.subject, crash.facts or {})]
    sites = crash.stacks[0].sites
    if crash.doubt or not sites:
        return []
    if not names.site(sites[0]).frames[0].is_kernel:
        functions = _own_functions(map(names.site, sites), _FUNCTIONS_BY_FAULT[RAISED])
        return [crash.kind, *functions] if functions else []
    # One function only, since its callers are often the architecture's.
    blamed = frames_at_fault(names.frames_of(sites), crash.reporting)
    return [crash.kind, _plain(blamed[-1].function)] if blamed and blamed[-1].function else []


def _of_a_core(crash: Crash, names: Symbolizer) -> list[str]:
    if not crash.fault:
        return []
    sites = crash.stacks[0].sites[crash.reporting_sites :]
    cycle = _recursion_in(sites) if crash.fault == STACK_OVERFLOW else ()
    if cycle:  # Where in a recursion the stack ran out is chance, and so is what was called last.
        functions = sorted(set(_own_functions(map(names.site, cycle), None)))
    else:
        count = _FUNCTIONS_BY_FAULT.get(crash.fault, _FUNCTIONS)
        functions = _own_functions(map(names.site, sites), count)
        if crash.stacks[0].shortfall and len(functions) < count and _MAIN.isdisjoint(functions):
            return []  # The callers that are missing might tell two faults apart.
    if len(functions) == 1 and functions[0] in _MAIN:  # Every program has that.
        functions.append(names.trace.threads[crash.stacks[0].thread].process)
    return [crash.fault, crash.fault_detail, *functions] if functions else []


def _recursion_in(sites: Sequence[int]) -> Sequence[int]:
    return next((run for run, rounds in runs_in(sites) if rounds > 1), ())


def _own_functions(places: Iterable[Named], count: int | None) -> list[str]:
    """The innermost so many, inlined or not. Empty if one has no name."""
    own = (_function(named, frame) for named in places for frame in named.frames if is_own(frame))
    functions: list[str] = []
    for function, _ in groupby(own):
        if not function:
            return []
        functions.append(function)
        # Below that, a program that is linked statically has start-up code.
        if len(functions) == count or function in _MAIN:
            break
    return functions


def _function(named: Named, frame: Frame) -> str:
    name = _plain(frame.function or "")
    symbol = named.binary.symbols.at(named.address) if named.binary and not frame.is_inlined else None
    bare = name.rpartition("::")[2]
    # Where a C++ function with internal linkage is inlined, the DWARF has its name without a namespace or a class.
    if symbol and (
        symbol.name.startswith("_ZZ") or "_GLOBAL__N_" in symbol.name or f"L{len(bare)}{bare}" in symbol.name
    ):
        return bare
    return name


def _plain(function: str) -> str:
    """Without what a compiler adds, and without template arguments, in which size_t has two names."""
    name, count = _CLOSURE.sub("{closure}", without_clone_suffix(function)), 1
    while count:
        name, count = _TEMPLATE_ARGUMENTS.subn("", name)
    return name
