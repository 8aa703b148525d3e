"""Join the shell program that checks a device and records on it, with a plan for each engine that might."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from shlex import join

from oetrace.codecs import device_folder, recording
from oetrace.codecs.recording import Facts
from oetrace.record import shell
from oetrace.record.engines.base import Engine
from oetrace.record.request import Request
from oetrace.record.sources.kernel_events import PAGE_FAULTS

_COMMON = ("basics", "survey", "changes", "counters", "build_ids", "supervisor")
_USES = dict.fromkeys(("open_files", "failures", "exits"), "probes")  # Scripts that call another's functions.


class Program:
    """Its plans are the functions plan_0, plan_1 and so on. It only defines things, and runs nothing."""

    def __init__(self, plans: Iterable[tuple[Request, Engine]], surroundings: shell.Variables) -> None:
        """`surroundings` say how it is run: the `device`'s name, its `patience`, and whether it `owns_parent`."""
        self.plans = {f"plan_{number}": plan for number, plan in enumerate(plans)}
        self.session = f"oetrace-{os.urandom(4).hex()}"
        self._boundary = os.urandom(8).hex()
        self._surroundings = surroundings

    def text(self) -> str:
        engines = dict.fromkeys(engine.name for _, engine in self.plans.values())
        used = [name for request, engine in self.plans.values() for name in _scripts(request, engine)]
        sources = dict.fromkeys([*used, *(_USES[name] for name in used if name in _USES)])
        settings = {
            "session": self.session,
            "event_group": self.session.replace("-", "_"),
            "boundary": self._boundary,
            "RESULTS": " ".join(device_folder.RESULTS),
            **self._surroundings,
        }
        return "\n".join(
            [
                shell.assignments(settings),
                *(shell.script(f"device/{name}.sh") for name in _COMMON),
                *map(_default_stages, [*engines, *sources]),
                *(f"{name}_launch() {{ become_command; }}\n{name}_has_begun() {{ :; }}" for name in engines),
                *(shell.script(f"engines/{name}.sh") for name in engines),
                *(shell.script(f"sources/{name}.sh") for name in sources),
                *(f"{name}() {{\n{shell.assignments(_variables(*plan))}}}\n" for name, plan in self.plans.items()),
            ]
        )

    def description(self, facts: Facts, request: Request, engine: Engine) -> str:
        """The text of script.json, with which the folder on the device explains itself."""
        own = device_folder.Plan(self._boundary, engine.takes_every_process(request), engine.natural_end(request))
        return json.dumps({"format": recording.FORMAT, **asdict(facts), **asdict(own)})


def facts_of(request: Request, engine: Engine) -> Facts:
    """What is known before the recording."""
    return Facts(
        request.preset.name,
        engine.name,
        [],
        traced_command=request.command,
        ring=request.ring,
        events=request.events,
        stop_marker=request.stop_marker,
        stop_delay=request.stop_delay,
        asked_duration=round(request.duration * 1e9) if request.duration else None,
        has_paused=request.pauses,
    )


def _scripts(request: Request, engine: Engine) -> list[str]:
    return [source.script for source in request.sources(engine.name) if source.script]


def _default_stages(name: str) -> str:
    return "\n".join(f"{name}_{stage}() {{ :; }}" for stage in ("check", "prepare", "conclude"))


def _variables(request: Request, engine: Engine) -> shell.Variables:
    sources = request.sources(engine.name)
    has_stacks = request.has_stacks(engine.name)
    variables = {
        "preset": request.preset.name,
        "engine": engine.name,
        "engine_output": device_folder.OUTPUTS[engine.name],
        "sources": " ".join(_scripts(request, engine)),
        "command": join(request.command),
        "program": request.command[0] if request.command else "",
        "processes": "\n".join(request.processes),
        "duration": request.seconds,
        "ring": request.ring,
        "wanted_limit_kb": request.max_bytes and request.max_bytes >> 10,
        "wanted_buffer_kb": request.buffer_bytes and request.buffer_bytes >> 10,
        "preset_tracepoints": " ".join(request.preset_tracepoints(engine.name)) if engine.reads_tracefs else "",
        "further_tracepoints": " ".join(request.tracepoints),
        "takes_every_process": engine.takes_every_process(request),
        "ends_at_once": request.ends_at_once,
        "is_busy": any(source.is_busy for source in sources),
        "has_stacks": has_stacks,
        # The fields of an event may point to functions too.
        "names_code": engine.name == "perf" and (has_stacks or request.has(PAGE_FAULTS) or bool(request.events)),
        **engine.variables(request),
    }
    for source in sources:
        variables |= source.variables(request)
    return variables
