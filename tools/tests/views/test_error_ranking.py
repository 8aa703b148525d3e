"""Which of a program's failed calls is taken for the cause."""

import pytest

from oetrace.views.errors.calls import Call
from oetrace.views.errors.ranking import CANDIDATE, is_routine, judged

PLUGINS = [("openat", "ENOENT", f"/usr/lib/app/plugin{number}.so", 1) for number in range(119)]
REPORT = [
    ("openat", "ENOENT", "/usr/share/locale/de/app.mo", 8),
    ("connect", "ENOENT", "/dev/log", 9),
    ("write", "", "", 0),
]
TUNING = ("openat", "EACCES", "/proc/sys/vm/swappiness", 2)


def cause_of(steps):
    calls = [Call(0, time, *step) for time, step in enumerate(steps)]
    ranked = judged(
        [call for call in calls if call.error or call.subject], [call.time for call in calls if not is_routine(call)]
    )
    return next((entry.calls[-1].subject for entry in ranked if entry.verdict == CANDIDATE), None)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        pytest.param(
            [TUNING, *PLUGINS, ("openat", "ENOENT", "/etc/app/key", 3), *REPORT],
            "/etc/app/key",
            id="one ENOENT among 120",
        ),
        pytest.param(
            [("bind", "EADDRINUSE", "0.0.0.0:80", 3), ("unlinkat", "ENOENT", "/run/app.pid", 4), *REPORT],
            "0.0.0.0:80",
            id="cleaning up",
        ),
        pytest.param(
            [*(("openat", "ENOENT", f"/{folder}/libgpu.so.1", 3) for folder in ("lib", "usr/lib"))],
            "/usr/lib/libgpu.so.1",
            id="a library",
        ),
        pytest.param(
            [("openat", "ENOENT", "/opt/app.conf", 3), ("openat", "", "/etc/app.conf", 0)], None, id="found elsewhere"
        ),
        pytest.param(
            [("openat", "ENOENT", "/etc/app.local", 3), ("openat", "", "/etc/app.conf", 0), *REPORT],
            None,
            id="a syntax error",
        ),
        pytest.param(
            [("openat", "ENOENT", "/root/.sqliterc", 3), ("fcntl", "EAGAIN", "/data/a.db", 4), *REPORT],
            "/data/a.db",
            id="a lock",
        ),
        pytest.param([("openat", "ENOENT", "/root/.sqliterc", 3), *REPORT], None, id="a dotfile"),
        pytest.param([TUNING, *[("read", "", "", 0)] * 1000], None, id="long ago"),
        pytest.param([*PLUGINS, *REPORT], None, id="only a search"),
    ],
)
def test_the_cause(steps, cause):
    assert cause_of(steps) == cause
