"""Other people's viewers, on our recordings and the sysroot layout, as docs/releases.md tells users to open them."""

import lzma
import re
from pathlib import Path

import pytest

from support.binaries import run
from support.commands import oetrace
from support.samples import DATA, recording
from testbed import CHECKOUT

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
