"""Heaps on the host: Debian's allocators under the default engine, and a default that perf cannot replace."""

import pytest

from oetrace.base.errors import OetraceError
from oetrace.record.job import Job
from oetrace.record.options import Options
from oetrace.record.sources.heap import ALLOCATOR_PROBES
from oetrace.record.transports.base import Target
from support.binaries import run
from support.commands import caveats, in_scripts, leaks_in, oetrace, patched, report
from support.samples import DATA
from testbed import debian

SOURCES = DATA / "symbols"
PACKAGES = ["libjemalloc2", "libtcmalloc-minimal4", "libmimalloc2.0"]


@pytest.fixture(scope="module")
def allocators(tmp_path_factory):
    """Debian 12's, which run with any later C library."""
    folder, archive = (
        tmp_path_factory.mktemp("allocators"),
        debian.Archive("bookworm", run("dpkg", "--print-architecture").strip()),
    )
    debian.unpack(archive.download(PACKAGES), folder)
    return folder


def heap_of(program_path, **options):
    """Its report, and what the recorder said."""
    recording, store = program_path.with_name("heap.oetrace"), program_path.with_name("store")
    said = oetrace("record", "heap", "-o", recording, "--", program_path, **options).stderr
    oetrace("store", "add", store, program_path)
    return report(recording, "--store", store), said


@pytest.mark.parametrize("name", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.2"])
def test_a_default_recording_has_an_allocators_operator_new(allocators, tmp_path, name):
    (library,) = allocators.glob(f"usr/lib/*/{name}")
    linking = [f"-Wl,--no-as-needed,-rpath,{library.parent}", library]
    run("g++", "-g", "-O1", SOURCES / "cache.cpp", *linking, "-o", tmp_path / "cache")
    found, said = heap_of(tmp_path / "cache")
    assert "Recording with heaptrack" in said
    assert caveats(found) == []
    assert leaks_in(found["heaps"], "cache_", "scratch", "copy_") == {"cache_entry": 10_000_000}


def test_without_perf_the_default_stays_and_says_what_it_misses(tmp_path):
    run("g++", "-g", "-O1", SOURCES / "camera.cpp", "-o", tmp_path / "camera")
    found, said = heap_of(tmp_path / "camera", program=patched(in_scripts("has_program perf;", "false;")))
    missed = "heaptrack does not see the calls of memalign and pvalloc in camera"
    assert f"warning: {missed}, and perf cannot take its place: on this machine, there is no perf" in said
    assert found["answer"][0].startswith(missed)


def test_a_program_that_forks_to_start_another_keeps_the_cheap_engine(tmp_path):
    source = '#include <stdlib.h>\n#include <unistd.h>\nint main(void) { return !fork() && execlp("true", "", NULL); }'
    run("gcc", "-o", tmp_path / "starter", "-x", "c", "-", input=source)
    found, said = heap_of(tmp_path / "starter")
    assert "Recording with heaptrack" in said
    assert "its place" not in said
    assert found["answer"][0].startswith("starter has a call of fork")


def test_perf_takes_no_engines_place_with_a_return_probe():
    job = Job(Target(), Options(command=["sh"]), "session", {"program_path": "/bin/sh"}, is_in_place_of_another=True)
    with pytest.raises(OetraceError, match="would need a return probe, since its exits cannot be found without a host"):
        ALLOCATOR_PROBES.place_probes(job)
