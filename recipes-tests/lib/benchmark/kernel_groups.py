"""What each group of TRACING_KERNEL_FEATURES costs while nothing records. Builds one kernel for each."""

from pathlib import Path
from typing import NamedTuple

from benchmark import counting
from oetrace.base import console
from testbed import yocto

# Each kernel has one group more than the last. Most groups need tracepoints, which would otherwise be in every row.
_GROUPS_BEFORE_DEBUG_INFO = ["perf", "crashes", "triggers", "probes", "lttng", "ftrace", "function-graph"]
_IMAGE = "tracing-test-image-minimal"


class _Figures(NamedTuple):
    file_size: int  # In KiB, like the next.
    memory: int
    times: list[int]


def _measure(build: yocto.Build, kernel: Path, scratch: Path) -> _Figures:
    with counting.boot(build.machine, kernel, build.image(_IMAGE).root, scratch) as guest:
        return _Figures(kernel.stat().st_size >> 10, counting.memory(guest), counting.unrecorded(guest))


def _print_row(label: str, figures: _Figures, bare: _Figures) -> None:
    growth = figures.file_size / bare.file_size - 1
    sizes = f"{100 * growth:+.1f} % | {figures.memory - bare.memory:+,} KiB"
    counting.print_row(f"{label} | {sizes}", figures.times, bare.times)


def print_table(build: yocto.Build, scratch: Path) -> None:
    build.tasks_run_by(_IMAGE)
    counting.compile_program("jobs", build.machine, scratch, "-static")  # The image may have musl.
    bare = _measure(build, build.kernel_with(""), scratch)
    console.note(f"With no group the kernel's file has {bare.file_size} KiB. Instructions of the jobs: {bare.times}")
    print("| groups | file | `MemTotal` | CPU-bound | file-bound | switch-bound |\n|---|--:|--:|--:|--:|--:|")
    groups = []
    for group in _GROUPS_BEFORE_DEBUG_INFO:
        groups.append(group)
        _print_row(f"+ `{group}`", _measure(build, build.kernel_with(" ".join(groups)), scratch), bare)
    # The image's own kernel has all groups.
    _print_row("+ `debug-info`", _measure(build, build.image(_IMAGE).kernel, scratch), bare)
