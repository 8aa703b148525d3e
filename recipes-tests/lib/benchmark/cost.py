"""What tracing costs a device, in instructions under QEMU. Prints Markdown, and exits with 1 if a bar is missed."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from oetrace.base import console
from testbed import TestbedError, debian_guest, qemu, yocto
from testbed.machines import DEBIAN_MACHINES, QEMUARM64, Machine

_JOBS = ["/opt/cost/jobs", "/opt/cost"]
_SCHED_BARS = (0.025, 0.05)  # For the CPU-bound job and the file-bound one.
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
_ON_DEBIAN = [["heap", "lttng"]]
_DORMANT = "LD_PRELOAD=libheapprofd_glibc_preload.so PERFETTO_HEAPPROFD_DORMANT=1"


@contextmanager
def _counting_guest(machine: Machine, kernel: Path, root: Path, scratch: Path) -> Iterator[qemu.Guest]:
    counting = machine._replace(qemu=(*machine.qemu, "-icount", "shift=0"))
    with qemu.boot(counting, kernel, root, scratch / "console.log") as guest:
        guest.put(scratch / "jobs", _JOBS[1])
        guest.run("kill -STOP $(pidof leaky) 2>/dev/null; :")  # The test images' daemon works each second.
        yield guest


def _least(run: Callable[[], str]) -> list[int]:
    """Each figure from the lower of two runs, since the disk's cache or a service may disturb one."""
    return list(map(min, map(int, run().split()), map(int, run().split())))


def _unrecorded(guest: qemu.Guest, environment: str = "") -> list[int]:
    return _least(lambda: guest.run(f"sync; {environment} {' '.join(_JOBS)}"))


def _recorded(guest: qemu.Guest, recipe: str, engine: str, options: list[str], scratch: Path) -> str:
    guest.run("sync")
    command = [sys.executable, "-m", "oetrace", "record", recipe, "--engine", engine, *options, *guest.record_options]
    result = subprocess.run([*command, "-o", scratch / "recording", "--", *_JOBS], capture_output=True, text=True)
    if result.returncode:
        raise TestbedError(f"{recipe} with {engine} failed: {result.stderr}")
    for line in result.stderr.splitlines():
        if line.startswith("warning"):
            console.note(f"{recipe} with {engine}: {line}")
    return result.stdout


def _memory(guest: qemu.Guest) -> int:
    return int(guest.run("grep MemTotal /proc/meminfo").split()[1])


def _row(label: str, times: list[int], plain: list[int]) -> list[float]:
    costs = [time / base - 1 for time, base in zip(times, plain, strict=True)]
    print(f"| {label} | {' | '.join(f'{100 * cost:+.1f} %' for cost in costs)} |", flush=True)
    return costs


def _recipes(guest: qemu.Guest, cases: list[list[str]], idle: list[int], where: str, scratch: Path) -> bool:
    """Whether the bars hold."""
    holds = True
    for recipe, engine, *options in cases:
        times = _least(partial(_recorded, guest, recipe, engine, options, scratch))
        costs = _row(f"`{recipe}`, {engine}{where}", times, idle)
        holds &= recipe != "sched" or all(cost < bar for cost, bar in zip(costs, _SCHED_BARS, strict=False))
    return holds


def _on_yocto(build: yocto.Build, scratch: Path) -> bool:
    for result in (build.bitbake("tracing-test-image"), build.bitbake("virtual/kernel", conf=yocto.UNTRACED)):
        if result.returncode:
            raise TestbedError(result.stdout)
    image, bare_kernel = build.image("tracing-test-image"), build.untraced_deploy_folder / "Image"
    with _counting_guest(QEMUARM64, bare_kernel, image.root, scratch) as guest:
        bare, bare_memory = _unrecorded(guest), _memory(guest)
    with _counting_guest(QEMUARM64, image.kernel, image.root, scratch) as guest:
        idle, sizes = _unrecorded(guest), [path.stat().st_size >> 10 for path in (bare_kernel, image.kernel)]
        console.note(f"Image: {sizes[0]} KiB, and {sizes[1]} KiB with the options. Instructions of the jobs: {bare}")
        console.note(f"The options take {bare_memory - _memory(guest)} KiB of MemTotal.")
        _row("The kernel options, idle", idle, bare)
        return _recipes(guest, _ON_YOCTO, idle, "", scratch)


def _with_perfetto(build: yocto.Build, scratch: Path) -> bool:
    build.tasks_run_by("tracing-test-image-perfetto")
    image = build.image("tracing-test-image-perfetto")
    with _counting_guest(QEMUARM64, image.kernel, image.root, scratch) as guest:
        for label, environment in [("Without heapprofd's library", ""), ("With it dormant", _DORMANT)]:
            pair, start, memory = _least(partial(guest.run, f"{environment} {_JOBS[1]}/allocator"))
            console.note(f"{label}: malloc and free take {pair}, start and exit {start}, and a process {memory} KiB.")
        idle = _unrecorded(guest)
        _row("heapprofd's library, dormant", _unrecorded(guest, _DORMANT), idle)
        return _recipes(guest, _WITH_PERFETTO, idle, "", scratch)


def _on_debian(scratch: Path) -> bool:
    machine = DEBIAN_MACHINES["arm64-recorders"]
    image = debian_guest.assemble(machine, scratch / "debian")
    with _counting_guest(machine, image.kernel, image.root, scratch) as guest:
        return _recipes(guest, _ON_DEBIAN, _unrecorded(guest), " (Debian guest)", scratch)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark-cost", description=__doc__)
    parser.add_argument("--kas", metavar="FILES", help="measure the Yocto image of these kas files too")
    parser.add_argument("--no-debian", action="store_true", help="leave out the engines that run on the Debian guest")
    arguments = parser.parse_args()
    print("| | CPU-bound | file-bound | switch-bound |\n|---|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "jobs").mkdir()
        for name in ("allocator", "jobs"):
            source = Path(__file__).with_name(f"{name}.c")
            subprocess.run([f"{QEMUARM64.triplet}-gcc", "-O2", "-o", scratch / "jobs" / name, source], check=True)
        holds = True
        if arguments.kas:
            build = yocto.Build(f"{arguments.kas}:kas/tests.yml")
            holds &= _on_yocto(build, scratch)
            holds &= _with_perfetto(build, scratch)
        holds &= arguments.no_debian or _on_debian(scratch)
    sys.exit(not holds)


if __name__ == "__main__":
    try:
        main()
    except TestbedError as error:
        sys.exit(f"benchmark-cost: {error}")
