"""What is measured on the generated inputs: each reader, view and output, through the command and through the API."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmark import generated as sizes
from benchmark.generated import OETRACE, Generated
from benchmark.measure import Cost, Growth, Row, clock_row, cpu_row, medians, memory_row, once
from oetrace.base import console

_BYTES_FOR_AN_EVENT = 200


class Job(NamedTuple):
    command: tuple[str | Path, ...]
    must_print: bytes


class Case(NamedTuple):
    work: str
    ours: Job
    peer_name: str
    peer: Job
    bar: float
    row_of: Callable[[str, Cost, Cost, float, Growth | None], Row] = cpu_row


def _report(made: Generated, path: Path, must_print: str, *options: str) -> Job:
    return Job((*OETRACE, "report", path, "--store", made.program.store, *options), must_print.encode())


def _api(made: Generated, path: Path, must_print: str, expression: str) -> Job:
    script = "import sys; from oetrace import api; t = api.load_trace(sys.argv[1], api.open_store(sys.argv[2])); "
    return Job((sys.executable, "-c", f"{script}print({expression})", path, made.program.store), must_print.encode())


def _shell(script: str, must_print: str, *arguments: Path) -> Job:
    return Job(("sh", "-c", script, "sh", *arguments), must_print.encode())


def forks(made: Generated) -> Iterator[Case]:
    work = f"{sizes.FORKING_EVENTS:,} events of 25,000 processes"
    sched = _report(made, made.forks, "build.sh", "--view", "sched")
    timehist = Job((*made.perf, "sched", "timehist", "--force", "-s", "-i", made.forks), b"build.sh")
    yield Case(f"`sched` of {work} in perf.data", sched, "`perf sched timehist -s`", timehist, 3)
    yield Case("Their `delays`", _report(made, made.forks, "worker", "--view", "delays"), "our `sched`", sched, 1.3)
    page = _report(made, made.forks, "<html", "--view", "sched", "--format", "html")
    yield Case("Their page", page, "our text report", sched, 2.5)
    states = _api(made, made.forks, "running", "t.table('states')['state'][:100]")
    yield Case("Their table of states through the API", states, "our `sched`", sched, 1.2)


def readers(made: Generated) -> Iterator[Case]:
    printed = Job(("trace-cmd", "report", "-i", made.dat), b"build.sh")
    for work, path, bar in (
        (f"`sched` of {sizes.PRINTED_EVENTS:,} events of 13,000 processes in trace.dat", made.dat, 1),
        ("Those events as ftrace text", made.text, 1.5),
        ("Those events as a Perfetto trace", made.perfetto, 1.5),
    ):
        yield Case(work, _report(made, path, "build.sh", "--view", "sched"), "`trace-cmd report`", printed, bar)
    ours, babeltrace = (
        _report(made, made.ctf, "build.sh", "--view", "sched"),
        Job(("babeltrace2", made.ctf), b"build.sh"),
    )
    yield Case("Their switches and wake-ups as CTF", ours, "`babeltrace2`", babeltrace, 1.5)
    graph, peer = _report(made, made.graph, "function"), _report(made, made.text, "build.sh", "--view", "sched")
    yield Case(f"`funcgraph` of {sizes.CALLS:,} calls as text", graph, "our `sched` of that ftrace text", peer, 1)


def stacks(made: Generated) -> Iterator[Case]:
    folded, text = _report(made, made.samples, ";main;f", "--format", "folded"), _report(made, made.samples, "table.c")
    script, report = (
        Job((*made.perf_script(made.samples),), b" main+"),
        Job((*made.perf_report(made.samples),), b"main"),
    )
    yield Case(f"Fold {sizes.SAMPLES:,} samples, no two alike", folded, "`perf script`", script, 1)
    yield Case("Their text report", text, "`perf report`", report, 1.5)
    as_json = _report(made, made.samples, '"function": "main"', "--format", "json")
    yield Case("Their JSON, peak memory", as_json, "our text report's", text, 1.3, memory_row)
    yield Case(
        "Their stacks through the API", _api(made, made.samples, "main", "t.stacks()[0]"), "our text report", text, 1.2
    )
    short, peer = (
        _report(made, made.short_processes, "table.c"),
        Job((*made.perf_report(made.short_processes),), b"main"),
    )
    yield Case(f"The text report of {sizes.PROCESSES:,} short processes", short, "`perf report`", peer, 1.5)

    text = _report(made, made.fewer_samples, "table.c")
    written = _report(made, made.fewer_samples, "\x1f", "--format", "pprof")
    yield Case(f"{sizes.FEWER_SAMPLES:,} such samples written as pprof", written, "our text report", text, 2.5)
    yield Case("Those samples read from pprof", _report(made, made.pprof, "table.c"), "ours from perf.data", text, 2.5)
    printed = _report(made, made.script_text, "main")
    yield Case("Those samples read from `perf script` text", printed, "ours from perf.data", text, 2.5)


def views(made: Generated) -> Iterator[Case]:
    sched = _report(made, made.detailed, "build.sh", "--view", "sched")
    work = f"{sizes.DETAILED_EVENTS:,} events with stacks, system calls and spans"
    for view, printed in {
        "blocked": "table.c",
        "wall": "table.c",
        "spans": "request",
        "boot": "driver",
        "io": "write",
    }.items():
        ours = _report(made, made.detailed, printed, "--view", view)
        yield Case(f"`{view}` of {work if view == 'blocked' else 'those events'}", ours, "our `sched`", sched, 1.5)
    script = Job((*made.perf_script(made.detailed),), b"sched_switch")
    ours = _report(made, made.detailed, "sched_switch", "--view", "events")
    yield Case("`events` of those events", ours, "`perf script`", script, 1.5)
    for name, output, printed in (
        ("JSON", "json", "build.sh"),
        ("a page", "html", "<html"),
        ("a bundle", "perfetto", "build.sh"),
    ):
        ours = _report(made, made.detailed, printed, "--view", "sched", "--format", output)
        yield Case(f"Their `sched` as {name}", ours, "our text report", sched, 2.5)


def symptoms(made: Generated) -> Iterator[Case]:
    sched = _report(made, made.symptoms, "build.sh", "--view", "sched")
    work = f"about {sizes.DETAILED_EVENTS:,} events with pages, write-back and timers"
    for view, printed in {
        "why": "runqueues",
        "memory": "table.c",
        "errors": "ENOENT",
        "writes": "table.c",
        "idle": "table.c",
        "startup": "from exec",
        "critical-path": "request",
    }.items():
        ours = _report(made, made.symptoms, printed, "--view", view)
        yield Case(f"`{view}` of {work if view == 'why' else 'those events'}", ours, "our `sched`", sched, 1.5)


def heaps(made: Generated) -> Iterator[Case]:
    interpreter = next(Path("/usr/lib").glob("**/heaptrack_interpret"))
    peer = _shell('"$1" <"$2" >"$2.read" && heaptrack_print "$2.read"', "step0", interpreter, made.heap)
    ours = _report(made, made.heap, "allocations")
    yield Case(f"`heap` of {sizes.ALLOCATIONS:,} allocations", ours, "`heaptrack_interpret` and `_print`", peer, 2)


def logs(made: Generated) -> Iterator[Case]:
    store = ("--store", made.kernel_store)
    files = made.log, made.console.vmlinux, made.log.with_suffix(".addresses")
    name, peer = "grep and llvm-symbolizer", _shell('grep -F +0x "$1" && llvm-symbolizer -e "$2" <"$3"', ".h:", *files)
    report = Job((*OETRACE, "report", made.log, *store), b"(inlined)")
    yield Case(f"`crash` of a log of 100 MB with {sizes.WARNINGS:,} WARNs", report, name, peer, 3)
    yield Case("`decode` of that log", Job((*OETRACE, "decode", made.log, *store), b"(inlined)"), name, peer, 3)
    many = Job((*OETRACE, "report", *made.logs, *store), b"(inlined)")
    yield Case(f"As much in {sizes.LOGS} logs", many, "one log", report, 1.5)


def small(made: Generated) -> Iterator[Case]:
    numpy = Job((sys.executable, "-c", "import numpy"), b"")
    for work, ours in {
        f"{sizes.FEW:,} events in perf.data": _report(made, made.few_events, "build.sh"),
        f"{sizes.FEW:,} events as text": _report(made, made.few_lines, "build.sh"),
        f"{sizes.FEW:,} samples": _report(made, made.few_samples, "table.c"),
        f"{sizes.FEW:,} lines of `initcall_debug`": _report(made, made.boot_log, "driver"),
        f"{sizes.FEW:,} events through the API": _api(
            made, made.few_events, "build.sh", "t.findings('sched').thread_times"
        ),
    }.items():
        yield Case(work, ours, "`import numpy`", numpy, 3, clock_row)


Cases = Callable[[Generated], Iterator[Case]]


def measured(cases_of: Cases, plain: Generated, tenfold: Generated | None, runs: int) -> Iterator[Row]:
    cases = list(cases_of(plain))
    jobs = list(dict.fromkeys(job for case in cases for job in (case.ours, case.peer)))
    for job in jobs:
        once(*job)  # It warms the caches too.
    costs = dict(zip(jobs, medians([[once(job.command) for job in jobs] for _ in range(runs)]), strict=True))
    larger: list[Cost | None] = [None] * len(cases)
    if tenfold:
        console.note("And at ten times the size")
        larger = [once(case.ours.command) for case in list(cases_of(tenfold))]
    for case, large in zip(cases, larger, strict=True):
        work, ours, peer = f"{case.work}; peer: {case.peer_name}", costs[case.ours], costs[case.peer]
        growth = large and Growth(large.cpu_seconds / ours.cpu_seconds, large.megabytes / ours.megabytes)
        yield case.row_of(work, ours, peer, case.bar, growth)
        if large and cases_of is forks and case is cases[0]:
            allowed = _BYTES_FOR_AN_EVENT * 10 * sizes.FORKING_EVENTS / (1 << 20)
            work = f"Ten times that, peak memory; peer: {_BYTES_FOR_AN_EVENT} B for each event"
            yield Row(work, large.megabytes, allowed, "MiB", 1)
