"""Logs that a kernel, glibc, systemd-coredump and AddressSanitizer wrote. test_yocto_crashes.py has fresh oopses."""

import gzip
import os
import re
import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace import api
from oetrace.base.errors import OetraceError
from oetrace.decoding import Decoder
from oetrace.symbolize.library import Library
from support.binaries import X86_64, build_id, compiled
from support.commands import OETRACE, oetrace, refusal, report
from testbed import workload

ADDED = re.compile(rb"(?m)^ +(\w+) at \S*/(\w+\.c:\d+)( \(inlined\))?\r*\n")
OOPS = ["fault_level_of fault.c:15", "fault_poll fault.c:20", "fault_set fault.c:50"]
PREFIXES = [
    "",
    "<4>",
    "Mar  1 10:11:12 board kernel: ",
    "2026-03-01T10:11:12+01:00 board kernel: ",
    "\x1b[32m[10:11:12.345]\x1b[0m ",
]


def decode(content, *options, status=0):
    result = subprocess.run([*OETRACE, "decode", *options], input=content, capture_output=True)
    assert result.returncode == status, result.stderr
    return result


def places(output):
    return [f"{function.decode()} {place.decode()}" for function, place, _ in ADDED.findall(output)]


@pytest.fixture(scope="module")
def image(crashes):
    return "--store", crashes / "store", "--image", "1"


def test_each_kind_of_kernel_report(crashes, image):
    for name in ("console.log", "dmesg-ramoops-0"):
        groups = report(crashes / name, *image)["crashes"]
        innermost = [[f for f in group["stacks"][0]["frames"] if f["module"] == "[fault]"][-1] for group in groups]
        assert [
            (group["cause"][:14], f["function"], f["line"]) for group, f in zip(groups, innermost, strict=True)
        ] == [
            ("Unable to hand", "fault_level_of", 15),
            ("INFO: task ini", "fault_await_reply", 42),
            ("WARNING: CPU: ", "fault_check", 25),
            ("WARNING: possi", "fault_lock_both", 34),
        ]
        assert [stack["caption"][:5] for stack in groups[3]["stacks"]] == ["", "-> #1", "-> #0"]


@pytest.mark.parametrize("prefix", PREFIXES)
def test_lines_pass_unchanged_whatever_stands_before_them(crashes, image, prefix):
    lines = (crashes / "console.log").read_bytes().splitlines(keepends=True)
    log = b"\xef\xbb\xbf\xff\0noise\n" + b"".join(prefix.encode() + line for line in lines) + b"x" * 100_000
    output = decode(log, *image).stdout
    assert (ADDED.sub(b"", output), places(output)[-3:]) == (log, OOPS)


def test_a_packed_log_and_one_that_comes_slowly(crashes, image, tmp_path):
    log = (crashes / "console.log").read_bytes()
    (tmp_path / "kern.log.2.gz").write_bytes(gzip.compress(log))
    assert places(decode(b"", tmp_path / "kern.log.2.gz", *image).stdout)[-3:] == OOPS
    assert b"UTF-16" in decode(log.decode().encode("utf-16"), *image, status=2).stderr
    line = next(line for line in log.splitlines(keepends=True) if b"epc : fault_poll" in line)
    with subprocess.Popen([*OETRACE, "decode", *image], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as decoder:
        os.write(decoder.stdin.fileno(), line)
        assert (decoder.stdout.readline(), places(decoder.stdout.readline())) == (line, OOPS[:1])


def test_another_build_of_a_module_is_refused(crashes, image, tmp_path):
    (tmp_path / "log").write_bytes(
        log := (crashes / "console.log").read_bytes().replace(b"/0x1c [fault]", b"/0x20 [fault]")
    )
    result = decode(log, *image, status=1)
    assert result.stdout == log
    assert b"its fault_check does not have the size 0x20" in result.stderr
    assert "another build" in refusal("report", tmp_path / "log", *image, status=1)


def test_without_build_ids_the_image_is_asked_for(crashes):
    result = decode((crashes / "console.log").read_bytes(), "--store", crashes / "store", status=1)
    assert b"say which image ran with --image" in result.stderr
    assert b"found no stack" in decode(b"calling  fault_poll+0x0/0x1c [fault] @ 1\n", status=1).stderr


def test_the_kernels_line_for_a_programs_fault(crashes, image):
    assert places(decode((crashes / "kernel.log").read_bytes(), *image).stdout)[:2] == [
        "read_level crasher.c:26",
        "poll_sensor crasher.c:31",
    ]
    assert report(crashes / "kernel.log", *image)["answer"][0].startswith("In read_level crasher.c:26, for crasher")


def test_glibcs_backtrace(crashes, image):
    log = (crashes / "backtrace.log").read_bytes()
    assert places(decode(log, *image).stdout) == ["print_stack crasher.c:82", "main crasher.c:108"]
    (crashes / "twice.log").write_bytes(log + b"restarting\n" + log)
    assert report(crashes / "twice.log", *image)["crashes"][0]["crashes"] == 2


def test_systemd_coredumps_entry(crashes, image):
    log = (crashes / "journal.log").read_bytes()
    expected = [
        "read_level crasher.c:26",
        "poll_sensor crasher.c:31",
        "on_alarm crasher.c:55",
        "await_alarm crasher.c:68",
    ]
    assert places(decode(log, *image).stdout)[:4] == expected
    assert places(decode(re.sub(rb"\n +", b"#012", log), *image).stdout)[:4] == expected
    with_id = log.replace(
        b"dumped core.", f"dumped core.\n  Module crasher with build-id {build_id(crashes / 'crasher')}".encode()
    )
    assert places(decode(with_id, "--store", crashes / "store").stdout)[:4] == expected
    handler, abort = report(crashes / "journal.log", *image)["crashes"]
    assert (len(handler["stacks"]), len({stack["thread"]["tid"] for stack in abort["stacks"]})) == (1, 2)


def image_with(program, folder):
    (folder / "root/usr/bin").mkdir(parents=True)
    shutil.copy(program, folder / "root/usr/bin")
    oetrace("store", "add", folder / "store", folder / "root", "--name", "image")
    return "--image", folder / "store"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="runs x86-64 programs")
def test_address_sanitizers_report(tmp_path):
    program = workload.build_crasher(X86_64, tmp_path / "built", "-fsanitize=address") / "crasher"
    log = subprocess.run([program, "freed"], env={"ASAN_OPTIONS": "symbolize=0"}, capture_output=True).stderr
    (tmp_path / "log").write_bytes(log)
    (crash,) = report(tmp_path / "log", *image_with(program, tmp_path))["crashes"]
    own = [[f"{f['function']}:{f['line']}" for f in stack["frames"] if f["line"]][-1] for stack in crash["stacks"]]
    assert "heap-use-after-free" in crash["cause"]
    assert own == ["read_level:26", "release:88", "main:94"]


HANDLER = """#include <execinfo.h>
#include <signal.h>
#include <unistd.h>
volatile int *volatile nothing, step;
void on_fault(int number) { void *frames[9]; backtrace_symbols_fd(frames, backtrace(frames, 9), 1); _exit(0); }
int main(void) { signal(SIGSEGV, on_fault); volatile int *pointer = nothing;
    step = 1;
    *pointer = 2;
}
"""


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="runs x86-64 programs")
@pytest.mark.parametrize("flags", ["-g", "-g -rdynamic", "-g -no-pie"])
def test_a_handlers_backtrace_has_the_faulting_line(tmp_path, flags):
    """With a C library that has no symbols, so that only its code shows where a handler returns to."""
    program = compiled(tmp_path / "built", flags, X86_64, HANDLER)
    (tmp_path / "root/lib").mkdir(parents=True)
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", tmp_path / "root/lib")
    output = decode(subprocess.check_output([program]), *image_with(program, tmp_path)).stdout
    assert places(output)[:2] == ["on_fault t.c:5", "main t.c:8"]


def test_symbolize_takes_names_and_offsets(crashes, image, tmp_path):
    for name in ("fault", "fault.ko", "/lib/modules/6.18.15/fault.ko"):
        assert oetrace("symbolize", *image, name, "fault_poll+0xe/0x1c").stdout.split()[::2] == [
            "fault_level_of",
            "fault_poll",
        ]
    assert oetrace("symbolize", *image, "crasher", "poll_sensor+0x0").stdout.split()[-2] == "poll_sensor"
    assert "another build" in refusal("symbolize", *image, "fault", "fault_poll+0xe/0x30", status=1)
    assert "no functions called other" in refusal("symbolize", *image, "fault", "other+0xe", status=1)
    assert "needs --image" in refusal("symbolize", "--store", crashes / "store", "crasher", "0")


@given(st.data())
def test_any_text_is_decoded_or_left(crashes, tmp_path_factory, data):
    name = data.draw(st.sampled_from(["console.log", "kernel.log", "journal.log", "backtrace.log"]))
    lines = [line for line in (crashes / name).read_text().splitlines() if re.search(r"0x|:", line)]
    text = "\n".join(data.draw(st.lists(st.sampled_from(lines), max_size=30)))
    for place, noise in data.draw(
        st.lists(st.tuples(st.integers(0, len(text)), st.text("0f9x+/[]() #:\r\x1b", max_size=20)))
    ):
        text = text[:place] + noise + text[place:]
    manifest = next((crashes / "store/manifests").iterdir())
    decoder = Decoder(Library([], manifest))
    assert all(added.startswith("    ") for line in text.split("\n") for added in decoder.additions(line))
    (path := tmp_path_factory.getbasetemp() / "damaged.log").write_text(text)
    with suppress(OetraceError):
        groups = getattr(api.load_trace(path, api.open_store(image=manifest)).findings(), "crashes", [])
        assert all(group.stacks[0].frames or group.doubt for group in groups)
