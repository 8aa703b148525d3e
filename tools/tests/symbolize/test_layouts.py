"""A Build ID outlasts patchelf, so a mapping must also fit the file."""

import random
from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.binaries.comparing import layout_of
from oetrace.binaries.elf import ET_EXEC, PF_X, PT_LOAD, ElfFile, Segment
from oetrace.model.code import Mapping, MappingKind
from oetrace.store.candidate import Candidate
from oetrace.store.writer import StoreWriter
from oetrace.symbolize.layout import PAGE_SIZES, Fit, fit_of
from oetrace.symbolize.library import Library
from support import binaries
from support.binaries import AARCH64, ARM, X86_64, run
from support.commands import folded, oetrace
from support.variants import FUNCTIONS, changed, meter, names_in, names_of, patched

# Each with whether it leaves the symbol table.
STRIPS = [
    ("{triplet}-strip --strip-all", False),
    ("{triplet}-strip --strip-debug", True),
    ("{triplet}-strip --strip-unneeded", False),
    ("{triplet}-strip --discard-all", True),
    ("eu-strip", False),
    ("llvm-strip", False),
    ("llvm-strip --strip-sections", False),
    ("{triplet}-objcopy --compress-debug-sections", True),
    ("{triplet}-objcopy --remove-section=.comment", True),
]
BUILDS = list(product([AARCH64, ARM, X86_64], ["-no-pie", "-pie", "-no-pie -fuse-ld=lld"]))


def test_moved_code_gets_no_name_and_the_advice_gives_the_right_one(recorded, stored):
    stacks = folded(recorded / "patched-layout.oetrace", "--store", stored(recorded / "meter.unstripped"))
    assert [name for name in FUNCTIONS if stacks.through(name)] == []
    assert "as after patchelf: add the file that ran" in stacks.messages

    stacks = folded(recorded / "patched-layout.oetrace", "--store", stored(recorded / "meter"))
    assert stacks.through("main;sum_readings") > 0.9 * stacks.total()


def test_moved_code_with_a_debug_file_from_before(recorded, stored, tmp_path):
    run("llvm-objcopy", "--only-keep-debug", recorded / "meter.unstripped", debug := tmp_path / "meter.debug")
    stacks = folded(recorded / "patched-layout.oetrace", "--store", stored(recorded / "meter", debug))
    assert stacks.through("main;sum_readings") > 0.9 * stacks.total()


def test_the_layout_that_ran_may_be_in_a_later_store(recorded, stored, tmp_path):
    oetrace("store", "add", tmp_path / "shipped", recorded / "meter")
    stores = [stored(recorded / "meter.unstripped"), tmp_path / "shipped"]
    assert names_of(tmp_path, stores, recorded / "meter", recorded / "meter.unstripped") == (FUNCTIONS, "")


@pytest.mark.parametrize("has_both", [False, True])
@pytest.mark.parametrize("ran", ["meter.unstripped", "meter"])
def test_a_part_of_a_mapping_has_the_verdict_of_the_whole(recorded, stored, tmp_path, ran, has_both):
    built = recorded / "meter.unstripped"
    library = Library([stored(built, *[recorded / "meter"] * has_both)])
    address = binaries.symbols(built)["sum_readings"].start

    def name(*mappings):
        return names_in(tmp_path, library, binaries.build_id(built), [address], mappings)[0][0]

    start, size, offset = whole = binaries.loaded_code(recorded / ran)
    lead, right = address - start, "sum_readings" if has_both or ran == built.name else None
    part = address, 0x1000, offset + lead
    before, after = (start, lead, offset), (address + 0x1000, size - lead - 0x1000, offset + lead + 0x1000)
    # After mprotect; as /proc shows it later; and with nothing to tell it from a smaller build.
    assert [name(whole, part), name(before, part, after), name(part)] == [right, right, None]


def test_a_log_that_fits_two_layouts_in_different_places_gets_no_name(recorded, stored):
    built = recorded / "meter.unstripped"
    address, build_id = binaries.symbols(built)["sum_readings"].start, binaries.build_id(built)
    log = (
        f"Module meter with build-id {build_id}\nStack trace of thread 7:\n"
        f"#0  {address:#018x} n/a (meter + {address - 0x400000:#x})\n"
    )
    assert "sum_readings" in oetrace("decode", "--store", stored(built), input=log).stdout
    result = oetrace("decode", "--store", stored(recorded / "meter"), input=log, status=1)
    assert "meter.c" not in result.stdout
    assert "in several layouts" in result.stderr


def first_mapping(path):
    """As perf records it. Where the code comes first, a file that may lie anywhere is mapped with its whole size."""
    with ElfFile.open(path) as elf:
        if elf.type == ET_EXEC or not layout_of(elf)[0].flags & PF_X:
            return binaries.loaded_code(path)
    return 0, binaries.loaded_size(path), 0


@pytest.mark.parametrize("seed", range(len(BUILDS)))
@pytest.mark.slow
def test_whichever_files_a_store_is_given_no_name_is_wrong(tmp_path, seed):
    generator, (triplet, flags) = random.Random(seed), BUILDS[seed]
    strip, keeps_symbols = random.Random(0).sample(STRIPS, len(STRIPS))[seed]
    built = meter(tmp_path / "built", triplet, flags)
    stripped, debug = binaries.split(built, triplet)
    # Both have other functions where the first has its own. The second must fill other pages than any copy of the
    # first, or no mapping could tell it from a copy that the store has.
    at_the_same_path = meter(tmp_path / "next", triplet, flags, order=FUNCTIONS[::-1], build_id="0e" * 20)
    with_the_same_id = meter(tmp_path / "larger", triplet, flags, order=[*FUNCTIONS[::-1], *"abcde"])
    to_patch = generator.choice([built, stripped])
    larger = generator.choice([with_the_same_id, *binaries.split(with_the_same_id, triplet)])
    # Each file with the build that it comes from, and whether it has symbols.
    files = {
        built: (built, True),
        debug: (built, True),
        changed(built, "changed", *strip.format(triplet=triplet).split()): (built, keeps_symbols),
        patched(to_patch): (built, to_patch == built),
        at_the_same_path: (at_the_same_path, True),
        larger: (with_the_same_id, larger.parent.name != "stripped"),
    }
    candidates = {path: Candidate.inspect(path) for path in files}
    runnable = {path: files[path][0] for path in files if candidates[path].has_code}
    runnable[with_the_same_id] = with_the_same_id
    addresses = {build: binaries.symbols(build) for build in set(runnable.values())}
    subsets = [subset for size in range(1, len(files) + 1) for subset in combinations(files, size)]
    for number, subset in enumerate(subsets):
        writer = StoreWriter(tmp_path / f"store-{number}")
        for path in generator.sample(subset, len(subset)):
            writer.add(candidates[path])
        library = Library([writer.store.root])
        for ran, build in runnable.items():
            wanted = [addresses[build][name].start + 2 for name in FUNCTIONS]
            mapping = generator.choice([first_mapping, binaries.loaded_code])(ran)
            bias = 0x10000000 if flags == "-pie" else 0
            names, reasons = names_in(tmp_path, library, binaries.build_id(ran), wanted, [mapping], bias)
            assert (names, bool(reasons)) in [(FUNCTIONS, False), ([None] * len(FUNCTIONS), True)], (subset, ran)
            if ran in subset and (build, True) in map(files.get, subset):
                assert names == FUNCTIONS, (subset, ran, reasons)
        assert list(writer.store.faults()) == []


@st.composite
def files(draw):
    """The size of a page, and segments of which one is code. As linkers do, they share pages of the file or not."""
    page, loads, offset, gap = draw(st.sampled_from(PAGE_SIZES)), [], 0, draw(st.sampled_from([0, 0x400000]))
    for flags in draw(st.sampled_from([[PF_X, 0], [0, PF_X, 0], [0, PF_X, 0, 0]])):
        size = draw(st.integers(1, 5 * page))
        loads.append(Segment(PT_LOAD, flags, offset, offset + gap, size, size, page))
        offset, gap = draw(st.sampled_from([(offset + size, gap + page), (-(-(offset + size) // page) * page, gap)]))
    return page, loads


def pages(page, start, end):
    first, last = start // page * page, -(-end // page) * page
    return Mapping(MappingKind.FILE, "/t", offset=first, size=last - first)


@given(files(), st.data())
def test_whatever_a_loader_or_mprotect_makes_of_a_file_fits_it(file, data):
    page, loads = file
    (code,) = (segment for segment in loads if segment.flags)
    end = code.offset + code.file_size
    assert fit_of(pages(page, code.offset, end), loads, []) == Fit.WHOLE
    span = loads[-1].address + loads[-1].memory_size - loads[0].address
    assert fit_of(pages(page, 0, span), loads, []) == Fit.WHOLE
    assert fit_of(pages(page, 0, span + 17 * page), loads, []) == Fit.NONE  # It may be a larger build.
    assert fit_of(pages(page, 0, loads[-1].offset + loads[-1].file_size), loads, []) == Fit.WHOLE
    first = data.draw(st.integers(code.offset, end - 1))
    assert fit_of(pages(page, first, data.draw(st.integers(first + 1, end))), loads, []) != Fit.NONE


@given(files(), st.integers(1, 20))
def test_code_that_was_moved_by_whole_pages_does_not_fit(file, distance):
    page, loads = file
    (code,) = (segment for segment in loads if segment.flags)
    moved = code.offset + distance * page
    assert fit_of(pages(page, moved, moved + code.file_size), loads, []) == Fit.NONE
