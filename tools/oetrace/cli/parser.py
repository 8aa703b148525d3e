"""The whole command line. The help, docs/cli.md, the man page and the shells' completion all come from it."""

import argparse
import importlib
import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, NoReturn

from oetrace import __version__
from oetrace.base.errors import OetraceError

_WIDTH = 78


class Command(NamedTuple):
    summary: str
    examples: tuple[str, str]  # What follows its name.


# Each has a module of its name in this directory.
COMMANDS = {
    "why": Command(
        "check each resource of a device, and say what is wrong and in which line",
        ("--target ssh://root@device --store build/symbols", "-p my-app -d 30 -o why.html --keep why.oetrace"),
    ),
    "record": Command(
        "record on this device, or on another over ssh or adb",
        ("cpu --target ssh://root@device -d 10 -o cpu.oetrace", "wall -o wall.oetrace -- my-app --once"),
    ),
    "doctor": Command(
        "check what each preset needs of a device, and say how to fix what is missing",
        ("--target ssh://root@device", "cpu heap --store build/symbols"),
    ),
    "stacks": Command(
        "show where each thread of a running process is, and what it waits for",
        ("-p my-app --target ssh://root@device --store build/symbols", "-p 412 --keep hang.oetrace"),
    ),
    "report": Command(
        "turn a recording, an incident, a core or a log into a table, a flame graph or a file for another viewer",
        ("cpu.oetrace --store build/symbols -o flame.html", "--diff old.oetrace new.oetrace --fail-above 10%"),
    ),
    "fetch": Command(
        "copy the incidents that a device's black box has kept",
        ("--target ssh://root@device -o incidents", "--target adb:// -o incidents --remove"),
    ),
    "fleet": Command(
        "group the incidents, cores and logs of many devices and releases",
        ("incidents --store symbols", "s3://acme/incidents --store s3://acme/symbols -o fleet.html"),
    ),
    "decode": Command(
        "copy a log, and add functions and lines to the stacks in it",
        ("console.log --store build/symbols", "--store product.symbols.tar.zst <console.log"),
    ),
    "debug": Command(
        "open a core in GDB, with the right files and sources",
        ("core --store build/symbols", "core --store build/symbols -- -batch -ex 'bt full'"),
    ),
    "annotate": Command(
        "show which lines of a function took the time",
        ("cpu.oetrace --store build/symbols", "cpu.oetrace parse_frame --asm --store build/symbols"),
    ),
    "query": Command(
        "run SQL over the tables of a recording",
        ("sched.oetrace 'SHOW TABLES'", "sched.oetrace 'SELECT * FROM states' --format csv"),
    ),
    "open": Command(
        "show a recording in the Perfetto UI",
        ("sched.oetrace --store build/symbols", "sched.oetrace --from 2 --to 3 --no-browser"),
    ),
    "symbolize": Command(
        "name addresses of one ELF file",
        ("build/my-app 0x1a40 0x1b08", "vmlinux do_sys_open+0x48 --image product.symbols.tar.zst"),
    ),
    "store": Command(
        "add to a symbol store, look into one, and hand it on",
        ("add symbols build/my-app", "export build/symbols -o product.symbols.tar.zst"),
    ),
    "cache": Command("show or empty the cache", ("info", "clear")),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OetraceError(f"{message} (see '{self.prog} --help')")


def listing(title: str, summaries: Mapping[str, str]) -> str:
    """For the end of a command's help: one line for each name."""
    width = max(map(len, summaries))
    return "\n".join([f"{title}:", *(f"  {name:{width}}  {summary}" for name, summary in summaries.items())])


def subcommands(parser: argparse.ArgumentParser) -> Iterator[tuple[str, argparse.ArgumentParser]]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from action.choices.items()


def build(configured: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """Only the commands in `configured` get their options, since each takes time to import."""
    description = "Trace an embedded Linux device, and name every frame on the host."
    parser = _Parser(prog="oetrace", description=description, epilog="'oetrace COMMAND --help' has examples.")
    parser.add_argument("--version", action="version", version=f"oetrace {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.summary,
            add_help=name in configured,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if name in configured:
            _configure(own, name)
    return parser


def _configure(parser: argparse.ArgumentParser, name: str) -> None:
    module = importlib.import_module(f"oetrace.cli.{name}")
    module.configure(parser)
    parser.set_defaults(run=module.run)
    parser.description = textwrap.fill(module.__doc__ or "", _WIDTH)
    examples = "".join(f"\n  oetrace {name} {example}" for example in COMMANDS[name].examples)
    parser.epilog = "\n\n".join(filter(None, [parser.epilog, f"examples:{examples}"]))
    # Without a default, an action's parser does not undo a --verbose that stands before the action.
    for each in (parser, *dict(subcommands(parser)).values()):
        summary = "tell what was found where, and how long each step took"
        each.add_argument("-v", "--verbose", action="store_true", default=argparse.SUPPRESS, help=summary)
