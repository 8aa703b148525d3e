"""Cores of an arm64 kernel, and of GDB. test_unwinding.py holds fresh ones of each architecture against GDB."""

import gzip
import shutil
import struct
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace import api
from oetrace.base.errors import OetraceError
from oetrace.binaries.elf import PT_NOTE, ElfFile
from oetrace.codecs import core_file
from support import binaries
from support.binaries import X86_64, run
from support.commands import functions, oetrace, refusal, report
from support.releases import served
from support.variants import patched
from testbed import workload

NULL = "main;poll_sensor;read_level"


def crashes_in(crashes, *arguments):
    return report(*arguments, "--store", crashes / "store", cwd=crashes)["crashes"]


def test_the_first_line_says_what_happened(crashes):
    first, *rest = oetrace("report", crashes / "null.core", "--store", crashes / "store").stdout.splitlines()
    assert first.endswith(
        "crashed with SIGSEGV in read_level crasher.c:26: it followed a null pointer, to the address 0x8."
    )
    assert "  The stack ends here, since unwinding through libc.so.6 needs that file from a store." not in rest


def test_cores_are_grouped(crashes):
    names = ["abort.core", "overflow.core", "null.core", "null-again.core", "overflow-again.core", "null.core"]
    groups = crashes_in(crashes, *names)
    assert [(group["crashes"], group["inputs"][0]) for group in groups] == [
        (3, "null.core"),
        (2, "overflow.core"),
        (1, "abort.core"),
    ]
    first, second = groups[2]["stacks"]
    assert first["thread"]["tid"] != second["thread"]["tid"] == second["thread"]["pid"]
    assert "needs that file from a store" in first["shortfall"]
    text = oetrace("report", *names, "--store", "store", cwd=crashes).stdout
    assert text.startswith("6 crashes in 3 groups. 3 of them: crasher")
    assert "more times]" in text
    assert len(text) < 5000


@pytest.mark.parametrize("packer", ["gzip", "xz", "zstd", "lz4"])
def test_a_packed_core(crashes, tmp_path, packer):
    (tmp_path / "core").write_bytes(subprocess.check_output([packer, "-c", crashes / "null.core"]))
    assert functions(crashes_in(crashes, tmp_path / "core")[0]["stacks"][0]["frames"]).endswith(NULL)


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_core_that_was_cut_off_gives_what_it_holds(crashes, tmp_path, is_packed):
    whole = (crashes / "overflow.core").read_bytes()
    content = gzip.compress(whole, 0) if is_packed else whole
    (tmp_path / "core").write_bytes(content[: len(content) * 3 // 4])
    found = report(tmp_path / "core", "--store", crashes / "store")
    (stack,) = found["crashes"][0]["stacks"]
    assert {frame["function"] for frame in stack["frames"]} == {"descend"}
    assert "core lacks the rest" in stack["shortfall"]
    assert "is cut off" in found["warnings"][0]


def test_without_headers_the_image_says_which_files_ran(crashes):
    result = oetrace("report", crashes / "no-headers.core", "--store", crashes / "store")
    assert "read_level" not in result.stdout
    assert "say which image ran with --image" in result.stderr
    assert functions(crashes_in(crashes, "no-headers.core", "--image", "1")[0]["stacks"][0]["frames"]).endswith(NULL)


def core_by_gdb(folder, *command):
    writing = ["gdb-multiarch", "-nx", "-batch", "-ex", "run", "-ex", "gcore core", "--args", *command]
    subprocess.run(writing, cwd=folder, capture_output=True)
    if not (folder / "core").exists():
        pytest.skip("GDB cannot run x86-64 programs here")
    return folder / "core"


def test_a_core_that_gdb_wrote(tmp_path):
    program = workload.build_crasher(X86_64, tmp_path / "built") / "crasher"
    core_by_gdb(tmp_path, program, "null")
    oetrace("store", "add", tmp_path / "store", program)
    (crash,) = report(tmp_path / "core", "--store", tmp_path / "store")["crashes"]
    assert crash["address"] == 8
    assert functions(crash["stacks"][0]["frames"]).endswith(NULL)


def test_gdb_gets_files_and_sources_from_an_export(crashes, tmp_path):
    oetrace("store", "export", crashes / "store", "--sources", "-o", tmp_path / "release 1.tar.zst")
    (tmp_path / "core.gz").write_bytes(gzip.compress((crashes / "no-headers.core").read_bytes()))
    commands = ["-nx", "-batch", "-ex", "bt", "-ex", "list poll_sensor"]
    output = oetrace("debug", "core.gz", "--image", "release 1.tar.zst", "--", *commands, cwd=tmp_path).stdout
    assert "poll_sensor (sensor=0x0)" in output
    assert "result *= 3;" in output
    assert "is not a core" in refusal("debug", crashes / "crasher", "--store", crashes / "store")
    assert "and not a core" in refusal("report", crashes / "crasher")


def test_gdb_gets_sources_from_a_server(crashes, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    commands = ["-nx", "-batch", "-ex", "bt", "-ex", "list poll_sensor"]
    # The relay gives a source only to one who has the key in its address, and never an ELF file.
    with_key, without_key = "$DEBUGINFOD_URLS", "${DEBUGINFOD_URLS%/*}/00"
    build_id, source = binaries.build_id(crashes / "crasher"), "source/usr/src/crasher/crasher.c"
    for url, request in [(with_key, source), (without_key, source), (with_key, "executable")]:
        commands += ["-ex", f'shell curl -s -o /dev/null -w "%{{http_code}} " "{url}/buildid/{build_id}/{request}"']
    with served(crashes / "store") as url:
        output = oetrace("debug", crashes / "null.core", "--store", url, "--", *commands).stdout
    assert "poll_sensor (sensor=0x0)" in output
    assert "result *= 3;" in output
    assert "200 404 404" in output


@pytest.mark.parametrize("other", ["usr/bin/crasher", "libc.so.6"])
@pytest.mark.parametrize("core", ["null.core", "no-headers.core"])
def test_gdb_gets_no_file_by_its_path_from_another_image(crashes, tmp_path, core, other):
    """That image has a file of another size and Build ID, as the program or as its C library."""
    root = shutil.copytree(crashes / "root", tmp_path / "root")
    with (crashes / core).open("rb") as file, core_file.opened(file, core) as opened:
        path = next(mapped.path for mapped in opened.files if mapped.path.endswith(other))
    (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(binaries.compiled(tmp_path / "other", "-g -Wl,-z,separate-code"), root / path[1:])
    oetrace("store", "add", tmp_path / "store", root, "--name", "other")
    debug = ["debug", crashes / core, "--store", crashes / "store", "--image", tmp_path / "store"]
    debug += ["--", "-nx", "-batch", "-ex", "bt"]
    verdict = f"the manifest is not of the image that ran: {path} had another "
    if core == "no-headers.core":
        assert f"/usr/bin/crasher: {verdict}size" in refusal(*debug, status=1)
    else:  # The program's own Build ID still holds.
        result = oetrace(*debug)
        assert f"warning: {verdict}Build ID" in result.stderr
        assert "poll_sensor" in result.stdout


@pytest.mark.parametrize("flags", ["-no-pie", "-pie"])
def test_gdb_gets_the_layout_that_ran(tmp_path, stored, flags):
    source = "__attribute__((noipa)) void poke(int *p) { *p = 1; }\nint main(void) { poke(0); return 1; }"
    built = binaries.compiled(tmp_path, f"-g {flags}", X86_64, source)
    shipped = patched(binaries.split(built, X86_64)[0])
    core = core_by_gdb(tmp_path, shipped)
    commands = ["-nx", "-batch", "-ex", "bt", "-ex", "info sharedlibrary"]
    output = oetrace("debug", core, "--store", stored(built, shipped), "--", *commands).stdout
    assert "poke (p=" in output, output
    assert "libc.so.6" in output, output


def test_a_core_past_the_limits_is_refused(crashes, tmp_path):
    content = bytearray((crashes / "null.core").read_bytes())
    notes = next(segment for segment in ElfFile.from_bytes(bytes(content), "").segments if segment.type == PT_NOTE)
    thread = content[notes.offset : notes.offset + 20 + struct.unpack_from("<I", content, notes.offset + 4)[0]]
    struct.pack_into("<QQQQ", content, 64 + 8, len(content), 0, 0, 10_001 * len(thread))
    (tmp_path / "core").write_bytes(content + 10_001 * thread)
    assert "more threads than the limit of 10,000" in refusal("report", tmp_path / "core")


@given(st.data())
def test_damage_is_an_error_or_a_crash(crashes, tmp_path_factory, data):
    content = bytearray((crashes / data.draw(st.sampled_from(["null.core", "abort.core"]))).read_bytes())
    # The headers and the notes are at the start, and the stack is at the end.
    places = st.integers(0, 8000) | st.integers(len(content) - 4000, len(content) - 8)
    for place, noise in data.draw(st.lists(st.tuples(places, st.binary(min_size=1, max_size=8)), max_size=40)):
        content[place : place + len(noise)] = noise
    (path := tmp_path_factory.getbasetemp() / "damaged.core").write_bytes(content[: data.draw(st.none() | places)])
    with suppress(OetraceError):
        assert api.load_trace(path, api.open_store(crashes / "store")).findings().crashes[0].stacks[0].frames


def test_every_format_that_has_stacks(crashes, tmp_path):
    command = ["report", crashes / "null.core", "--store", crashes / "store"]
    oetrace(*command, "-o", tmp_path / "core.pprof")
    traces = " ".join(run("go", "tool", "pprof", "-traces", tmp_path / "core.pprof").split())
    assert "read_level (inline) poll_sensor main" in traces
    assert "has no timeline" in refusal(*command, "-o", tmp_path / "core.pftrace")
