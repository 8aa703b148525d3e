"""The black box's cutter on whole cores: what it keeps gives the same answer, and holds nothing else."""

import random
import subprocess

import pytest

from support.commands import report
from support.dying import CAUSES, CPP, PROGRAMS, C, crash_in
from testbed import incidents

SECRETIVE = PROGRAMS / "secretive.c"
# what() of these lies in a base class further into the object, or is the thrown pointer itself.
WITHOUT_WHAT = ("second-base", "virtual-base", "text")


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    program = incidents.cutter(tmp_path_factory.mktemp("cutter"), *checks)

    def cut_down(core, statuses=(0,)):
        small = core.with_name("small")
        with small.open("wb") as output:
            done = subprocess.run([program, core], stdout=output, env={"ASAN_OPTIONS": "detect_leaks=0"}, timeout=60)
        assert done.returncode in statuses
        return small

    return cut_down


@pytest.mark.parametrize(("source", "how"), [(source, how) for source in (C, CPP) for how in CAUSES[source]])
def test_a_cut_core_gives_the_whole_ones_answer(build, cut, source, how):
    built = build(source)
    whole, small = built.crash(how), crash_in(cut(built.core(how)), built.store)
    assert small.blamed == whole.blamed
    if how in WITHOUT_WHAT:
        assert whole.cause.startswith(small.cause.partition(";")[0])
    else:
        assert (small.cause, small.signature) == (whole.cause, whole.signature)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["null", "assert-in-thread", "overflow-handled"])
def test_with_musl(build, cut, how):
    built = build(C, "musl")
    whole, small = built.crash(how), crash_in(cut(built.core(how)), built.store)
    assert (small.cause, small.signature) == (whole.cause, whole.signature)


@pytest.mark.parametrize("how", ["main", "thread", "coroutine", "handler", "abort"])
def test_it_holds_no_heap_no_data_no_environment_and_no_arguments(build, cut, tmp_path, how):
    built = build(SECRETIVE)
    script = 'ulimit -c unlimited; exec env TOKEN=hunter2 ./secretive "$0" --password=swordfish'
    (tmp_path / "secretive").symlink_to(built.program)
    subprocess.run(["sh", "-c", script, how], cwd=tmp_path, timeout=60)
    (core,) = tmp_path.glob("core*")
    for secret in (b"secret//secret//", b"hunter2", b"swordfish"):
        assert secret in core.read_bytes()
        assert secret not in cut(core).read_bytes()
    assert cut(core).stat().st_size < 64 << 10
    assert crash_in(cut(core), built.store).blamed == crash_in(core, built.store).blamed


def test_an_overflow_whose_stack_pointer_is_in_the_stacks_second_segment():
    (crash,) = report(incidents.SAMPLES / "split-stack.core.xz")["crashes"]
    assert crash["cause"] == "its stack overflowed, at the address 0xffffe2c56fc0"


def test_a_damaged_core_does_not_crash_the_cutter(build, cut, tmp_path):
    """A process chooses its own memory, which a handler that runs as root then reads."""
    chance, content = random.Random(1), build(CPP).core("nested").read_bytes()
    for _ in range(60):
        damaged = bytearray(content)
        for _ in range(20):
            place = chance.choice([chance.randrange(12000), chance.randrange(len(content))])
            damaged[place] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / "core").write_bytes(damaged)
        cut(tmp_path / "core", statuses=(0, 3))
