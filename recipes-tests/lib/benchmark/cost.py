"""What tracing costs a device, in instructions under QEMU. Prints Markdown, and exits with 1 if a bar is missed."""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmark import blackbox_cost, counting, kernel_groups, whole_cost
from oetrace.base import console
from testbed import TestbedError, debian_guest, qemu, yocto
from testbed.machines import DEBIAN_MACHINES, QEMUARM64

_BARS = {"sched": (0.025, 0.05), "why": (0.02, 0.05)}  # For the CPU-bound job and the file-bound one.
# The buffers wrap, so that the tracer works to the end.
_GRAPH = ["--root", "vfs_read", "--ring", "--buffer", "2"]
_ON_YOCTO = [
    *(["cpu", "perf"], ["sched", "perf"], ["sched", "lttng"], ["blocked", "perf"], ["system", "perf"]),
    *(["system", "lttng"], ["funcgraph", "ftrace", *_GRAPH], ["heap", "heaptrack"]),
]
_WITH_PERFETTO = [
    *([recipe, "perfetto"] for recipe in ("cpu", "sched", "blocked", "system", "heap")),
    ["funcgraph", "perfetto", *_GRAPH],
]
_ON_DEBIAN = [
    *(["heap", "lttng"], ["sched", "perf"], ["sched", "perf", "--ring", "--stop-on-delay", "100s"]),
    ["sched", "perfetto"],
    *(["wall", "perf"], ["io", "perf"], ["calls", "perf", "--function", "write"], ["heap", "perf"]),
    *([preset, "perf"] for preset in ("why", "memory", "errors", "writes", "idle", "startup")),
]
_DORMANT = "LD_PRELOAD=libheapprofd_glibc_preload.so PERFETTO_HEAPPROFD_DORMANT=1"


def _recorded(guest: qemu.Guest, recipe: str, engine: str, options: list[str], scratch: Path, job: list[str]) -> str:
    guest.run("sync")
    command = [sys.executable, "-m", "oetrace", "record", recipe, "--engine", engine, *options, *guest.record_options]
    result = subprocess.run([*command, "-o", scratch / "recording", "--", *job], capture_output=True, text=True)
    if result.returncode:
        raise TestbedError(f"{recipe} with {engine} failed: {result.stderr}")
    for line in result.stderr.splitlines():
        if line.startswith("warning"):
            console.note(f"{recipe} with {engine}: {line}")
    return result.stdout


def _recipes(guest: qemu.Guest, cases: list[list[str]], idle: list[int], where: str, scratch: Path) -> bool:
    """Whether the bars hold."""
    holds = True
    for recipe, engine, *options in cases:
        times = counting.least(partial(_recorded, guest, recipe, engine, options, scratch, counting.JOBS))
        costs = counting.print_row(f"`{' '.join([recipe, *options])}`, {engine}{where}", times, idle)
        if recipe in _BARS and not options:
            holds &= all(cost < bar for cost, bar in zip(costs, _BARS[recipe], strict=False))
    return holds


def _on_yocto(build: yocto.Build, scratch: Path) -> bool:
    build.tasks_run_by("tracing-test-image")
    image = build.image("tracing-test-image")
    with counting.boot(QEMUARM64, image.kernel, image.root, scratch) as guest:
        idle = counting.unrecorded(guest)
        console.note(f"Instructions of the jobs while nothing records: {idle}")
        return _recipes(guest, _ON_YOCTO, idle, "", scratch)


def _with_perfetto(build: yocto.Build, scratch: Path) -> bool:
    build.tasks_run_by("tracing-test-image-perfetto")
    image = build.image("tracing-test-image-perfetto")
    with counting.boot(QEMUARM64, image.kernel, image.root, scratch) as guest:
        for label, environment in [("Without heapprofd's library", ""), ("With it dormant", _DORMANT)]:
            pair, start, memory = counting.least(partial(guest.run, f"{environment} {counting.FOLDER}/allocator"))
            console.note(f"{label}: malloc and free take {pair}, start and exit {start}, and a process {memory} KiB.")
        idle = counting.unrecorded(guest)
        counting.print_row("heapprofd's library, dormant", counting.unrecorded(guest, _DORMANT), idle)
        return _recipes(guest, _WITH_PERFETTO, idle, "", scratch)


def _each_allocation(guest: qemu.Guest, scratch: Path) -> None:
    job = [f"{counting.FOLDER}/allocator", "pairs"]
    runs = {"no engine": partial(guest.run, " ".join(job))}
    runs |= {name: partial(_recorded, guest, "heap", name, [], scratch, job) for name in ("heaptrack", "lttng", "perf")}
    for name, run in runs.items():
        console.note(f"With {name}, malloc and free take {counting.least(run)[0]}.")


def _on_debian(presets: list[str], scratch: Path) -> bool:
    machine = DEBIAN_MACHINES["arm64-recorders"]
    image = debian_guest.assemble(machine, scratch / "debian")
    os.environ["OETRACE_STORE"] = str(image.store)  # For `calls`.
    with counting.boot(machine, image.kernel, image.root, scratch) as guest:
        cases = [case for case in _ON_DEBIAN if case[0] in presets or not presets]
        idle = counting.unrecorded(guest)
        holds = _recipes(guest, cases, idle, " (Debian guest)", scratch)
        if "blackbox" in presets or not presets:
            holds &= blackbox_cost.within_its_bars(guest, idle, scratch)
        if "why" in presets or not presets:
            whole_cost.of_why(guest, scratch)
        if presets:
            return holds
        _each_allocation(guest, scratch)
        return whole_cost.compare_with_perf(guest, scratch) and holds


def _while_recording(build: yocto.Build | None, on_debian: bool, presets: list[str], scratch: Path) -> bool:
    print("| | CPU-bound | file-bound | switch-bound |\n|---|--:|--:|--:|", flush=True)
    for name in ("allocator", "jobs"):
        counting.compile_program(name, QEMUARM64, scratch)
    holds = True
    if build:
        holds &= _on_yocto(build, scratch)
        holds &= _with_perfetto(build, scratch)
    if on_debian:
        holds &= _on_debian(presets, scratch)
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-cost", description=__doc__)
    parser.add_argument("--kas", metavar="FILES", help="measure the Yocto image of these kas files too")
    parser.add_argument("--no-debian", action="store_true", help="leave out the engines that run on the Debian guest")
    parser.add_argument(
        "--preset", action="append", default=[], help="on the Debian guest, only this preset, or blackbox; may repeat"
    )
    parser.add_argument("--groups", action="store_true", help="measure each group of kernel options, and no recorder")
    arguments = parser.parse_args()
    build = yocto.Build(f"{arguments.kas}:kas/tests.yml") if arguments.kas else None
    with tempfile.TemporaryDirectory() as folder:
        if not arguments.groups:
            sys.exit(not _while_recording(build, not arguments.no_debian, arguments.preset, Path(folder)))
        if not build:
            parser.error("--groups needs --kas")
        kernel_groups.print_table(build, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except TestbedError as error:
        sys.exit(f"benchmark-cost: {error}")
