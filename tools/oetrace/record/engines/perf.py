"""perf, for samples and for tracepoints, keeping the Build ID of everything that was mapped."""

from oetrace.base.wording import counted
from oetrace.codecs import ending
from oetrace.codecs.recording import Facts, file_key
from oetrace.record import build_ids
from oetrace.record.engines import kernel_symbols, perf_events, perf_output
from oetrace.record.engines.base import Completion, Engine, NothingRecordedError, Result
from oetrace.record.job import Job
from oetrace.record.presets import PRESETS
from oetrace.record.probing import definitions
from oetrace.record.request import Request
from oetrace.record.shell import Variables
from oetrace.record.sources.heap import HEAP


class Perf(Engine):
    name = "perf"

    def natural_end(self, request: Request) -> str:
        return ending.DURATION if request.duration else super().natural_end(request)

    def variables(self, request: Request) -> Variables:
        tracepoints = request.preset_tracepoints(self.name)
        has_probes = any(source.script == "probes" for source in request.sources(self.name))
        return {
            "perf_counters": " ".join(perf_events.counter_options(request)),
            "perf_needs_formats": bool(tracepoints or request.tracepoints or has_probes),
            "perf_tracepoints": "\n".join(perf_events.tracepoint_lines(request)),
            "highest_paranoia": _highest_paranoia(request),
            "unwind": request.unwind,
            "stack_bytes": request.stack_bytes,
        }

    def complete(self, request: Request, job: Job, facts: Facts) -> Completion:
        for source in request.sources(self.name):
            probes, warnings = source.place_probes(job)
            facts.probes += probes
            facts.warnings += warnings
        return Completion({"probe_commands": definitions.commands(job, facts.probes)}, {})

    def examine(self, result: Result) -> str:
        survey, facts = perf_output.survey_and_scrub(result.output), result.facts
        request = Request(PRESETS[facts.recipe])
        if request.has(HEAP) and facts.ended_by == ending.COMMAND and not survey.lost:
            facts.has_left_children = bool(survey.forked - survey.ended)
        noun = "samples" if request.only_samples else "events"
        if not (survey.samples or (request.ends_at_once and not survey.damage)):
            cause = "no probed function was called" if facts.probes else "what it watched used no CPU time"
            raise NothingRecordedError(f"perf recorded no {noun}: {result.cause_or(survey.damage or cause)}")
        result.remarks += survey.remarks
        if result.names_code:
            unidentified = [m for m in survey.unidentified if file_key(m.inode, m.path) not in facts.file_build_ids]
            facts.file_build_ids |= build_ids.of_mappings(result.target, unidentified, f"{result.folder}/prepared")
            table = build_ids.kernel_symbols(result.target, result.folder)
            result.kallsyms = kernel_symbols.needed_by(result.output, table, survey.kernel_ends)
        for name in [name for name in result.side_files if name.startswith("perf-")]:
            if name not in {f"perf-{pid}.map" for pid in survey.generators}:
                del result.side_files[name]
        if request.ends_at_once:
            return counted(sum(name.startswith("thread-") for name in result.side_files), "thread")
        return f"{survey.samples} {noun}"


def _highest_paranoia(request: Request) -> int:
    """The value of kernel.perf_event_paranoid that still lets any user record this."""
    if not request.only_samples or request.tracepoints:
        return -1
    return 2 if request.command or request.processes else 0
