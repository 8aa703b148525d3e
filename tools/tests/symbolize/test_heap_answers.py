"""A heap's report blames the user's code, adds up only what was live at once, and starts with what went unseen."""

import struct
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.analysis.blame import culprit_in
from oetrace.analysis.live_bytes import live_bytes
from oetrace.binaries.elf import ElfFile
from oetrace.codecs.perf_file import RECORD_EXIT, RECORD_LOST
from oetrace.codecs.recording import Facts, write
from oetrace.model.rows import MAX_TIME, Allocations
from oetrace.model.trace import Dump, Heap
from oetrace.symbolize.frames import Frame
from oetrace.views.heap.joint_peak import joint_peak
from support import needs
from support.binaries import run
from support.commands import caveats, oetrace, report
from support.perfetto_writer import written
from support.samples import DATA

SOURCES = DATA / "symbols"
RECORD = ("record", "heap", "--engine", "heaptrack")
ALLOCATOR = """#include <stddef.h>
static char pool[1 << 22];
static size_t used;
static void *take(size_t size) { used += (size + 15) & ~15; return pool + used - ((size + 15) & ~15); }
void *malloc(size_t size) { return take(size); }
void free(void *block) {}
#ifdef NEW
void *_Znwm(size_t size) { return take(size); }
#endif
"""
LEAKER = """#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
void *volatile kept;
int main(void) { for (int i = 0; i < 1000; i++) if (posix_memalign((void **)&kept, 64, 100)) return 1; END; }
"""


def built(folder, name, source, *flags, language="c"):
    compiler = "gcc" if language == "c" else "g++"
    run(compiler, "-g", "-O1", "-o", name, "-x", language, "-", "-x", "none", *flags, input=source, cwd=folder)
    return folder / name


def heap_of(program):
    oetrace(*RECORD, "-o", program.with_name("heap.oetrace"), "--", program)
    return program.with_name("heap.oetrace")


def first_line(recording, store):
    return oetrace("report", recording, "--store", store).stdout.splitlines()[0]


def test_aligned_calls_that_heaptrack_does_not_see(tmp_path, stored):
    program = built(tmp_path, "camera", (SOURCES / "camera.cpp").read_text(), "-std=c++17", language="c++")
    found = report(heap_of(program), "--store", stored(program))
    assert found["answer"][0].startswith("heaptrack does not see the calls of memalign and pvalloc in camera")
    keepers = {row["function"] for row in found["functions"] if row["function"].startswith("keep_")}
    assert keepers == {f"keep_{what}" for what in ("name", "table", "line", "tile", "list", "page")}


def test_a_library_that_is_in_no_stack_and_only_a_debug_file(tmp_path, stored):
    source = "#include <malloc.h>\nvoid *frame(void) { return memalign(64, 64); }"
    library = built(tmp_path, "libvideo.so", source, "-shared", "-fPIC")
    run("objcopy", "--only-keep-debug", library, tmp_path / "debug")
    program = built(tmp_path, "t", LEAKER, "-DEND=", "-Wl,--no-as-needed", library)
    assert "the calls of memalign in libvideo.so," in first_line(heap_of(program), stored(program, tmp_path / "debug"))


@pytest.mark.parametrize(
    ("name", "flag", "is_told"),
    [("libjemalloc.so.2", "-DNEW", False), ("libpool.so", "-DNEW", True), ("libpool.so", "-UNEW", False)],
)
def test_an_allocators_own_operator_new_is_seen_or_told_of(tmp_path, stored, name, flag, is_told):
    library = built(tmp_path, name, ALLOCATOR, "-shared", "-fPIC", flag)
    source = "#include <cstdlib>\nvoid *volatile kept;\nint main() { kept = malloc(3000); kept = new long; }"
    program = built(tmp_path, "t", source, "-Wl,--no-as-needed", library, language="c++")
    found = report(heap_of(program), "--store", stored(program, library))
    told = [f"{name} has its own operator new, which is not seen: what is allocated with new is in no figure."]
    assert (caveats(found), found["heaps"][0]["end_bytes"]) == ((told, 3000) if is_told else ([], 3008))


def test_a_library_before_the_allocator_keeps_its_operator_new(tmp_path, stored):
    counting = "#include <stdlib.h>\nint count;\nvoid *_Znwm(size_t size) { count++; return malloc(size); }"
    libraries = [
        built(tmp_path, name, source, "-shared", "-fPIC", "-DNEW")
        for name, source in [("libcount.so", counting), ("libjemalloc.so.2", ALLOCATOR)]
    ]
    source = 'extern "C" int count;\nvoid *volatile kept;\nint main() { kept = new long; return !count; }'
    program = built(tmp_path, "t", source, "-Wl,--no-as-needed", *libraries, language="c++")
    found = report(heap_of(program), "--store", stored(program))
    assert found["endings"][0]["exit_status"] == 0
    assert found["answer"][0].startswith("libjemalloc.so.2 has its own operator new")


def test_a_programs_own_malloc(tmp_path, stored):
    program = built(tmp_path, "t", ALLOCATOR + LEAKER, "-DEND=")
    assert first_line(heap_of(program), stored(program)).startswith("t has its own malloc, which is not seen")


def test_a_forked_child_and_a_daemon(tmp_path, stored):
    program = built(tmp_path, "spoold", (SOURCES / "spoold.c").read_text())
    line = first_line(heap_of(program), stored(program))
    assert line.startswith("spoold has a call of fork and daemon, and heaptrack records no forked child")
    error = oetrace(*RECORD, "-o", tmp_path / "x", "--", program, "daemon", status=1).stderr.splitlines()[-1]
    assert "its library was loaded" in error
    assert error.endswith("makes itself a daemon: start it yourself, and record it with -p")


def test_heapprofd_misses_a_forked_child_too(tmp_path, stored):
    program = built(tmp_path, "spoold", (SOURCES / "spoold.c").read_text())
    with ElfFile.open(program) as elf:
        tables = {
            "build_ids": [{"iid": 1, "str": bytes.fromhex(elf.build_id)}],
            "mapping_paths": [{"iid": 1, "str": b"spoold"}],
            "mappings": [{"iid": 1, "build_id": 1, "path_string_ids": [1]}],
            "frames": [{"iid": 1, "mapping_id": 1}],
            "callstacks": [{"iid": 1, "frame_ids": [1]}],
        }
    dump = {"pid": 7, "timestamp": 1, "samples": [{"callstack_id": 1, "self_allocated": 3000}]}
    trace = written(
        tmp_path,
        {"process_tree": {"processes": [{"pid": 7, "cmdline": ["spoold"]}]}},
        {"interned_data": tables, "profile_packet": {"process_dumps": [dump]}},
    )
    with (tmp_path / "heap.oetrace").open("wb") as file:
        write(file, Facts("heap", "perfetto", []), b"", {"trace.perfetto": trace})
    line = first_line(tmp_path / "heap.oetrace", stored(program))
    assert line.startswith("spoold has a call of fork and daemon, and perfetto records no forked child")


def test_an_output_that_is_missing_or_was_not_yet_written(tmp_path):
    def error(*arguments):
        return oetrace(*RECORD, "-o", tmp_path / "x", *arguments, status=1).stderr.splitlines()[-1]

    interpreter = built(tmp_path, "static", "int main(void) { return 0; }", "-static")
    (script := tmp_path / "script").write_text(f"#!{interpreter}\n")
    script.chmod(0o755)
    assert "its library was not loaded" in error("--", script)
    idle = built(tmp_path, "idle", "#include <unistd.h>\nint main(void) { pause(); }")
    assert "stopped before heaptrack had written its first 4 KiB" in error("-d", "0.3", "--", idle)


def test_a_newline_in_the_command(tmp_path, stored):
    program = built(tmp_path, "t", LEAKER, "-DEND=")
    oetrace(*RECORD, "-o", tmp_path / "heap.oetrace", "--", program, "import os\nimport sys\n+ 1 1 1")
    found = report(tmp_path / "heap.oetrace", "--store", stored(program))
    assert (found["heaps"][0]["end_bytes"], [text for text in found["warnings"] if "damaged" in text]) == (100_000, [])


@pytest.mark.parametrize("end", ["raise(SIGTERM)", "raise(SIGKILL)", "_exit(0)", "return 3"])
def test_the_records_that_heaptrack_loses_at_the_end(tmp_path, stored, end):
    program = built(tmp_path, "t", LEAKER, f"-DEND={end}")
    oetrace(*RECORD, "-o", tmp_path / "heap.oetrace", "--", program)
    found = report(tmp_path / "heap.oetrace", "--store", stored(program))
    is_whole = end == "return 3"
    assert (found["heaps"][0]["end_bytes"] == 100_000, not caveats(found)) == (is_whole, is_whole)
    assert is_whole or found["answer"][0].startswith("The last allocations and frees of t may be in no figure")


@pytest.mark.parametrize("flag", ["-Cdebuginfo=2", "-Cdebuginfo=0"])
def test_rusts_library_is_not_blamed(tmp_path, stored, flag):
    needs.program("rustc")
    run("rustc", flag, "-O", "-Clink-arg=-Wl,--build-id", "-o", tmp_path / "broker", SOURCES / "broker.rs")
    text = oetrace("report", heap_of(tmp_path / "broker"), "--store", stored(tmp_path / "broker")).stdout
    rows = [row.split() for row in text.partition("Leaks: live at the end\n")[2].splitlines()[1:3]]
    assert [(row[0], row[4]) for row in rows] == [
        ("5,000,000", "broker::retain_message"),
        ("2,097,152", "broker::add_sessions"),
    ]


@pytest.mark.parametrize(
    ("function", "file", "is_blamed"),
    [
        ("alloc::alloc::alloc", "/rustc/59807616e/library/alloc/src/alloc.rs", False),
        ("core::ptr::write", "/usr/src/debug/libstd-rs/1.90.0/library/core/src/ptr/mod.rs", False),
        ("<T as alloc::vec::spec_from_elem::SpecFromElem>::from_elem", None, False),
        ("__rustc::__rdl_alloc", None, False),
        ("core::Engine::start", None, True),
        ("alloc::vec::grow", "/src/alloc/vec.cpp", True),
    ],
)
def test_only_rusts_own_frames_are_passed_over(function, file, is_blamed):
    caller, leaf = (
        Frame(name, path, 1, "t", None, 0, False, False) for name, path in [("run", None), (function, file)]
    )
    assert culprit_in((caller, leaf)) == (leaf if is_blamed else caller)


def test_processes_in_turn_are_not_added_up(recorded):
    arguments = recorded / "heaps-in-turn.oetrace", "--store", recorded / "store"
    assert (
        oetrace("report", *arguments)
        .stdout.partition("\n\n")[2]
        .startswith("2,003,000 B of heap live at the joint peak of 3 heaps\n")
    )
    assert [heap["peak_bytes"] for heap in report(*arguments)["heaps"]] == [2_000_000, 1_000_000, 3000]


def test_lost_calls_of_the_allocator_come_first(recorded, tmp_path):
    with zipfile.ZipFile(recorded / "heaps-in-turn.oetrace") as whole, zipfile.ZipFile(tmp_path / "lost", "w") as copy:
        for name in whole.namelist():
            content = bytearray(whole.read(name))
            if name == "perf.data":
                (position,) = struct.unpack_from("<Q", content, 40)
                while (header := struct.unpack_from("<IHH", content, position))[0] != RECORD_EXIT:
                    position += header[2]
                struct.pack_into("<I12xQ", content, position, RECORD_LOST, 5)
                struct.pack_into("<HH", content, position + 4, *header[1:])
            copy.writestr(name, bytes(content))
    assert first_line(tmp_path / "lost", recorded / "store").startswith("perf lost some calls of the allocator")


def test_the_peaks_of_several_recordings_are_not_called_one(recorded):
    (sentence,) = caveats(report(*[recorded / "heaps-in-turn.oetrace"] * 2))
    assert sentence.startswith(
        "The largest of 6 heaps peaked at 2,000,000 B, in batch. What they held at one moment is"
    )


def heap(changes, **more):
    times, sizes = zip(*changes, strict=True) if changes else ([], [])
    return Heap(
        0, "malloc", Allocations.of(time=times, size=sizes, stack=0, count=0), end=max(times, default=0), **more
    )


@given(st.lists(st.tuples(st.integers(0, 2), st.one_of(st.none(), st.integers(0, 1 << 61))), max_size=30))
def test_the_joint_peak_is_the_highest_sum(steps):
    """Each step gives one of three heaps a new size, or ends its process."""
    changes, ends, sizes, highest = [[], [], []], [MAX_TIME] * 3, [0] * 3, 0
    for time, (number, size) in enumerate(steps):
        if ends[number] == MAX_TIME:
            if size is None:
                ends[number] = time
            else:
                changes[number].append((time, size - sizes[number]))
            sizes[number] = size or 0
            highest = max(highest, sum(sizes))
    heaps = [heap(its_changes, lives_until=end) for its_changes, end in zip(changes, ends, strict=True)]
    assert sum(int(live_bytes(one)[rows]) for one, rows in zip(heaps, joint_peak(heaps), strict=True)) == highest


def test_there_is_no_joint_peak_where_the_trace_does_not_tell_it():
    assert joint_peak([heap([(1, 50), (2, -50)]), heap([(3, 40)])]) == [1, 0]
    assert joint_peak([heap([(1, 50)]), heap([(3, 40)])]) is None  # The first process may have ended.
    first = heap([(1, 50), (2, -45)], dumps=[Dump(1, 1, 1), Dump(2, 2, 2)])
    assert joint_peak([first, heap([(1, 10), (2, 60)], dumps=[Dump(1, 1, 1), Dump(2, 2, 2)])]) == [2, 2]
    assert joint_peak([first, heap([(3, 70)], dumps=[Dump(1, 3, 1)])]) is None
