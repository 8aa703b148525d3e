"""What a real `perf script` prints with many sets of fields, against the answer from the same perf.data."""

import lzma
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmark import peers
from support.commands import folded
from support.forms import ODD_NAME, loaded, rows
from support.samples import recording

pytestmark = pytest.mark.slow

SAMPLES, IN_CRC_LEAF = 1016, 285


@pytest.fixture(scope="module")
def script(tmp_path_factory, root):
    folder = tmp_path_factory.mktemp("script")
    perf = peers.unpack_perf(folder / "perf")

    def printed(source, *options):
        data = folder / "perf.data"
        data.write_bytes(lzma.decompress(source.read_bytes()) if source.suffix == ".xz" else source.read_bytes())
        with (folder / "text").open("wb") as text:
            command = [*perf, "script", "--force", "--symfs", root, "-i", data, *options]
            subprocess.run(command, stdout=text, stderr=subprocess.DEVNULL, check=True)
        return folder / "text"

    return printed


@pytest.mark.parametrize("chains", ["--no-inline", "--hide-call-graph"])
@pytest.mark.parametrize(
    "fields",
    [
        "ip,sym",
        "comm,ip,sym",
        "comm,ip,sym,dso",
        "tid,ip,sym",
        "comm,tid,ip,sym,symoff,dso",
        "comm,period,ip,sym",
        "comm,time,period,ip,sym",
        "pid,tid,time,ip,sym",
        "event,ip,sym,dso",
        "period,event,ip,sym",
        "comm,tid,period,event,ip,sym",
        "+misc,+pid",
        "+dsoff",
    ],
)
def test_any_set_of_fields(script, fields, chains):
    trace = loaded(script(recording("fp"), "--no-inline", chains, "-F", fields))
    samples = list(trace.samples())
    in_leaf = [sample for sample in samples if sample.frames[-1].label.startswith("dsp::crc_leaf")]
    assert (len(samples), len(in_leaf), trace.warnings) == (SAMPLES, IN_CRC_LEAF, [])
    assert (len(in_leaf[0].frames) > 3) == (chains == "--no-inline")
    if "comm" in fields or "+" in fields:
        assert {sample.thread.name for sample in samples} == {"wl"}
    if "tid" in fields or "+" in fields:
        assert {sample.thread.tid for sample in samples} == {146}


def test_records_that_are_no_samples_are_counted(script):
    trace = loaded(script(recording("fp"), "--no-inline", "--header", "--show-mmap-events", "--show-task-events"))
    assert len(list(trace.samples())) == SAMPLES
    (warning,) = trace.warnings
    assert "PERF_RECORD lines" in warning


def time_in_states(trace):
    """Not row by row: perf.data tells when a thread took a new name, and a state is split there."""
    totals = Counter()
    for tid, state, duration in rows(trace, "states", "tid", "state", "duration"):
        totals[tid, state] += duration
    return totals


@pytest.mark.parametrize("options", ["", "--hide-call-graph", "-G -F comm,pid,tid,cpu,time,event,trace"])
def test_tracepoints_give_the_sched_view(script, forms, options):
    for source in (recording("offcpu-fp-buildid-mmap"), forms / "marked.data"):
        trace, native = loaded(script(source, "--ns", "--no-inline", *options.split())), loaded(source)
        assert time_in_states(trace) == time_in_states(native) != {}
        assert trace.warnings == []
    assert ODD_NAME in trace.table("samples")["thread"]


def test_tracepoints_without_their_processor_are_only_counted(script):
    trace = loaded(script(recording("offcpu-fp-buildid-mmap"), "-G", "-F", "comm,tid,time,event,trace"))
    assert rows(trace, "states", "time") == []
    assert "time and cpu too" in trace.warnings[0]


def test_source_lines(tmp_path):
    frames = f"\t{1635:>16} tiny+0x20\n  app.c:2 (inlined)\n\t{1635:>16} work+0x20 (/app)\n  app.c:3\n"
    (tmp_path / "text").write_text(f"app 100 1.0: 5 cpu-clock:u: \n{frames}")
    (sample,) = loaded(tmp_path / "text").samples()
    assert [(f.function, f.file, f.line, f.is_inlined) for f in sample.frames] == [
        ("work", "app.c", 3, False),
        ("tiny", "app.c", 2, True),
    ]


def test_an_empty_first_stack_and_a_prompt_around_it(tmp_path):
    samples = f"app 100 1.0: 5 cpu-clock: \n\napp 100 1.1: 5 cpu-clock: \n\t{1635:>16} work (/app)\n\n"
    (tmp_path / "text").write_text(f"$ perf script\nWarning:\nadded 2 files\n{samples}$ exit\n")
    stacks = folded(tmp_path / "text")
    assert stacks == {"app": 1, "app;work": 1}
    assert "4 lines of" in stacks.messages


@given(name=st.text("ab1 :#[]/-.()", min_size=1, max_size=15).filter(lambda text: text == text.strip()))
def test_any_name_of_a_thread(tmp_path, name):
    (tmp_path / "text").write_text(
        f"{name} {4711:7} [001] {1.5:12.6f}: {5:10} cycles: \n\t{1635:>16} work (/app)\n\n" * 2
    )
    assert [sample.thread[1:3] for sample in loaded(tmp_path / "text").samples()] == [(4711, name)] * 2
