"""Once an input contradicts the manifest of --image, none of its files is matched by path."""

import shutil
from types import SimpleNamespace

import pytest

from oetrace.binaries.elf import PT_LOAD, ElfFile
from support import binaries
from support.commands import folded, oetrace
from support.perf_writer import PerfWriter

BASE = 0x5500000000
OTHER_IMAGE = "the manifest is not of the image that ran: "


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """One with /bin/first and /bin/second."""
    folder = tmp_path_factory.mktemp("image")
    (folder / "root/bin").mkdir(parents=True)
    for name in ("first", "second"):
        shutil.copy(binaries.compiled(folder / name, f"-g -Dmiddle=in_{name}"), folder / "root/bin" / name)
    oetrace("store", "add", folder / "store", folder / "root", "--name", "product")
    first = folder / "root/bin/first"
    with ElfFile.open(first) as elf:
        end = max(s.address + s.memory_size for s in elf.segments if s.type == PT_LOAD)
    return SimpleNamespace(
        options=["--image", folder / "store"],
        address=binaries.symbols(first)["in_first"].start,
        second_id=binaries.build_id(folder / "root/bin/second"),
        end=end,
    )


@pytest.mark.parametrize("evidence", [None, "/bin/second had another Build ID", "/bin/second had another size"])
def test_perf_data(image, tmp_path, evidence):
    writer = PerfWriter()
    writer.mmap(1, BASE, 0x1000, 0, "/bin/first")
    build_id = None if "size" in str(evidence) else "ab" * 20 if evidence else image.second_id
    writer.mmap(2, BASE, 0x3000 if "size" in str(evidence) else 0x1000, 0, "/bin/second", build_id)
    for pid in (1, 2):
        writer.sample(pid, [BASE + image.address])
    stacks = folded(writer.write(tmp_path), *image.options)
    assert stacks.through("in_first") == stacks.through("in_second") == (not evidence)
    assert (f"warning: {OTHER_IMAGE}{evidence}" in stacks.messages) == bool(evidence)


@pytest.mark.parametrize("growth", [0, 16])
def test_heaptracks_output_where_the_other_file_is_in_no_stack(image, tmp_path, growth):
    modules = f"m a /bin/first 100000 0 {image.end:x}\nm b /bin/second 200000 0 {image.end + growth:x}\n"
    (tmp_path / "raw").write_text(f"v 10400 3\n{modules}t {0x100001 + image.address:x} 0\n+ 10 1 5000\nR 1\n")
    stacks = folded(tmp_path / "raw", *image.options)
    assert (stacks.through("in_first"), OTHER_IMAGE in stacks.messages) == ((0, True) if growth else (16, False))


@pytest.mark.parametrize("is_right", [True, False])
def test_a_log_as_a_whole_and_line_by_line(image, tmp_path, is_right):
    build_id, address = image.second_id if is_right else "ab" * 20, image.address + 4
    (log := tmp_path / "log").write_text(
        "==7==ERROR: AddressSanitizer: SEGV on unknown address 0x000000000000\n"
        f"    #0 {BASE + address:#x}  (/bin/second+{address:#x}) (BuildId: {build_id})\n"
        f"    #1 {BASE + address:#x}  (/bin/first+{address:#x})\n"
    )
    for result in (oetrace("report", log, *image.options), oetrace("decode", log, *image.options, status=not is_right)):
        assert ("in_first" in result.stdout, OTHER_IMAGE in result.stderr) == (is_right, not is_right)


def test_a_function_in_another_place_ends_matching_by_path_for_the_rest_of_a_log(image, tmp_path):
    right = f"/bin/first(in_first+0x4)[{BASE + image.address + 4:#x}]\n"
    wrong = f"/bin/second(in_second+0x4)[{BASE + image.address + 0x44:#x}]\n"
    result = oetrace("decode", *image.options, input=right + wrong + right, status=1)
    assert result.stdout.count("in_first at ") == 1
    assert OTHER_IMAGE in result.stderr
