"""oetrace/marker.h compiles without a warning, however strict the user's flags."""

import re

import pytest

from support.binaries import run
from testbed.workload import MARKER_HEADER

PROGRAM = """
#include "marker.h"
int main(void) {
    errno = 42;
#ifdef __cplusplus
    oetrace::Span span("scope");
#endif
    oetrace_begin("%s%n"); oetrace_instant("moment"); oetrace_counter("n", -9223372036854775807LL); oetrace_end();
    printf("%d", errno);
    return 0;
}
"""
# So that the test marks nothing in the kernel of the machine that runs it.
INTO_A_FILE = """
#include <fcntl.h>
#define open(path, flags) open(path[1] == 's' ? "marks" : "black-box", flags | O_CREAT, 0600)
"""


@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c99"), ("clang", "c17"), ("g++", "c++11")])
def test_it_writes_atraces_form_and_keeps_errno(tmp_path, monkeypatch, compiler, standard):
    monkeypatch.chdir(tmp_path)
    flags = [f"-std={standard}", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{MARKER_HEADER.parent}"]
    run(compiler, *flags, "-x", standard.rstrip("0123456789"), "-", "-o", "marking", input=INTO_A_FILE + PROGRAM)
    assert run(tmp_path / "marking") == "42"
    assert (tmp_path / "black-box").read_text() == (tmp_path / "marks").read_text()
    assert re.search(
        r"B\|(\d+)\|%s%nI\|\1\|momentC\|\1\|n\|-9223372036854775807E\|\1\|", (tmp_path / "marks").read_text()
    )
