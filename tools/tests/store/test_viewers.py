"""Other people's viewers, on our recordings and the sysroot layout, as docs/releases.md tells users to open them."""

import lzma
import re
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from support.binaries import run
from support.commands import by_name, oetrace, report
from support.samples import DATA, recording
from testbed import CHECKOUT, trace_compass

pytestmark = pytest.mark.slow


@pytest.fixture
def sysroot(store, tmp_path):
    oetrace("store", "export", store, "--layout", "sysroot", "-o", tmp_path / "sysroot")
    return tmp_path / "sysroot"


def test_hotspots_parser_names_frames_from_the_sysroot(sysroot, tmp_path):
    (parser,) = Path("/usr/lib").glob("*/libexec/hotspot-perfparser")
    data = tmp_path / "perf.data"
    data.write_bytes(lzma.decompress(recording("fp-buildid-mmap").read_bytes()))

    def names_found(*options):
        run(parser, "--input", data, "--output", tmp_path / "parsed", *options, cwd=tmp_path)
        return set(re.findall(rb"app::stage_a|dsp::crc_leaf|mix_inner|plugin\.cpp", (tmp_path / "parsed").read_bytes()))

    assert names_found() == set()
    assert names_found("--sysroot", sysroot) == {b"app::stage_a", b"dsp::crc_leaf", b"mix_inner", b"plugin.cpp"}


def test_heaptrack_finds_the_peak_after_the_manuals_command(sysroot, tmp_path):
    (tmp_path / "heap.oetrace").symlink_to(DATA / "format-1/heaptrack.oetrace")
    command = re.search(r"^    unzip -p heap.oetrace.*?\n\n", (CHECKOUT / "docs/releases.md").read_text(), re.M | re.S)
    run("sh", "-c", command[0], cwd=tmp_path)
    run("heaptrack_print", "heaptrack.gz", "--flamegraph-cost-type", "peak", "-F", "stacks", cwd=tmp_path)
    peak = "app::heap_grow() (main.cpp);dsp::alloc_frame(unsigned long) (libwork.cpp); 16777216\n"
    assert peak in (tmp_path / "stacks").read_text()


def test_trace_compass_has_the_same_states_for_the_workloads_thread(tmp_path):
    zipfile.ZipFile(lttng := DATA / "lttng-system.oetrace").extractall(tmp_path)
    program, libraries = CHECKOUT / "tools/tests/support/ThreadStates.java", trace_compass.class_path(tmp_path / "root")
    waiter = by_name(report(lttng)["thread_times"])["wl-waiter"]
    run("java", "-cp", libraries, program, tmp_path / "ctf/kernel", tmp_path / "bars")
    times, names, calls_asleep = Counter(), set(), set()
    for bar in (tmp_path / "bars").read_text().splitlines():
        tid, name, state, call, nanoseconds = bar.split("\t")
        if tid == str(waiter["tid"]):
            times[state] += int(nanoseconds)
            names.add(name)
            calls_asleep |= {call} if state == "WAIT_BLOCKED" else set()
    assert "wl-waiter" in names
    assert calls_asleep == {"futex"}
    assert times["WAIT_BLOCKED"] == waiter["sleeping"] > 0.9e9
    assert times["RUN"] + times["RUN_SYTEMCALL"] + times["INTERRUPTED"] == waiter["running"]
    # It counts a new thread as waiting from the fork on, which is a little before its first wake-up.
    assert times["WAIT_CPU"] == pytest.approx(waiter["runnable"], rel=0.01)
