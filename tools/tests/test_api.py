"""The Python API, as docs/python.md shows it."""

import io
import re

import pytest

from oetrace import api
from support import binaries
from support.commands import STACK_A, oetrace
from support.samples import DATA, recording
from testbed import CHECKOUT


def test_stacks_and_samples(store):
    trace = api.load_trace(recording("fp"), api.open_store(store))
    thread, frames, weight = trace.stacks()[0]
    assert thread.name == "wl"
    assert ";".join(frame.label for frame in frames).endswith(STACK_A)
    assert frames[-1].line == 4
    assert frames[-1].is_inlined is True
    assert frames[-1].module == "plugin.so"
    samples = list(trace.samples())
    assert (len(samples), sum(sample.frames == frames for sample in samples)) == (1016, weight)
    assert [sample.time for sample in samples] == sorted(sample.time for sample in samples)
    assert 0 < trace.coverage().named < trace.coverage().frames


def test_a_store(root, store):
    plugin = root / "opt/a64-fp/plugin.so"
    opened, build_id = api.open_store(str(store)), binaries.build_id(plugin)
    assert opened.find(build_id).read_bytes() == plugin.read_bytes()
    assert opened.symbolize(build_id, binaries.symbols(plugin)["plugin_entry"].start)[0].function == "plugin_entry"
    assert (opened.find("00" * 20), opened.symbolize(build_id, 0)) == (None, [])
    with pytest.raises(api.OetraceError, match="no store has"):
        opened.symbolize("00" * 20, 0)


def test_a_heap(store):
    assert api.load_trace(DATA / "heap.pftrace", api.open_store(store)).stacks()[0].weight == 16777216


def test_the_manuals_example(store, tmp_path, monkeypatch, capsys):
    (tmp_path / "symbols").symlink_to(store)
    (tmp_path / "cpu.oetrace").symlink_to(recording("fp"))
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(), re.DOTALL)[1])
    assert "mix_inner" in capsys.readouterr().out.splitlines()[0]


@pytest.fixture
def opened(store):
    return lambda name: api.load_trace(recording(name), api.open_store(store))


@pytest.mark.parametrize("name", ["a.txt", "a.json", "a.folded", "a.html", "a.pb.gz", "a.tar"])
def test_a_report_is_written_as_by_the_command(opened, store, tmp_path, name):
    options = "--store", store, "--view", "blocked", "-p", "wl-waiter", "--to", 0.5, "--group-by", "command"
    oetrace("report", recording("offcpu-fp-buildid-mmap"), *options, "-o", tmp_path / f"command-{name}")
    trace = opened("offcpu-fp-buildid-mmap").select("wl-waiter").part(end=0.5)
    trace.report("blocked", group_by="command").write(tmp_path / name)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"command-{name}").read_bytes()


def test_sentences_and_tables(opened):
    found = opened("fp").report()
    assert found.answer == ["The hottest code of wl (146) is mix_inner, with 58.7 % of the samples."]
    functions = next(table for table in found.tables() if table.title == "Functions")
    assert dict(zip(functions.headings, functions.rows[0], strict=True))["samples"] == "596"
    assert len(functions.rows) > 20


def test_a_selection_holds_for_samples_and_tables(opened):
    trace = opened("offcpu-fp-buildid-mmap").select("wl-waiter")
    assert {sample.thread.name for sample in trace.samples()} == set(trace.table("states")["thread"]) == {"wl-waiter"}
    assert len(set(trace.select().table("states")["thread"])) > 1


def test_a_comparison(opened, store):
    found, text = api.compare(opened("fp").report(), opened("fp-buildid-mmap").report()), io.BytesIO()
    found.write(text)
    expected = oetrace("report", "--diff", recording("fp"), recording("fp-buildid-mmap"), "--store", store).stdout
    assert text.getvalue().decode() == expected
    assert found.answer == expected.splitlines()[:2]
    assert found.tables()[0].rows[0][-1] == "mix_inner"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda trace, _: trace.select("nobody"), "no process or thread 'nobody'"),
        (lambda trace, _: trace.report(group_by="colour"), "group_by is one of service"),
        (lambda trace, _: trace.report("colour"), "colour"),
        (lambda trace, folder: trace.report().write(folder / "a", "svg"), "there is no format 'svg'"),
        (lambda trace, folder: trace.report().write(folder / "a.oetrace"), "the name of a recording"),
        (lambda trace, folder: api.compare(trace.report(), trace.report()).write(folder / "a.pprof"), "--diff writes"),
    ],
)
def test_refusals(opened, tmp_path, call, message):
    with pytest.raises(api.OetraceError, match=message):
        call(opened("fp"), tmp_path)
    assert list(tmp_path.iterdir()) == []
