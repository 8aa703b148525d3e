"""Tell a wait for a lock from an idle one."""

import re

from oetrace.symbolize.frames import Frame

_LOCKING = re.compile(
    r"_*(GI_+)?(pthread_(mutex|rwlock)_\w*lock\w*|lll_\w*lock_wait\w*|futex_lock_pi\w*|gthread_(recursive_)?mutex_lock"
    r"|mtx_(timed)?lock|g_(rec_)?mutex_lock\w*)|Q\w*Mutex::lock\w*|std::sys::.*(Mutex|RwLock)::\w+_contended"
)
_KERNEL_LOCKING = re.compile(
    r"_*(mutex_lock\w*|rt_mutex_slowlock\w*|rwsem_down_\w+|futex_lock_pi|locks_lock_inode_wait|do_lock_file_wait)\b.*"
)
_OPERATION_BITS, _WAIT, _LOCK_PI, _LOCK_PI2 = 0x7F, 0, 6, 13
TAKEN_WITH_WAITERS = 2  # glibc's value for a mutex that others wait for.


def is_locking(frames: tuple[Frame, ...]) -> bool:
    return any((_KERNEL_LOCKING if frame.is_kernel else _LOCKING).fullmatch(frame.label) for frame in frames)


def is_lock_call(operation: int, value: int) -> bool:
    """By the arguments of futex(), for a C library without names. Conditions wait with another operation."""
    command = operation & _OPERATION_BITS
    return command in (_LOCK_PI, _LOCK_PI2) or (command == _WAIT and value == TAKEN_WITH_WAITERS)


def is_in_futex(frames: tuple[Frame, ...]) -> bool:
    return any(frame.is_kernel and "futex" in frame.label for frame in frames)
