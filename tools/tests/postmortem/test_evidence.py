"""Cores that look like another kind of death, or like a death at all."""

import subprocess

import pytest

from oetrace.binaries.elf import PT_LOAD, ElfFile
from support.binaries import run
from support.commands import oetrace, report
from support.dying import PROGRAMS, check, crash_in

SIGNALLED, FILES = PROGRAMS / "signalled.c", PROGRAMS / "files.cpp"
CAUSES = {
    **dict.fromkeys(["term", "term-nodefer", "term-info", "quit", "own-nodefer", "kill"], "it raised that itself"),
    **dict.fromkeys(["outside", "outside-nodefer"], "the core does not say where that came from"),
    "outside-info": "process … sent that",
    **dict.fromkeys(
        ["thread", "thread-info"], "one of its own threads sent that, and the stack does not show the call"
    ),
    "frameless": "a signal's handler interrupted it and raised that",
    **dict.fromkeys(["large", "array"], "its stack overflowed, at the address …"),
    "stray": "it used the address …, where nothing is mapped",
}


@pytest.fixture
def built(build):
    return build(SIGNALLED, "glibc", "-fno-stack-clash-protection")


@pytest.mark.parametrize("how", CAUSES)
def test_the_line_and_the_cause(built, how):
    check(built.crash(how), SIGNALLED, how, CAUSES[how])


def test_the_message_of_a_filesystem_error(build):
    cause = 'it did not catch an exception of type …filesystem_error, "filesystem error: … [missing]"'
    check(build(FILES, "glibc").crash("missing"), FILES, "missing", cause)


@pytest.mark.parametrize("kept", [0, 4], ids=["no-memory", "the-programs-own"])
def test_a_cut_is_named_in_place_of_a_store(built, tmp_path, kept):
    whole = built.core("term").read_bytes()
    size = [s.offset for s in ElfFile.from_bytes(whole, "").segments if s.type == PT_LOAD][kept]
    (tmp_path / "core").write_bytes(whole[:size])
    first = report(tmp_path / "core", "--store", built.store_path)["answer"][0]
    assert first.endswith(
        f"the core lacks the rest of the stack: it is cut off after {size:,} of {len(whole):,} bytes."
    )
    assert "raised that itself" not in first


def test_a_breakpoint_is_no_crash(built, tmp_path):
    commands = ["break read_gauge", "run", "gcore stopped", "continue", "gcore crashed"]
    gdb = ["gdb-multiarch", "-nx", "-batch", *(f"-ex={command}" for command in commands)]
    subprocess.run([*gdb, "--args", built.program, "null"], cwd=tmp_path, capture_output=True, timeout=60)
    if not (tmp_path / "crashed").exists():
        pytest.skip("GDB cannot run x86-64 programs here")
    stopped = crash_in(tmp_path / "stopped", built.store)
    assert (stopped.signal, stopped.blamed.function) == (None, "read_gauge")
    assert stopped.cause.startswith("a debugger wrote this core")
    text = oetrace("report", "stopped", "stopped", "crashed", "--store", built.store_path, cwd=tmp_path).stdout
    first, _, count, *_ = text.splitlines()
    assert count == "1 crash and 2 cores without a crash"
    assert first.startswith(count)
    assert "crashed with SIGSEGV in read_gauge" in first


def test_a_handler_splits_no_group_that_lacks_a_signature(built, tmp_path):
    run("strip", "-o", tmp_path / "signalled", built.program)
    oetrace(
        "store", "add", tmp_path / "store", tmp_path / "signalled", run("gcc", "-print-file-name=libc.so.6").strip()
    )
    cores = [built.core(how) for how in ("null", "null-nodefer", "stray")]
    groups = report(*cores, "--store", tmp_path / "store")["crashes"]
    assert [(group["crashes"], group["signature"]) for group in groups] == [(2, None), (1, None)]
