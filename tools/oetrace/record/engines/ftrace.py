"""The kernel's function_graph tracer, driven through tracefs by the shell alone."""

import re
from collections.abc import Iterator
from shlex import quote

from oetrace.record import tracefs
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request

# From here on, function_graph can have a buffer of its own, and follows that buffer's PIDs.
_FIRST_KERNEL_WITH_GRAPH_INSTANCES = (6, 11)
_TEXT_BYTES_PER_BUFFER_BYTE = 4
_OPTIONS = {
    **dict.fromkeys(("funcgraph-abstime", "funcgraph-cpu", "funcgraph-duration", "funcgraph-proc"), 1),
    **dict.fromkeys(("funcgraph-tail", "context-info", "function-fork", "sleep-time"), 1),
    **dict.fromkeys(("funcgraph-overrun", "funcgraph-flat", "funcgraph-args", "latency-format"), 0),
}


def _has_instances(device: Device) -> bool:
    return device.kernel_at_least(*_FIRST_KERNEL_WITH_GRAPH_INSTANCES)


class Ftrace(Engine):
    name, output = "ftrace", "ftrace.txt"

    def takes_every_process(self, recipe: str) -> bool:
        return False

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        yield from tracefs.faults(request.recipe, device)
        if device.main_buffer_use and not (_has_instances(device) or device.graph_is_in_use):
            yield tracefs.in_use(device, device.main_buffer_use)

    def script(self, job: Job) -> Script:
        top = job.device.tracefs
        buffer = f"{top}/instances/{job.folder.rpartition('/')[2]}" if _has_instances(job.device) else top
        conclude = f"""
            echo 0 >{buffer}/tracing_on
            cat {buffer}/per_cpu/cpu*/stats >"$folder/statistics"
            cat {top}/saved_cmdlines >"$folder/names"
            (ulimit -f {job.limit_bytes >> 9}; exec cat {buffer}/trace >"$folder/{self.output}")
        """
        steps = _steps(job, str(top), str(buffer))
        prepare = "\n".join([tracefs.mount(job.device), *(f"{step} || return" for step in steps)])
        return Script(job.command_or_wait(), prepare, conclude, shared=tracefs.ADD_FUNCTION)

    def examine(self, result: Result) -> str:
        with result.output.open("rb") as file:
            calls = sum(b"()" in line for line in file)
        if not calls:
            cause = result.ending or "none of those functions was called, or not by those processes"
            raise NothingRecordedError(f"ftrace recorded no calls: {cause}")
        script = f"cd {quote(result.folder)}; section statistics; cat statistics; section names; cat names"
        said = {key: value.decode(errors="replace") for key, value in result.target.sections(script).items()}
        facts = result.facts
        facts.thread_names = dict(re.findall(r"^(\d+) (.*)$", said["names"], re.MULTILINE))
        losses = "commit overrun|dropped events" if facts.ring else "overrun|commit overrun|dropped events"
        if lost := sum(map(int, re.findall(rf"^(?:{losses}): (\d+)", said["statistics"], re.MULTILINE))):
            facts.warnings.append(
                f"the kernel dropped {lost} events once its buffer was full: "
                "record less with --root, --filter or --depth, or raise --buffer"
            )
        return f"{calls} calls"


def _steps(job: Job, top: str, buffer: str) -> Iterator[str]:
    request = job.request
    size = min(job.buffer_bytes(16 << 20), job.limit_bytes // _TEXT_BYTES_PER_BUFFER_BYTE)
    if buffer != top:
        yield f"undo_later 'rmdir {buffer}' && mkdir {buffer}"
    yield f"change {buffer}/tracing_on 0"
    yield f"change {buffer}/buffer_size_kb {max(16, size // job.device.cpus >> 10)}"
    for name, value in {**_OPTIONS, "overwrite": int(request.ring)}.items():
        yield f"change {buffer}/options/{name} {value}"
    yield f"change {top}/max_graph_depth {request.depth}"
    lists = {
        f"{top}/set_graph_function": request.roots,
        f"{top}/set_graph_notrace": [],
        f"{buffer}/set_ftrace_filter": request.filters + request.roots if request.filters else [],
        f"{buffer}/set_ftrace_notrace": [],
        f"{buffer}/set_ftrace_pid": [],
    }
    for path, names in lists.items():
        yield f"change {path} ''"
        yield from (f"add {path} {quote(name)}" for name in names)
    if job.pids:
        tasks = " ".join(f"/proc/{pid}/task/*" for pid in job.pids)
        yield f'for task in {tasks}; do echo "${{task##*/}}"; done >"$folder/tasks"'
        yield f'cat "$folder/tasks" >{buffer}/set_ftrace_pid'
    elif request.command:
        yield f'echo "$launched" >{buffer}/set_ftrace_pid'
    yield f"change {buffer}/current_tracer function_graph"
    yield f"undo_later 'echo 0 >{buffer}/tracing_on' && echo 1 >{buffer}/tracing_on"
