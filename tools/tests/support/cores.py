"""Cores of crasher.c, and what GDB and the source say of each."""

import json

from support.commands import oetrace, report
from testbed import workload

HANDLER = "<signal handler called>"
# The signal, words of the cause, and the program's own frames from the leaf on.
PLANTED = {
    "null": ("SIGSEGV", "null pointer", ["read_level:26", "poll_sensor:31", "main:98"]),
    "abort": ("SIGABRT", "raised that itself", ["check_limits:39"]),
    "overflow": ("SIGSEGV", "stack overflowed", ["descend:49", "descend:49", "main:102"]),
    "handler": (
        "SIGSEGV",
        "null pointer",
        ["read_level:26", "poll_sensor:31", "on_alarm:55", "await_alarm:68", "main:104"],
    ),
    "wild": ("SIGSEGV", "null pointer", ["notify:74", "main:106"]),
}
_FRAMES_OF_GDB = """
import json
gdb.execute("set backtrace past-main on")
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frames, frame = stacks.setdefault(thread.ptid[1], []), gdb.newest_frame()
    while frame:
        place = frame.find_sal()
        if frame.type() == gdb.SIGTRAMP_FRAME:
            frames.append(["<signal handler called>", None, None])
        elif frame.type() != gdb.TAILCALL_FRAME:
            frames.append([frame.name(), place.symtab and place.symtab.filename.rpartition("/")[2], place.line or None])
        frame = frame.older()
print("FRAMES", json.dumps(stacks))
"""


def fetch(device, program, how):
    return workload.core_of(device.guest, f"{program} {how}", device.new_path(f".{how}.core.gz"))


def short(frame):
    return [frame["function"], frame["file"] and frame["file"].rpartition("/")[2], frame["line"]]


def gdbs_stacks(core, *options):
    """Without the frames of tail calls, which GDB works out from DWARF and which are not on the stack."""
    script = core.with_name("frames.py")
    script.write_text(_FRAMES_OF_GDB)
    output = oetrace("debug", core, *options, "--", "-nx", "-batch", "-x", script).stdout
    return {int(tid): frames for tid, frames in json.loads(output.partition("FRAMES ")[2]).items()}


def check(how, core, store):
    (crash,) = report(core, "--store", store)["crashes"]
    signal, cause, planted = PLANTED[how]
    stacks = {stack["thread"]["tid"]: list(map(short, reversed(stack["frames"]))) for stack in crash["stacks"]}
    own = [
        f"{function.removesuffix('.cold')}:{line}"
        for function, file, line in next(iter(stacks.values()))
        if file == "crasher.c"
    ]
    print(how, crash["cause"], [len(frames) for frames in stacks.values()])
    assert crash["signal"] == signal
    assert cause in crash["cause"]
    assert (own[-3:] if how == "overflow" else own) == planted
    assert [stack["shortfall"] for stack in crash["stacks"]] == [""] * (2 if how == "abort" else 1)
    theirs = gdbs_stacks(core, "--store", store)
    assert stacks.keys() == theirs.keys()
    for tid, frames in stacks.items():
        # An instruction in a prologue, or after musl's inlined system call, has several lines.
        # GDB takes another than llvm-symbolizer.
        if how == "overflow" or frames[0][0] == "__restore_sigs":
            frames[0][1:] = theirs[tid][0][1:]
        # The C library has several names for one function, and GDB prefers other ones.
        assert [_comparable(frame) for frame in frames] == [_comparable(frame) for frame in theirs[tid]]


def _comparable(frame):
    function, file, line = frame
    if function is None:
        return None
    return (function.removesuffix(".cold"), file, line) if file == "crasher.c" or function == HANDLER else (file, line)
