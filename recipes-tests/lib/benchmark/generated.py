"""The generated inputs of one seed and one size. Each is written when it is first asked for."""

import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

from benchmark import inputs, peers
from benchmark.generators import console_log, ctf, function_graph, perf_data, scheduler, tracepoints
from benchmark.generators.program import Program
from oetrace.store.candidate import Candidate
from oetrace.store.writer import StoreWriter
from testbed import cache_folder

OETRACE = (sys.executable, "-m", "oetrace")
FORKING_EVENTS, PRINTED_EVENTS, DETAILED_EVENTS = 687_000, 357_000, 100_000
SAMPLES, FEWER_SAMPLES, PROCESSES, ALLOCATIONS, CALLS = 136_000, 20_000, 20_000, 100_000, 50_000
LOG_BYTES, WARNINGS, LOGS = 10**8, 2000, 200
FEW = 3000


class Generated:
    def __init__(self, folder: Path, seed: int, scale: int = 1) -> None:
        folder.mkdir(exist_ok=True)
        self._folder, self._seed, self.scale = folder, seed, scale

    @cached_property
    def perf(self) -> list[str | Path]:
        return peers.unpack_perf(cache_folder("benchmark") / "perf")

    @cached_property
    def program(self) -> Program:
        return Program(self._seed, self._folder / "program")

    def perf_script(self, recording: Path) -> list[str | Path]:
        return [*peers.perf_script(self.perf, self.program.store, recording, self._folder / "for-perf"), "--no-inline"]

    def perf_report(self, recording: Path) -> list[str | Path]:
        """By function and without callers, as our tables are."""
        options: list[str | Path] = ["--force", "--stdio", "--no-inline", "--call-graph", "none", "-i", recording]
        return [*peers.with_store(self.perf, self.program.store, self._folder / "for-perf"), "report", *options]

    def _events(self, name: str, events: int, *, is_detailed: bool = False) -> Path:
        simulated = (scheduler.detailed if is_detailed else scheduler.forking)(self._seed, self.scale * events)
        path = self._folder / name
        if path.suffix == ".data":
            perf_data.write_events(simulated, self.program, self._seed, path, has_stacks=is_detailed)
        elif path.suffix == ".dat":
            tracepoints.write_dat(simulated, scheduler.CPUS, path)
        else:
            tracepoints.write_text(simulated, path)
        return path

    @cached_property
    def forks(self) -> Path:
        return self._events("forks.data", FORKING_EVENTS)

    @cached_property
    def detailed(self) -> Path:
        return self._events("detailed.data", DETAILED_EVENTS, is_detailed=True)

    @cached_property
    def symptoms(self) -> Path:
        simulated, path = (
            scheduler.with_symptoms(self._seed, self.scale * DETAILED_EVENTS),
            self._folder / "symptoms.data",
        )
        perf_data.write_events(simulated, self.program, self._seed, path, has_stacks=True, has_symptoms=True)
        return path

    @cached_property
    def few_events(self) -> Path:
        return self._events("few.data", FEW)

    @cached_property
    def few_lines(self) -> Path:
        return self._events("few.txt", FEW)

    @cached_property
    def dat(self) -> Path:
        return self._events("trace.dat", PRINTED_EVENTS)

    @cached_property
    def text(self) -> Path:
        return self._events("trace.txt", PRINTED_EVENTS)

    @cached_property
    def perfetto(self) -> Path:
        """It has each event whole, which is its slower form."""
        shutil.unpack_archive(self._converted(self.dat, "bundle.tar"), self._folder)
        return self._folder / "trace.perfetto"

    @cached_property
    def ctf(self) -> Path:
        ctf.write(self.dat, self._folder / "ctf")
        return self._folder / "ctf"

    def _samples(self, samples: int) -> Path:
        perf_data.write_samples(
            self.program, self._seed, self.scale * samples, path := self._folder / f"{samples}.data"
        )
        return path

    @cached_property
    def samples(self) -> Path:
        return self._samples(SAMPLES)

    @cached_property
    def fewer_samples(self) -> Path:
        return self._samples(FEWER_SAMPLES)

    @cached_property
    def few_samples(self) -> Path:
        return self._samples(FEW)

    @cached_property
    def short_processes(self) -> Path:
        path = self._folder / "short.data"
        perf_data.write_short_processes(self.program, self._seed, self.scale * PROCESSES, path)
        return path

    @cached_property
    def script_text(self) -> Path:
        with (self._folder / "script.txt").open("wb") as text:
            subprocess.run(self.perf_script(self.fewer_samples), stdout=text, stderr=subprocess.DEVNULL, check=True)
        return self._folder / "script.txt"

    @cached_property
    def pprof(self) -> Path:
        return self._converted(self.fewer_samples, "samples.pprof")

    def _converted(self, source: Path, name: str) -> Path:
        options: list[str | Path] = ["--store", self.program.store, "-o", self._folder / name]
        subprocess.run([*OETRACE, "report", source, *options], capture_output=True, check=True)
        return self._folder / name

    @cached_property
    def graph(self) -> Path:
        function_graph.write(self._seed, self.scale * CALLS, path := self._folder / "graph.txt")
        return path

    @cached_property
    def heap(self) -> Path:
        """A real one, of a program that `program.store` then has."""
        program, source = self._folder / "allocations", Path(__file__).parent / "generators/allocations.c"
        subprocess.run(["gcc", "-O1", "-g", "-Wl,--build-id", "-o", program, source], check=True)
        StoreWriter(self.program.store).add(Candidate.inspect(program))
        recorder = next(Path("/usr/lib").glob("**/heaptrack/libheaptrack_preload.so"))
        environment = {"LD_PRELOAD": str(recorder), "DUMP_HEAPTRACK_OUTPUT": str(self._folder / "heaptrack.raw")}
        subprocess.run([program, str(self._seed), str(self.scale * ALLOCATIONS)], env=environment, check=True)
        return self._folder / "heaptrack.raw"

    @cached_property
    def kernel_store(self) -> Path:
        return inputs.kernel_store(cache_folder("benchmark", "kernel-store"))

    @cached_property
    def console(self) -> console_log.Console:
        return console_log.Console(self.kernel_store, self._seed)

    @cached_property
    def log(self) -> Path:
        """The addresses of its frames are beside it."""
        path = self._folder / "console.log"
        addresses = self.console.write(path, self.scale * LOG_BYTES, self.scale * WARNINGS)
        path.with_suffix(".addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
        return path

    @cached_property
    def logs(self) -> list[Path]:
        paths = [self._folder / f"device{number}.log" for number in range(self.scale * LOGS)]
        for path in paths:
            self.console.write(path, LOG_BYTES // LOGS, WARNINGS // LOGS)
        return paths

    @cached_property
    def boot_log(self) -> Path:
        console_log.write_boot(self._seed, self.scale * FEW // 2, path := self._folder / "boot.log")
        return path
