"""What the commands that work on a device share: how it is named, and reached."""

import argparse
from contextlib import AbstractContextManager, closing

from oetrace.record import transports
from oetrace.record.transports.base import Target


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="URL", help="the device: ssh://USER@HOST:PORT or adb://[SERIAL] (default: this machine)")
    add("--ssh-option", metavar="NAME=VALUE", action="append", default=[], help="passed to ssh as -o; may repeat")


def connect(arguments: argparse.Namespace) -> AbstractContextManager[Target]:
    return closing(transports.connect(arguments.target, arguments.ssh_option))
