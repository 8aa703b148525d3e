"""Why glibc or musl ended the program, and the assertions of libstdc++."""

import re
from collections.abc import Sequence

from oetrace.binaries.elf import PF_W
from oetrace.model.crashes import ASSERTION, RAISED, STACK_SMASHING
from oetrace.postmortem.arguments import Arguments
from oetrace.postmortem.machine_code import constant_passed
from oetrace.postmortem.process import Call, Process, call_of
from oetrace.postmortem.reason import Reason, one_line, quoted
from oetrace.postmortem.signals import BAD_ACCESS

_GLIBC = re.compile(r"libc(\.so\.6|-2\.[\d.]+so)( \(deleted\))?")
_WRITES_A_MESSAGE = re.compile(r"__libc_(message|fatal|assert)\w*|__assert_fail_base")
_GLIBCS_ASSERTION = re.compile(r"Assertion `(.*)' failed\.$", re.DOTALL)
# These print their message and keep no copy. Each has the expression as that argument.
_ASSERTS = {"__assert_fail": 0, "std::__glibcxx_assert_fail": 3}
_PAGE_BYTES, _LARGEST_MESSAGE, _HEADER_BYTES = 1 << 12, 1 << 16, 4
_SMASHED = Reason("the stack protector found its stack overwritten", STACK_SMASHING)
_FAILED_CHECK = "C library's check"  # One misuse of the heap meets another check in each C library, or a bad address.
_ALLOCATOR = [prefix + name for prefix in ("", "__libc_") for name in ("malloc", "calloc", "realloc", "free")]
_ALLOCATOR += ["__libc_malloc_impl", "_int_malloc", "_int_free", "cfree"]
_ALLOCATOR_DEPTH = 4


def abort_in(process: Process, calls: Sequence[Call], arguments: Arguments) -> Reason | None:
    """`calls` raised a signal."""
    if call_of(calls, "__aeabi_idiv0", "__aeabi_ldiv0"):
        return Reason("it divided by zero", "SIGFPE")
    abort = call_of(calls, "abort", "__GI_abort")
    caller = abort and process.caller_of(abort)
    # The message stays if the program survives that abort, so it counts only where glibc called this one.
    if abort and caller and _is_glibcs_own(caller) and (message := _glibcs_message(process, abort)):
        return _reason_of(message)
    if failed := call_of(calls, *_ASSERTS):
        position = next(_ASSERTS[function] for function in failed.functions if function in _ASSERTS)
        caller = process.caller_of(failed)
        pointer = (caller and constant_passed(process, caller, position)) or arguments.passed_to(failed, position)
        expression = process.c_string(pointer) if pointer else None
        return _assertion(expression, f"Assertion failed: {expression}" if expression else "")
    return None


def last_message(process: Process) -> Reason | None:
    """For an abort whose caller is not known."""
    message = _glibcs_message(process, process.calls[0])
    if not message:
        return None
    return Reason(f"it aborted, and glibc's last message is {quoted(message)}", RAISED, message=message)


def fault_in(calls: Sequence[Call], plain: Reason) -> Reason:
    """What it means where the C library's own code faulted. `plain` is what the signal alone tells."""
    leaf = calls[0]
    # musl ends a program with an instruction that faults: a store to address 0, where it knows no better one.
    if "__stack_chk_fail" in leaf.functions:
        return _SMASHED
    is_in_the_allocator = call_of(calls[:_ALLOCATOR_DEPTH], *_ALLOCATOR) is not None
    if leaf.functions[0] == "a_crash" and is_in_the_allocator:
        return Reason("musl's allocator found a bad pointer, a double free or a corrupt heap", _FAILED_CHECK)
    if leaf.functions[0] == "a_crash":
        return Reason("a check in musl failed", _FAILED_CHECK)
    if is_in_the_allocator and plain.fault == BAD_ACCESS:
        return plain._replace(cause=f"{plain.cause}, inside the allocator", fault=_FAILED_CHECK)
    return plain


def _assertion(expression: str | None, message: str) -> Reason:
    cause = f"the assertion `{one_line(expression)}` failed" if expression else "an assertion failed"
    return Reason(cause, ASSERTION, expression or "", message)


def _reason_of(message: str) -> Reason:
    is_glibcs = message.startswith("Fatal glibc error")
    if not is_glibcs and (assertion := _GLIBCS_ASSERTION.search(message)):
        return _assertion(assertion[1], message)
    fault = STACK_SMASHING if "stack smashing detected" in message else _FAILED_CHECK
    return Reason(f"glibc aborted it with {quoted(message)}", fault, message=message)


def _is_glibcs_own(call: Call) -> bool:
    return bool(_GLIBC.fullmatch(call.named.frames[0].module) or any(map(_WRITES_A_MESSAGE.fullmatch, call.functions)))


def _glibcs_message(process: Process, call: Call) -> str | None:
    """What __abort_msg points to. `call` is in glibc, and tells where that is if it was linked statically."""
    if process.core.abort_message:
        return process.core.abort_message
    pointers = _pointers_in_glibcs_data(process)
    if not pointers and call.named.binary and (variable := call.named.binary.address_of("__abort_msg")):
        pointers = {process.pointer(call.bias + variable)}
    messages = [message for pointer in pointers if (message := _message_at(process, pointer))]
    return messages[0] if len(messages) == 1 else None


def _pointers_in_glibcs_data(process: Process) -> set[int]:
    """Those to the start of a page. This way needs no symbol, and so no store."""
    core = process.core
    files = (file for file in core.files if _GLIBC.fullmatch(file.path.rpartition("/")[2]))
    data = next((file for file in files if (segment := core.segment_at(file.start)) and segment.flags & PF_W), None)
    if data is None:
        return set()
    rest = core.segment_at(data.end)  # Of .bss.
    words = process.words(data.start, data.end) + process.words(data.end, data.end + (rest.file_size if rest else 0))
    return {word for word in words if word and not word % _PAGE_BYTES}


def _message_at(process: Process, address: int) -> str | None:
    """It has a mapping of its own: the size of that, the text, and zeros up to the end of a page."""
    size = process.number(address, _HEADER_BYTES)
    if not size or size % _PAGE_BYTES or size > _LARGEST_MESSAGE:
        return None
    content = process.core.read(address, size)
    text, end, rest = content[_HEADER_BYTES:].partition(b"\0")
    if len(content) < size or not end or any(rest):
        return None
    return (process.c_string(address + _HEADER_BYTES) or "").strip() if text else None
