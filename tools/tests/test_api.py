"""The Python API, as docs/python.md shows it."""

import re

import pytest

from oetrace import api
from support import binaries
from support.commands import STACK_A
from support.samples import DATA, recording
from testbed import CHECKOUT


def test_stacks_and_samples(store):
    trace = api.load_trace(recording("fp"), api.open_store(store))
    thread, frames, weight = trace.stacks()[0]
    assert (thread.name, ";".join(frame.label for frame in frames).endswith(STACK_A)) == ("wl", True)
    assert (frames[-1].line, frames[-1].is_inlined, frames[-1].module) == (4, True, "plugin.so")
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
