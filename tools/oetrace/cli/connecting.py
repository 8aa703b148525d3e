"""What the commands that work on a device share: how it is named, and reached."""

import argparse
import importlib.util
from contextlib import AbstractContextManager, closing

from oetrace.errors import OetraceError
from oetrace.target.base import Target


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="ssh://USER@HOST:PORT", help="the device (default: this machine)")
    add("--ssh-option", metavar="NAME=VALUE", action="append", default=[], help="passed to ssh as -o; may repeat")


def connect(arguments: argparse.Namespace) -> AbstractContextManager[Target]:
    if arguments.target is None:
        return closing(Target())
    if importlib.util.find_spec("oetrace.target.ssh") is None:
        raise OetraceError("--target works on the host; on the device, leave it out")
    from oetrace.target.ssh import SshTarget

    return closing(SshTarget(arguments.target, arguments.ssh_option))
