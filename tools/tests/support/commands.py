"""Run oetrace as a user does, and read its folded stacks."""

import json
import re
import subprocess
import sys
import time
from collections import Counter

from support import forking

STACK_A = "main;app::run_cpu;app::stage_a;dispatch;dsp::Filter<int, 4>::run;plugin_entry;plugin_hot;mix_outer;mix_inner"
STACK_B = "main;app::run_cpu;app::stage_b;dsp::checksum;dsp::crc_leaf"
STACK_C = "main;app::run_cpu;" + "app::recurse;" * 5 + "app::local_leaf"
OETRACE = [sys.executable, "-m", "oetrace"]
# These only read and write files. The tests of the manual and of the installed package start them afresh.
_FORKED = {"report", "query", "annotate", "decode", "symbolize", "store", "cache"}


def oetrace(*arguments, status=0, program=OETRACE, **options):
    words = list(map(str, arguments))
    if program is OETRACE and _FORKED.intersection(words[:1]) and set(options) <= {"cwd", "env"}:
        result = forking.run(words, **options)
    else:
        result = subprocess.run([*program, *words], capture_output=True, text=True, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def patched(patch):
    """The program, with some Python that runs first."""
    return [sys.executable, "-c", f"{patch}\nimport sys, oetrace.cli.main as m; sys.exit(m.main())"]


def in_scripts(old, new):
    """A patch that replaces a text in the recorder's shell program."""
    replaced = f"read(name).replace({old!r}, {new!r})"
    return f"from oetrace.record import shell; shell.script = lambda name, read=shell.script: {replaced}"


def kernel_before(version):
    """A patch with which the recorder takes every kernel for older than that, such as "6 11"."""
    return in_scripts(f"kernel_from {version}", "false")


def refusal(*arguments, status=2, **options):
    """The one line with which a command fails."""
    said = oetrace(*arguments, status=status, **options).stderr.splitlines()
    lines = [line for line in said if not re.fullmatch(r"(Checking|Preparing) .* \.\.\.", line)]  # On a slow guest.
    assert len(lines) == 1, lines
    return lines[0]


class Folded(Counter):
    messages = ""

    def ending(self, frames):
        return sum(weight for stack, weight in self.items() if f";{stack}".endswith(f";{frames}"))

    def through(self, frames):
        return sum(weight for stack, weight in self.items() if f";{frames};" in f";{stack};")

    def split(self):
        """The samples of the workload's three stacks."""
        return tuple(map(self.ending, (STACK_A, STACK_B, STACK_C)))


def folded(*arguments, **options):
    result = oetrace("report", *arguments, "--format", "folded", **options)
    stacks = Folded({stack: int(n) for stack, _, n in (line.rpartition(" ") for line in result.stdout.splitlines())})
    stacks.messages = result.stderr
    return stacks


def report(*arguments, **options):
    return json.loads(oetrace("report", *arguments, "--format", "json", **options).stdout)


def caveats(heap_report):
    """The sentences before those on what the heap held."""
    return [text for text in heap_report["answer"] if not re.search(r" held [\d,]+ B ", text)]


def by_name(rows):
    return {row["name"]: row for row in rows}


def functions(frames):
    return ";".join(frame["function"] or "?" for frame in frames)


def leaks_in(heaps, *prefixes):
    """The bytes of each stack go to its innermost function that starts with one of those."""
    leaks = Counter()
    for stack in (stack for heap in heaps for stack in heap["leaks"]):
        own = [name for name in functions(stack["frames"]).split(";") if name.startswith(prefixes)]
        leaks.update(dict.fromkeys(own[-1:], stack["weight"]))
    return dict(leaks)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)
