"""heaptrack writes a command and a path as they are, newlines and all."""

import io

from hypothesis import given
from hypothesis import strategies as st

from oetrace.codecs import heaptrack_raw
from support.commands import folded
from support.samples import DATA

PIECES = [b"\n", b"import sys", b"+ 10 1 20", b"m 3 ", b"X", b" "]
commands, names = (st.lists(st.sampled_from(pieces)).map(b"".join) for pieces in ([*PIECES, b"I 1 2"], PIECES))


def test_a_newline_in_the_command():
    stacks = folded(DATA / "producers/newline-in-command.heaptrack")
    assert stacks.total() == 100
    assert "damaged" not in stacks.messages


@given(commands, names)
def test_any_command_and_path_stay_in_their_records(command, name):
    path = b"/" + name
    written = [
        b"v 10400 3\n",
        b"x %x %s\n" % (len(path), path),
        b"X %s\n" % command,
        b"I 1000 5e26b9\n",
        b"m %x %s 400000 0 2000\n" % (len(path), path),
        b"+ 64 1 5000\n",
    ]
    assert list(heaptrack_raw.records(io.BytesIO(b"".join(written)))) == written


def test_damage_takes_no_later_record_with_it():
    written = [b"X tool\n", b"m 20 /lib/a.so 400000 0 2000\n", b"m 8f /lib/b.so 0\n", b"t 401000 0\n", b"+ 64 1 5000\n"]
    assert list(heaptrack_raw.records(io.BytesIO(b"".join(written)))) == written
