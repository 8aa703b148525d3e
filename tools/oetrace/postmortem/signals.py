"""What a signal's si_code means. The numbers are Linux's, which the host's may not be."""

from collections.abc import Sequence

from oetrace.codecs.core_file import Core, SignalInfo
from oetrace.model.crashes import STACK_OVERFLOW
from oetrace.model.kernel_numbers import signal_name
from oetrace.postmortem.reason import Reason

QUIT, ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ, SYS = 3, 4, 5, 6, 7, 8, 11, 24, 25, 31
NAMES = {number: signal_name(number) for number in (QUIT, ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ, SYS)}
OF_FAULTS = (SEGV, BUS, ILL, FPE, TRAP)
SI_USER, SI_QUEUE, SI_TKILL, SI_KERNEL = 0, -1, -6, 0x80
# Not the kernel's: for what a signal's frame tells where it has no siginfo_t.
PAGE_FAULT, UNTOLD = 1 << 32, 1 << 33
MAX_PID = 1 << 22
BAD_ACCESS = "bad access"

# One fault raises either signal of each pair, by the architecture and by what a stray pointer hits.
_FAULTS = {SEGV: BAD_ACCESS, BUS: BAD_ACCESS, ILL: "trap", TRAP: "trap"}
_SENT_BY = {-2: "a POSIX timer", -3: "a message queue", -4: "asynchronous I/O", -5: "an I/O event"}
_ILLEGAL = "the instruction is illegal"
_BREAKPOINT = "it ran into a breakpoint, or a trap such as a compiler puts where the behaviour is undefined"
# Those with an address have a place for it.
_MEANINGS = {
    (ILL, 1): _ILLEGAL,
    (ILL, 2): _ILLEGAL,  # x86 has this code for every undefined instruction.
    (ILL, 3): "the instruction's addressing mode is illegal",
    (ILL, 4): "it made an illegal trap",
    (ILL, 5): "the instruction is privileged",
    (ILL, 6): "it used a privileged register",
    (ILL, 7): "a coprocessor reported an error",
    (ILL, 8): "the CPU reported an error of its internal stack",
    (TRAP, 1): _BREAKPOINT,
    (TRAP, 2): "it was single-stepped",
    (TRAP, 3): "it took a branch that was being traced",
    (TRAP, 4): "it hit a hardware breakpoint or watchpoint",
    (TRAP, 6): "a perf event raised that",
    (FPE, 1): "it divided by zero, or a quotient was too large",
    (FPE, 2): "an integer overflowed",
    (FPE, 3): "it divided a floating-point number by zero",
    (FPE, 4): "a floating-point number overflowed",
    (FPE, 5): "a floating-point number underflowed",
    (FPE, 6): "a floating-point result was inexact",
    (FPE, 7): "a floating-point operation was invalid",
    (FPE, 8): "a subscript was out of range",
    (SEGV, PAGE_FAULT): "it could not use the address {address:#x}",
    (SEGV, 1): "it used the address {address:#x}, where nothing is mapped",
    (SEGV, 2): "it used the address {address:#x} in a way that its mapping forbids",
    (SEGV, 3): "the address {address:#x} failed a bounds check",
    (SEGV, 4): "a protection key forbids its use of the address {address:#x}",
    (SEGV, 8): "a memory tag did not match at some earlier access, which the CPU reports late and without an address",
    (SEGV, 9): "the memory tag of the address {address:#x} did not match",
    (SEGV, 10): "it broke control-flow protection, such as a shadow stack",
    (BUS, PAGE_FAULT): "it could not use the address {address:#x}",
    (BUS, 1): "it made a misaligned access",  # Not every architecture tells where.
    (BUS, 2): "nothing backs the address {address:#x}, as past the end of a mapped file or after an I/O error",
    (BUS, 3): "the hardware refused an access",
    (BUS, 4): "it used the address {address:#x}, whose memory has a hardware error",
    (BUS, 5): "its memory at the address {address:#x} has a hardware error",
    (SYS, 1): "a seccomp filter forbids system call {system_call}",
    (SYS, 2): "it made system call {system_call}, which it had asked to be dispatched to itself",
    (QUIT, SI_KERNEL): "its terminal sent that",
    (XCPU, SI_KERNEL): "it reached a limit of its CPU time",
}
_PAGE_FAULTS = (1, 2, PAGE_FAULT)
_NULL_PAGE_BYTES, _NEAR_THE_STACK_POINTER, _STACK_GUARD_BYTES = 1 << 12, 1 << 16, 1 << 20


def is_from_a_process(info: SignalInfo) -> bool:
    return info.code in (SI_USER, SI_QUEUE, SI_TKILL)


def is_own(info: SignalInfo, core: Core) -> bool:
    """Whether the process sent it to itself. The kernel sends SIGXFSZ in the name of the one that writes."""
    return is_from_a_process(info) and info.sender == core.pid and (info.signal, info.code) != (XFSZ, SI_USER)


def reason_for(info: SignalInfo, core: Core, stack_pointers: Sequence[int]) -> Reason:
    """`stack_pointers` are those of the code which got the signal and of its callers. None of them sent it."""
    name = NAMES[info.signal]
    fault = _FAULTS.get(info.signal, name)
    if is_own(info, core):
        return Reason("one of its own threads sent that, and the stack does not show the call", "sent", name)
    if is_from_a_process(info):
        return _sent(info, core)
    if info.code in _SENT_BY:
        return Reason(f"{_SENT_BY[info.code]} sent that", "sent", name)
    if info.signal == SEGV and info.code in _PAGE_FAULTS:
        if info.address < _NULL_PAGE_BYTES:
            return Reason(f"it followed a null pointer, to the address {info.address:#x}", fault, address=info.address)
        if _is_overflow(core, info.address, stack_pointers):
            cause = f"its stack overflowed, at the address {info.address:#x}"
            return Reason(cause, STACK_OVERFLOW, address=info.address)
    if meaning := _MEANINGS.get((info.signal, info.code)):
        has_address = "{address" in meaning or (info.signal == BUS and info.address != 0)
        return Reason(meaning.format(**info._asdict()), fault, address=info.address if has_address else None)
    if info.code == SI_KERNEL:
        is_breakpoint = info.signal == TRAP and core.architecture.signals.breakpoint_is_si_kernel
        return Reason(_BREAKPOINT if is_breakpoint else "the kernel sent that, and gave no address", fault)
    if info.code == UNTOLD:
        return Reason("the core does not say where that came from", fault)
    return Reason(f"its si_code is {info.code}, whose meaning is not known", fault)


def _sent(info: SignalInfo, core: Core) -> Reason:
    name = NAMES[info.signal]
    if (info.signal, info.code, info.sender) == (XFSZ, SI_USER, core.pid):
        return Reason("it wrote past its limit of file size", name)
    if (info.signal, info.code) == (BUS, SI_USER) and core.architecture.signals.external_abort_is_si_user:
        if info.address > MAX_PID:
            cause = f"the hardware refused an access, and gave the address {info.address:#x}"
            return Reason(cause, BAD_ACCESS, address=info.address)
        return Reason(f"the hardware refused an access, or process {info.sender} sent that", BAD_ACCESS)
    if not info.sender:
        return Reason("the kernel sent that, or a process outside its PID namespace", "sent", name)
    return Reason(f"process {info.sender} sent that", "sent", name, facts={"sender": info.sender})


def _is_overflow(core: Core, address: int, stack_pointers: Sequence[int]) -> bool:
    leaf = stack_pointers[0]
    # One large frame takes the stack pointer far past the guard. Its callers still tell where the stack is.
    stack = core.segment_at(next(filter(core.is_writable, stack_pointers), leaf))
    bottom = core.mapping_start(stack) if stack else 0
    if leaf < bottom and leaf - _NEAR_THE_STACK_POINTER < address < bottom:
        return True
    return _is_below_the_stack(core, address, leaf)


def _is_below_the_stack(core: Core, address: int, stack_pointer: int) -> bool:
    stack, own = core.writable_from(address), core.writable_from(stack_pointer)
    if not (stack and own and core.mapping_start(own) == stack.address):
        return False
    return 0 < stack.address - address <= _STACK_GUARD_BYTES and abs(address - stack_pointer) < _NEAR_THE_STACK_POINTER
