"""What other tools make of a recording."""

import re
from collections import defaultdict

from support.binaries import run


def calls_by_trace_cmd(path):
    """The nanoseconds of each finished call of each function, in a function graph of one thread."""
    durations, entered = defaultdict(list), {}
    pattern = r"funcgraph_\w+: +(?:[+!#*@$] +)?(?:([\d.]+) us +)?\|( +)(?:([\w.]+)\(\)|\})"
    for microseconds, indent, function in re.findall(pattern, run("trace-cmd", "report", "-i", path)):
        if not microseconds:
            entered[indent] = function
        elif name := function or entered.pop(indent, None):
            durations[name].append(round(1000 * float(microseconds)))
    return durations
