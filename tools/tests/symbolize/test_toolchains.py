"""Names and lines across compilers, linkers and their flags: against llvm-symbolizer, and against the source."""

import itertools
import json
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest

from oetrace import api
from support import binaries
from support.binaries import AARCH64, ARM, RISCV64, X86_64, run
from support.commands import folded, oetrace
from support.generated import Program
from support.perf_writer import PerfWriter

pytestmark = pytest.mark.slow

ICF, GC = "-Wl,--icf=all", "-Wl,--gc-sections"


def _can_link(compiler, triplet, linker, pruning, lto, _):
    if ICF in pruning and linker == "bfd":
        return False
    if triplet == RISCV64:  # gold lacks it, and lld 14 cannot shorten its calls.
        return (compiler, linker) == ("gcc", "bfd")
    return not lto or (linker == "lld") == (compiler == "clang")


def _matrix(count):
    choices = (
        ("gcc", "clang"),
        (AARCH64, ARM, X86_64, RISCV64),
        ("bfd", "gold", "lld"),
        ("", GC, f"{GC} {ICF}"),
        ("", "-flto"),
        ("-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gz"),
    )
    return random.Random(1).sample([row for row in itertools.product(*choices) if _can_link(*row)], count)


def linked(folder, sources, compiler, triplet, linker, *flags):
    (folder / "ld.lld").symlink_to(shutil.which("ld.lld"))  # A cross compiler looks only among its own programs.
    command = [f"{triplet}-gcc", f"-B{folder}"] if compiler == "gcc" else ["clang", f"--target={triplet}"]
    options = f"-O2 -g -ffunction-sections -fuse-ld={linker} -Wl,--build-id {' '.join(flags)}"
    run(*command, *options.split(), *sources, "-o", "t", cwd=folder)
    return folder / "t"


def by_llvm(path, addresses):
    output = run("llvm-symbolizer", "--output-style=JSON", "--obj", path, input="\n".join(map(hex, addresses)))
    answers = (json.loads(line)["Symbol"] for line in output.splitlines())
    return [[(Path(frame["FileName"]).name, frame["Line"]) for frame in frames] for frames in answers]


def is_plausible(places, name, program):
    """llvm-symbolizer 14 may give the lines of a function that the linker removed, or then none."""
    innermost, outermost = (program.owners.get(place, "") for place in (places[0], places[-1]))
    return outermost == name and (innermost == name or not innermost.startswith("removed"))


def without_pruning(tmp_path, program, toolchain, name, offset):
    """What llvm-symbolizer says of the same instruction where the linker has removed nothing."""
    folder = tmp_path / "unpruned"
    if not folder.exists():
        folder.mkdir()
        compiler, triplet, linker, _, *flags = toolchain
        linked(folder, program.write(folder), compiler, triplet, linker, *flags)
    return by_llvm(folder / "t", [binaries.symbols(folder / "t")[name].start + offset])[0]


@pytest.mark.parametrize(("seed", "toolchain"), list(enumerate(_matrix(40))), ids=str)
def test_each_frame_is_in_the_function_that_it_names(tmp_path, stored, seed, toolchain):
    program = Program(seed)
    path = linked(tmp_path, program.write(tmp_path), *toolchain)
    store, build_id = api.open_store(stored(path)), binaries.build_id(path)
    functions = {name: code for name, code in binaries.symbols(path).items() if name in program.owners.values()}
    sharers = Counter(code.start for code in functions.values())
    addresses = [(name, address) for name, code in functions.items() for address in code[:200:2]]
    assert len(addresses) > 300

    for (name, address), theirs in zip(addresses, by_llvm(path, [a for _, a in addresses]), strict=True):
        frames = store.symbolize(build_id, address)
        ours = [(Path(frame.file or "").name, frame.line or 0) for frame in frames]
        assert functions[frames[-1].function] == functions[name]
        owners = [program.owners.get(place) for place in ours if place[1]]
        if sharers[functions[name].start] > 1:
            # llvm-symbolizer mixes folded functions itself. Each has the name of what is inlined into it.
            assert len({frame.function.replace("_step", "_loop") for frame in frames}) == 1, frames
            assert owners == [frame.function for frame in frames if frame.line], frames
        elif is_plausible(theirs, name, program):
            assert [place for place in ours if place[1]] == [place for place in theirs if place[1]], frames
        else:
            assert frames[0].line or toolchain[0] == "clang"  # Only clang has code without a line.
            if owners != [frame.function for frame in frames if frame.line]:
                # clang may leave a line of the caller on an instruction of what it inlined.
                assert ours == without_pruning(tmp_path, program, toolchain, name, address - functions[name].start)


def test_a_report_says_which_functions_were_folded(tmp_path, stored):
    path = linked(tmp_path, Program(0).write(tmp_path), "gcc", AARCH64, "lld", ICF, "-Wl,-z,separate-code")
    writer, start = PerfWriter(), binaries.symbols(path)["video_loop2"].start
    address, size, offset = binaries.loaded_code(path)
    writer.mmap(7, 0x5500000000 + address, size, offset, "/t", binaries.build_id(path))
    writer.sample(7, [0x5500000000 + start])
    store = stored(path)
    stacks = folded(writer.write(tmp_path), "--store", store)
    note = (
        "audio_loop0 also stands for _text_loop0, _text_loop1, _text_loop2 and 5 more: identical functions were folded"
    )
    assert stacks == {":7;audio_loop0": 1}
    assert note in stacks.messages
    assert note in oetrace("symbolize", "--store", store, binaries.build_id(path), hex(start)).stderr
