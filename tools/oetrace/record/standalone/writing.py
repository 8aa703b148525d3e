"""Write the script. It has a plan for each kind of device, made by the engines as for a device that they had seen."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from shlex import quote
from typing import Any

from oetrace import __version__
from oetrace.base.errors import OetraceError
from oetrace.codecs import recording
from oetrace.record import recorder, session, shell, supervisor
from oetrace.record.engines import ENGINES
from oetrace.record.engines.base import Engine, Job
from oetrace.record.presets import SWITCH
from oetrace.record.probe import Device
from oetrace.record.request import Request
from oetrace.record.transports.base import Target

_ENGINES = ("perf", "ftrace", "tracefs")
_MACHINES = ("aarch64", "arm", "riscv64", "x86_64", "other")
_KERNELS = ("4.1", "5.12", "6.11")  # Each is the first for which an engine does something in another way.
_ANY_PID = (1 << 31) - 1  # The script puts in the real ones.
# What a device may lack: a test of run.sh that fails then, and how such a device looks to the engines.
_LACKS: list[tuple[str, dict[str, Any]]] = [
    ("says programs perf", {"programs": set()}),
    ("test -e /proc/sys/kernel/perf_event_paranoid", {"sysctls": {}}),
    ("says tracefs /", {"has_tracefs": False}),
    (f"says events {SWITCH}", {"events": set()}),
    ("says tracers function_graph", {"tracers": []}),
    ("! says current function_graph", {"graph_is_in_use": True}),
    ("! main_buffer_is_used", {"main_buffer_use": "it is on, or holds a trace"}),
    ("has_section has_triggers", {"has_triggers": False}),
    ("has_section has_kprobes", {"has_kprobes": False}),
    ("says set_event initcall_start", {"enabled_events": []}),
]


def standalone_script(request: Request, output: str, *, prints: bool) -> str:
    engine = ENGINES[request.engines[0]]
    if request.preset.has_probes:
        raise OetraceError(f"{request.preset.name} has to read the device's programs first, so it cannot use --script")
    if engine.name not in _ENGINES:
        raise OetraceError(f"a script records with perf or ftrace, and not with {engine.name}")
    token = os.urandom(8).hex()
    folder = session.new_folder(f"/{token}")
    plans: dict[str, list[str]] = defaultdict(list)
    for machine, kernel in product(_MACHINES, _KERNELS):
        device = _capable_device(request, machine, kernel)
        pids = [_ANY_PID] if request.processes else []
        job = Job(Target(), request, device, folder, pids, request.max_bytes or recorder.DEFAULT_LIMIT_BYTES)
        script = recorder.script_for(engine, job)
        plan = [*_checks(engine, request, device), _put("engine.sh", supervisor.engine_file(job, script))]
        plans["\n".join(plan)].append(f"{machine}/{kernel}")
    facts = replace(device.facts, command=[], focus=[])
    description = json.dumps({"format": recording.FORMAT, **asdict(facts), "boundary": token})
    files = {"supervisor.sh": shell.script("supervisor.sh"), "fit.sh": shell.script("standalone/fit.sh")}
    files |= script.files
    settings: shell.Variables = {
        "preset": request.preset.name,
        "token": token,
        "name": folder.rpartition("/")[2],
        "output": output,
        "prints": prints,
        "engine_output": engine.output,
        "leftovers": " ".join(engine.leftovers),
        "has_stacks": request.preset.has_stacks or request.preset.counts_page_faults or bool(request.events),
        "processes": "\n".join(request.processes),
        "program": request.command[0] if request.command else "",
        "wanted_kb": request.max_bytes and request.max_bytes >> 10,
        "memory_kb": request.buffer_bytes and request.buffer_bytes >> 10,
        "further_events": " ".join([*request.preset.tracepoints, *request.tracepoints]),
        "kernels": " ".join(_KERNELS),
        "any_pid": _ANY_PID,
        "description": description,
    }
    return "\n".join(
        [
            f"#!/bin/sh\n# Records {request.preset.name}: {request.preset.summary}. Written by oetrace {__version__}.",
            shell.script("standalone/usage.sh"),
            shell.assignments(settings),
            f"probe() (\n{shell.script('probe.sh')})\n",
            f"note_files() (\n{shell.script('device.sh')}{shell.script('standalone/notes.sh')})\n",
            "put_files() {",
            *(_put(name, text) for name, text in files.items()),
            "}\n\nput_plan() {\ncase $1 in",
            *(f"{'|'.join(kinds)})\n{plan}\n;;" for plan, kinds in plans.items()),
            "esac\n}\n",
            shell.script("standalone/run.sh"),
        ]
    )


def _put(name: str, text: str) -> str:
    return f"put {name} {quote(text)}"


def _capable_device(request: Request, machine: str, kernel: str) -> Device:
    """With one processor, so that buffers have their size for each. fit.sh takes out what the real one lacks."""
    return Device(
        "this device",
        recording.Facts("", "", [], machine=machine, kernel_release=kernel),
        is_root=True,
        memory_bytes=1 << 40,
        programs={"perf"},
        sysctls={"perf_event_paranoid": 2},
        has_tracefs=True,
        tracefs="/sys/kernel/tracing",
        tracers=["function_graph"],
        events={*request.preset.tracepoints, *request.tracepoints, SWITCH},
        has_kprobes=True,
        has_triggers=True,
        enabled_events=["initcall:initcall_start"],
        answers={
            "perf usage": "--sample-cpu --user-regs --buildid-mmap --max-size",
            "perf registers": "lr",
            "perf build": "",
            "opening function": "do_filp_open",
        },
    )


def _checks(engine: Engine, request: Request, device: Device) -> Iterator[str]:
    """The engines' own words for each lack that matters to this recording."""
    lacks = [*_LACKS, *((f"says events {name}", {"events": device.events - {name}}) for name in request.tracepoints)]
    if request.preset.names_files:
        lacks.append(("says events syscalls/", {"events": {SWITCH}}))
    anyway = recorder.faults_of(engine, request, device)
    for test, changes in lacks:
        faults = recorder.faults_of(engine, request, replace(device, **changes))
        for fault in (fault for fault in faults if fault not in anyway):
            yield f"{test} || {'fail' if fault.is_fatal else 'warn'} {quote(str(fault))}"
