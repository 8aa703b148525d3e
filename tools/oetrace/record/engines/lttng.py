"""LTTng, from starting its daemon to destroying the session."""

import re
from collections.abc import Iterator

from oetrace.record import runpath
from oetrace.record.engines import base
from oetrace.record.engines.base import Engine, Fault, Job, NothingRecordedError, Result, Script
from oetrace.record.probe import Device
from oetrace.record.request import Request

_MALLOC_WRAPPER = "liblttng-ust-libc-wrapper.so"
_SUBBUFFERS = 8
_SCHEDULING = "sched_switch,sched_waking,sched_wakeup_new,sched_process_fork,lttng_statedump_process_state"
# LTTng's events do not say whether they fired in an interrupt, so only these tell who woke a thread. On x86 the timer's
# interrupt has no irq_handler events.
_INTERRUPTS = (
    "irq_handler_entry,irq_handler_exit,irq_softirq_entry,irq_softirq_exit,"
    "timer_hrtimer_expire_entry,timer_hrtimer_expire_exit"
)
_HEAP = "'lttng_ust_libc:*,lttng_ust_statedump:*,lttng_ust_dl:*,lttng_ust_lib:*'"

# LTTNG_HOME keeps the choice of a current session out of the user's home, which may be read-only.
_SHARED = """
session=${folder##*/}
control() { LTTNG_HOME="$folder" lttng --no-sessiond "$@"; }
in_session() { action=$1; shift; control "$action" --session="$session" "$@"; }
"""
# A daemon that runs already is someone else's, and serves any number of sessions.
_START_DAEMON = """
if ! control list >/dev/null 2>&1; then
    LTTNG_HOME="$folder" lttng-sessiond {options} &
    daemon=$!
    undo_later "end_process $daemon"
    until control list >/dev/null 2>&1; do alive "$daemon" || return; nap; done
fi
undo_later 'control destroy "$session" 2>/dev/null'
"""


class Lttng(Engine):
    name, output = "lttng", "ctf"

    def questions(self, request: Request) -> dict[str, str]:
        places = "/sys/module/lttng_tracer /proc/lttng /lib/modules/$(uname -r)/modules.dep*"
        return {"lttng modules": f"ls -d {places} 2>/dev/null | grep lttng; grep -lE 'lttng.tracer' {places} 2>&-"}

    def faults(self, request: Request, device: Device) -> Iterator[Fault]:
        fix = base.add_feature("tracing-lttng")
        if not {"lttng", "lttng-sessiond"} <= device.programs:
            yield Fault("there is no lttng", fix)
        elif request.recipe == "heap":
            if not device.library(_MALLOC_WRAPPER):
                yield Fault("there is no lttng-ust", fix)
        elif not device.answers["lttng modules"]:
            yield Fault("there is no lttng-modules for this kernel", fix)
        elif not device.is_root:
            yield Fault("LTTng traces the kernel only for root", "record as root")

    def script(self, job: Job) -> Script:
        request, launch = job.request, job.command_or_wait()
        if request.recipe == "heap":
            wrapper = str(job.device.library(_MALLOC_WRAPPER))
            libraries = [wrapper, wrapper.replace("-libc-wrapper", "-dl")]
            # Without every allocation the sums are wrong, so the program waits for the tracer.
            patient = 'export LTTNG_HOME="$folder" LTTNG_UST_ALLOW_BLOCKING=1 LTTNG_UST_REGISTER_TIMEOUT=60000'
            launch = "\n".join(
                [patient, runpath.preloading(job.target, job.device.answers["command"], libraries), launch]
            )
        prepare = _START_DAEMON.format(options="--no-kernel" * (request.recipe == "heap"))
        prepare += "\n".join(f"{step} || return" for step in _steps(job))
        snapshot = 'control snapshot record --session="$session"\n' * request.ring
        conclude = f'control stop "$session"\n{snapshot}control destroy "$session"'
        return Script(launch, prepare, conclude, _SHARED, grows=not request.ring)

    def examine(self, result: Result) -> str:
        streams = [path for path in result.output.rglob("*") if path.is_file() and path.parent.name != "index"]
        size = sum(path.stat().st_size for path in streams if path.name != "metadata")
        if not size:
            raise NothingRecordedError(f"LTTng recorded no events: {result.ending or 'no program reported to it'}")
        if not result.facts.ring and (lost := re.search(r"\d+ (events were discarded|packets were lost)", result.log)):
            result.facts.warnings.append(f"{lost[0]}, since LTTng did not keep up: raise --buffer")
        return f"{size >> 10} KiB of events"


def _steps(job: Job) -> Iterator[str]:
    request, device = job.request, job.device
    size = job.buffer_bytes(device.cpus * (2 << 20 if request.recipe == "sched" and not request.ring else 8 << 20))
    size = min(size, job.limit_bytes // 2) // device.cpus
    subbuffer = base.power_of_two_below(max(64 << 10, size // _SUBBUFFERS))
    yield f'control create "$session" --output="$folder/{Lttng.output}"' + " --snapshot" * request.ring

    channel = f"in_session enable-channel --subbuf-size={subbuffer} --num-subbuf={_SUBBUFFERS}"
    contexts = "in_session add-context --userspace --channel=user --type=ip --type=vpid --type=vtid --type=procname"
    if request.recipe == "heap":
        yield f"{channel} --userspace --blocking-timeout=inf user && {contexts}"
        yield f"in_session enable-event --userspace --channel=user {_HEAP}"
    else:
        kernel = "in_session enable-event --kernel --channel=kernel"
        yield f"{channel} --kernel kernel && {kernel} {_SCHEDULING},{_INTERRUPTS}"
        yield "in_session add-context --kernel --channel=kernel --type=pid --type=tid"
        if request.recipe == "system":
            yield f"{kernel} --syscall --all"
            # Few architectures have a tracepoint for page faults.
            yield f"{{ {kernel} --probe=handle_mm_fault page_fault || :; }}"
        if device.library(_MALLOC_WRAPPER):
            yield f"in_session enable-channel --userspace user && {contexts}"
            yield "in_session enable-event --userspace --channel=user --all"
    yield 'control start "$session"'
