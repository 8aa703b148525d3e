"""Tell the failure that a program gave up on from the many that it expects.

Nothing in a trace proves that one call made a program fail. The evidence is that the program got nowhere afterwards.
"""

import posixpath
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from oetrace.views.errors.calls import Call

LIKELY = 0.55  # The least score of a cause.
ROUTINE, RECOVERED, WENT_ON, CANDIDATE = "routine", "recovered", "went on", "candidate"

# Answers that programs ask for, and not faults.
_EXPECTED_ERRORS = frozenset(
    ["EAGAIN", "EINTR", "ECHILD", "EINPROGRESS", "EALREADY", "ENOTTY", "ESPIPE", "ENODATA", "ENOSYS"]
)
_EXPECTED_CALLS = re.compile(
    r"(futex\w*|rt_sig\w+|sigreturn|p?poll|close|shutdown|getpeername|"
    r"prctl|arch_prctl|madvise|\w*xattr|kill|keyctl|\w+timedwait) .*"
    r"|(readlink\w*|ioctl|[gs]etsockopt|fadvise\w*) (EINVAL|ENOPROTOOPT|EOPNOTSUPP)|(mkdir|symlink|mknod)\w* EEXIST"
    r"|(unlink\w*|rmdir) ENOENT|socket (EAFNOSUPPORT|EPROTONOSUPPORT)|syscall .*"
)
# What the C library and other runtimes look for, whether it is there or not.
_PROBED_PATHS = re.compile(
    r".*/(locale|gconv|zoneinfo|nscd|charmaps|glibc-hwcaps|__pycache__|terminfo)(/.*)?|.*\.mo|.*/pyvenv\.cfg|.*/python3\d*\.zip"
    r"|/etc/(ld\.so\.\w+|ld-musl.*|localtime|TZ|nsswitch\.conf|host\.conf|gai\.conf|selinux/.*|gcrypt/.*|gnutls/.*|malloc\.conf)"
    r"|/dev/(log|tty|console)|/run/systemd/(journal|userdb|machine|notify).*|(/sys/fs)?/selinux|/proc/sys/crypto/.*"
    r"|/sys/kernel/(mm|security)/.*|/sys/devices/system/cpu/.*|.*/openssl\.cnf|.*/libnss_\w+\.so.*"
)
_MERE_LOOKS = re.compile(r"\w*(stat\w*|access\w*|readlink\w*)")
_LIBRARY = re.compile(r"lib.*\.so[.\d]*")
_MISSING = ("ENOENT", "ENOTDIR")
_CALLS_FOR_A_STEP, _LOOP = 100, 3


class Judged(NamedTuple):
    calls: list[Call]  # That failed alike.
    verdict: str
    score: float


def is_routine(call: Call) -> bool:
    if call.error == "EAGAIN" and call.name.startswith(("fcntl", "flock")):
        return False  # Another process holds the lock.
    is_probed = _PROBED_PATHS.fullmatch(call.subject) is not None
    return (
        is_probed
        or call.error in _EXPECTED_ERRORS
        or _EXPECTED_CALLS.fullmatch(f"{call.name} {call.error}") is not None
    )


def _sought(call: Call) -> str:
    """A search tries one name in several directories, and a connection one port at several addresses."""
    return (
        posixpath.basename(call.subject)
        if "/" in call.subject or ":" not in call.subject
        else call.subject.rpartition(":")[2]
    )


def may_be_optional(call: str, error: str, subject: str) -> bool:
    """A program that fails for another reason may have looked for a file just before, and nothing tells that apart."""
    return (
        error == "ENOENT"
        and (call.startswith("open") or bool(_MERE_LOOKS.fullmatch(call)))
        and not _LIBRARY.fullmatch(posixpath.basename(subject))
    )


def _weight(calls: list[Call]) -> float:
    last = calls[-1]
    is_a_look = last.name.startswith(("open", "connect", "exec")) or _MERE_LOOKS.fullmatch(last.name)
    weight = 1.0 if last.error in _MISSING and is_a_look else 3.0
    if last.error in _MISSING and (not last.subject or "/." in last.subject):  # A dotfile is optional.
        weight /= 3
    if len(set(map(_sought, calls))) >= _LOOP:  # It went on after each of the others.
        weight /= 4
    return weight * (0.8 if _MERE_LOOKS.fullmatch(last.name) else 1)


def judged(calls: list[Call], times: list[int]) -> list[Judged]:
    """Takes one program's calls, and the times of all but its routine ones. Returns the likeliest first."""
    alike: dict[Hashable, list[Call]] = defaultdict(list)
    for call in calls:
        if call.error:
            # A library's name tells the linker's searches apart, which all have one stack.
            name = _sought(call) if not call.stack or _LIBRARY.fullmatch(_sought(call)) else ""
            alike[call.thread, call.stack, call.name, call.error, is_routine(call), name].append(call)
    found = {_sought(call): call.time for call in calls if not call.error}
    progress = {
        call.subject: call.time
        for call in calls
        if not (call.error or is_routine(call) or call.name.startswith("unlink"))
    }
    progress_times = sorted(progress.values())
    attempts = {_sought(call): call.time for call in calls if call.error and call.subject and not is_routine(call)}
    attempt_times = sorted(attempts.values())

    def judge(own: list[Call]) -> Judged:
        last = own[-1]
        if is_routine(last):
            return Judged(own, ROUTINE, 0)
        if last.subject and found.get(_sought(last), 0) > last.time:
            return Judged(own, RECOVERED, 0)
        opened, tried, made = (
            len(each) - bisect_right(each, last.time) for each in (progress_times, attempt_times, times)
        )
        steps = opened + tried / 2 + made / _CALLS_FOR_A_STEP
        score = _weight(own) / (1 + steps)
        return Judged(own, CANDIDATE if score >= LIKELY else WENT_ON, score)

    return sorted(map(judge, alike.values()), key=lambda entry: (-entry.score, -entry.calls[-1].time))
