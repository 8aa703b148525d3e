"""A recording as text in a terminal's log. The script itself prints it, and the log is then spoiled as links do."""

import base64
import hashlib
import io
import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.base.errors import OetraceError
from oetrace.model.trace import Trace
from oetrace.readers.console_text import has_recording, recording_in
from support.commands import folded, oetrace, refusal
from support.samples import DATA

CONTENT = random.Random(1).randbytes(3000)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("script")
    oetrace("record", "cpu", "--script", folder / "record.sh")
    (folder / "content").write_bytes(CONTENT)

    def print_file(path=folder / "content", **options):
        command = ["/bin/sh", folder / "record.sh", "--print", path]
        return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout

    return print_file


@pytest.fixture(scope="module")
def text(printed):
    return printed()


def taken_from(log):
    return recording_in(io.BytesIO(log.encode()), Trace("log"))


def test_report_reads_the_log(printed, store, tmp_path):
    (tmp_path / "log").write_text("login: root\n# sh record.sh\n" + printed(DATA / "fp.data.xz") + "# ", newline="\r\n")
    assert folded(tmp_path / "log", "--store", store) == folded(DATA / "fp.data.xz", "--store", store)


@given(st.data(), st.sampled_from(["\n", "\r\n", "\r\r\n", "\r"]), st.sampled_from(["", "[2026-03-01 10:11:12.345] "]))
def test_kernel_messages_may_break_in_anywhere(text, data, ending, clock):
    start = text.index("@")
    for place in sorted(data.draw(st.lists(st.integers(start, len(text)), max_size=30)), reverse=True):
        text = f"{text[:place]}[   12.345678] usb 1-1: @0000001:AAAA~ failed\n{text[place:]}"
    assert taken_from(clock + text.replace("\n", ending + clock)) == CONTENT


@given(st.data())
def test_so_may_one_without_a_time(text, data):
    place = data.draw(st.integers(text.index("@"), len(text)))
    assert taken_from(f"{text[:place]}eth0: link is up\nrandom: crng init done\n{text[place:]}") == CONTENT


@given(st.data(), st.text(max_size=5))
def test_damage_never_gives_another_file(text, data, noise):
    place = data.draw(st.integers(0, len(text)))
    damaged = text[:place] + noise + text[place + data.draw(st.integers(0, 100)) :]
    try:
        assert taken_from(damaged.encode(errors="replace").decode()) == CONTENT
    except OetraceError as error:
        assert "log" in str(error)  # noqa: PT017


@pytest.mark.parametrize("size", [1, 42, 43, 57, 58, 114, 170, 171, 172, 3000])
def test_each_line_fits_a_terminal(printed, tmp_path, size):
    (tmp_path / "content").write_bytes(CONTENT[:size])
    text = printed(tmp_path / "content")
    assert max(map(len, text.splitlines())) < 80
    assert taken_from(text) == CONTENT[:size]


@pytest.mark.parametrize("clock", ["", "[2026-03-01 10:11:12.345] "])
def test_a_terminal_may_have_wrapped_the_lines_of_either_format(text, clock):
    lines = base64.encodebytes(CONTENT).decode().splitlines()
    first_format = f"OETRACE 1 base64 {len(CONTENT)} {hashlib.sha256(CONTENT).hexdigest()} ~\n"
    first_format += "".join(f"@{number:07}:{line}~\n" for number, line in enumerate(lines, 1))
    for log in (text, first_format):
        wrapped = re.sub(r"(.{80})(?=.)", r"\1\r\n", "".join(clock + line for line in log.splitlines(keepends=True)))
        assert has_recording(wrapped.encode()) is True
        assert taken_from(wrapped) == CONTENT


def test_a_second_printing_fills_the_gaps(text):
    lines = text.splitlines(keepends=True)
    first, second = "".join(lines[:10] + lines[12:]), "".join(lines[:30])
    with pytest.raises(OetraceError, match=r"lacks 2 of its recording's 71 lines, from line 8 on: .* --print FILE"):
        taken_from(first)
    assert taken_from(first + second) == CONTENT
    changed = text.replace(lines[5], lines[5][:9] + lines[5][9:].swapcase())
    with pytest.raises(OetraceError, match="checksum is wrong"):
        taken_from(changed)
    assert taken_from(changed + text) == taken_from(text + changed) == CONTENT


@pytest.mark.parametrize("lacking", ["base64", "base64|hexdump"])
def test_a_device_without_base64_prints_hex(printed, tmp_path, lacking):
    (tmp_path / "start").write_text(f'command() {{ case $2 in {lacking}) false ;; *) builtin command "$@" ;; esac; }}')
    oetrace("record", "cpu", "--script", tmp_path / "record.sh")
    (tmp_path / "content").write_bytes(CONTENT)
    command = ["bash", "record.sh", "--print", "content"]
    text = subprocess.check_output(command, cwd=tmp_path, env={"BASH_ENV": "start"}, text=True)
    assert " hex " in text
    assert taken_from(text) == CONTENT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["calls", "--function", "f"], "cannot use --script"),
        (["sched", "--engine", "lttng"], "with perf or ftrace, and not with lttng"),
        (["cpu", "--target", "adb://"], "takes no --target"),
    ],
)
def test_what_a_script_cannot_do_is_refused(arguments, message, tmp_path):
    assert message in refusal("record", *arguments, "--script", tmp_path / "record.sh")
