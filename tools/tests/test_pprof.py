"""What pprof itself makes of our profiles."""

import re

from support.binaries import run
from support.commands import oetrace
from support.samples import DATA, recording


def pprof(source, store, tmp_path, *options):
    oetrace("report", source, "--store", store, "-o", tmp_path / "profile.pb.gz")
    return run("go", "tool", "pprof", *options, tmp_path / "profile.pb.gz")


def test_the_top_function_with_its_line_and_thread(store, tmp_path):
    top = pprof(recording("dwarf"), store, tmp_path, "-top", "-lines", "-tagfocus=thread=wl").partition("cum%\n")[2]
    assert re.match(r" *594 .* mix_inner \S+/plugin.cpp:4 \(inline\)\n", top)


def test_the_order_of_frames(store, tmp_path):
    traces = " ".join(pprof(DATA / "cpu.pftrace", store, tmp_path, "-traces").split())
    assert "200 mix_inner (inline) mix_outer (inline) plugin_hot plugin_entry dsp::Filter<int, 4>::run" in traces


def test_a_heap(store, tmp_path):
    top = pprof(DATA / "heap.pftrace", store, tmp_path, "-top").partition("cum%\n")[2]
    assert re.match(r" *16(MB|384kB) .* dsp::alloc_frame\n", top)
