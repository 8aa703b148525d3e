"""What the numbers in the kernel's events stand for."""

import re
from functools import cache

from oetrace import arch
from oetrace.model.fields import Value
from oetrace.model.rows import State

_SOFT_INTERRUPTS = ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
_LETTERS = {"R": State.RUNNABLE, "D": State.IO_WAIT, "I": State.IDLE, "P": State.IDLE}
_LETTERS.update(dict.fromkeys("XxZ", State.DEAD))
# From 1 on. MIPS, SPARC and Alpha number some differently, and the host's own table may be of another system.
_ERRORS = """PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES FAULT NOTBLK BUSY EXIST XDEV NODEV
    NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC SPIPE ROFS MLINK PIPE DOM RANGE DEADLK NAMETOOLONG NOLCK
    NOSYS NOTEMPTY LOOP WOULDBLOCK NOMSG IDRM CHRNG L2NSYNC L3HLT L3RST LNRNG UNATCH NOCSI L2HLT BADE BADR XFULL NOANO
    BADRQC BADSLT DEADLOCK BFONT NOSTR NODATA TIME NOSR NONET NOPKG REMOTE NOLINK ADV SRMNT COMM PROTO MULTIHOP DOTDOT
    BADMSG OVERFLOW NOTUNIQ BADFD REMCHG LIBACC LIBBAD LIBSCN LIBMAX LIBEXEC ILSEQ RESTART STRPIPE USERS NOTSOCK
    DESTADDRREQ MSGSIZE PROTOTYPE NOPROTOOPT PROTONOSUPPORT SOCKTNOSUPPORT OPNOTSUPP PFNOSUPPORT AFNOSUPPORT ADDRINUSE
    ADDRNOTAVAIL NETDOWN NETUNREACH NETRESET CONNABORTED CONNRESET NOBUFS ISCONN NOTCONN SHUTDOWN TOOMANYREFS TIMEDOUT
    CONNREFUSED HOSTDOWN HOSTUNREACH ALREADY INPROGRESS STALE UCLEAN NOTNAM NAVAIL ISNAM REMOTEIO DQUOT NOMEDIUM
    MEDIUMTYPE CANCELED NOKEY KEYEXPIRED KEYREVOKED KEYREJECTED OWNERDEAD NOTRECOVERABLE RFKILL HWPOISON"""
_SIGNALS = """HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU
    URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"""
_ERROR_NAMES = {number: f"E{name}" for number, name in enumerate(_ERRORS.split(), 1)}
_SIGNAL_NAMES = {number: f"SIG{name}" for number, name in enumerate(_SIGNALS.split(), 1)}


def error_name(number: int) -> str:
    return _ERROR_NAMES.get(number, f"error {number}")


def signal_name(number: int) -> str:
    return _SIGNAL_NAMES.get(number, f"signal {number}")


def soft_interrupt(vector: Value) -> str:
    is_known = isinstance(vector, int) and 0 <= vector < len(_SOFT_INTERRUPTS)
    return _SOFT_INTERRUPTS[int(vector)] if is_known else str(vector)


@cache
def _load(table: str) -> dict[Value, str]:
    import system_calls  # Few traces need it, and it takes long to import.

    tables = system_calls.syscalls()  # type: ignore[no-untyped-call]
    return {number: name for name, number in tables.load_arch_table(table).items()} if table else {}


def has_compat_calls(machine: str) -> bool:
    """Whether its 32-bit programs have numbers of their own."""
    native, compat = arch.system_calls_of(machine)
    return native != compat


def system_calls(machine: str, is_compat: bool) -> dict[Value, str]:
    return _load(arch.system_calls_of(machine)[is_compat])


@cache
def system_call(machine: str, is_compat: bool | None, number: Value) -> str:
    """Where `is_compat` is not known, it has a name only if that is the same either way."""
    names = {system_calls(machine, choice).get(number) for choice in (False, True) if is_compat in (choice, None)}
    return (names.pop() if len(names) == 1 else None) or f"syscall {number}"


def has_compact_states(release: str) -> bool:
    """Linux 4.14 changed the numbers in prev_state. A kernel that is not known counts as later."""
    version = re.match(r"(\d{1,9})\.(\d{1,9})", release)
    return version is None or (int(version[1]), int(version[2])) >= (4, 14)


@cache
def state_after_switch(state: Value, release: str) -> State:
    """From prev_state, as letters or as the kernel's mask."""
    if isinstance(state, str):
        # The plugin with which perf and trace-cmd print this event has the old letter W for today's I.
        return State.IDLE if "N" in state or state == "W" else _LETTERS.get(state[:1], State.SLEEPING)
    is_compact = has_compact_states(release)
    if state & (0x30 if is_compact else 0x70):
        return State.DEAD
    if state & 0x02:
        return State.IDLE if state & 0x400 else State.IO_WAIT
    if state & 0x0D:
        return State.SLEEPING
    if re.match(r"2\.|3\.[0-8]\b", release):  # No thread could be parked yet, and that bit meant preempted.
        return State.RUNNABLE
    return State.IDLE if state & (0xC0 if is_compact else 0x200) else State.RUNNABLE
