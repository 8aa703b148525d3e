"""Record a command given after --, the processes of -p, or else the whole system."""

import argparse
import importlib.util
import math
import time
from contextlib import closing
from pathlib import Path

from oetrace import console
from oetrace.errors import OetraceError
from oetrace.record.cpu import MAX_STACK_BYTES, CpuRequest, record_cpu
from oetrace.target.base import Target


def configure(parser: argparse.ArgumentParser) -> None:
    defaults = CpuRequest()
    parser.usage = "%(prog)s cpu [options] [-- COMMAND ...]"
    parser.set_defaults(trailing=[])
    add = parser.add_argument
    add("recipe", choices=["cpu"], help="cpu: where processor time goes")
    add("--target", metavar="ssh://USER@HOST:PORT", help="the device (default: this machine)")
    add("--ssh-option", metavar="NAME=VALUE", action="append", default=[], help="passed to ssh as -o; may repeat")
    add("--engine", choices=["perf"], default="perf")
    add("-d", "--duration", metavar="SECONDS", type=float, help="default: until the command ends, or Ctrl-C")
    add("-p", "--process", metavar="PID|NAME", action="append", default=[], help="may repeat")
    add("-o", "--output", metavar="FILE", type=Path, help="default: cpu-DATE-TIME.oetrace")
    add("-F", "--frequency", metavar="HZ", type=int, default=defaults.frequency, help="default: %(default)s")
    add("--unwind", choices=["auto", "fp", "dwarf"], default="auto", help="auto: fp on aarch64, dwarf elsewhere")
    add(
        "--stack-size",
        metavar="BYTES",
        type=int,
        default=defaults.stack_bytes,
        help="of stack kept with each dwarf sample (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.duration is not None and not (math.isfinite(arguments.duration) and arguments.duration >= 0.001):
        raise OetraceError("--duration must be at least 0.001 seconds")
    if arguments.frequency < 1:
        raise OetraceError("--frequency must be at least 1")
    if not 0 < arguments.stack_size <= MAX_STACK_BYTES:
        raise OetraceError(f"--stack-size must be from 1 to {MAX_STACK_BYTES}, which is the kernel's limit")
    request = CpuRequest(
        command=arguments.trailing,
        processes=arguments.process,
        duration=arguments.duration,
        frequency=arguments.frequency,
        unwind=arguments.unwind,
        stack_bytes=arguments.stack_size,
    )
    output = arguments.output or Path(time.strftime(f"{arguments.recipe}-%Y%m%d-%H%M%S.oetrace"))
    with closing(_connect(arguments.target, arguments.ssh_option)) as target:
        samples = record_cpu(target, request, output)
    console.note(f"Wrote {samples} samples to {output}")


def _connect(url: str | None, ssh_options: list[str]) -> Target:
    if url is None:
        return Target()
    if importlib.util.find_spec("oetrace.target.ssh") is None:
        raise OetraceError("--target works on the host; on the device, leave it out")
    from oetrace.target.ssh import SshTarget

    return SshTarget(url, ssh_options)
