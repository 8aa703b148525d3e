"""What Perfetto's own engine and UI make of our bundles."""

import signal
import subprocess
import tarfile
from collections import Counter
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from support.commands import OETRACE, Folded, folded, oetrace, refusal
from support.perfetto_engine import Engine
from support.samples import DATA, outside, recording


@pytest.fixture
def bundle(store, tmp_path):
    def bundle(source):
        oetrace("report", source, "--store", store, "--format", "perfetto", "-o", tmp_path / "bundle")
        return tmp_path / "bundle"

    return bundle


def stacks_in(engine, weights):
    """`weights` is a query for pairs of a call site and its weight."""
    names = {}
    query = "select f.id, coalesce(s.name, f.name) from stack_profile_frame f left join stack_profile_symbol s"
    for frame, name in engine.query(f"{query} using (symbol_set_id) order by s.id desc"):
        names.setdefault(frame, []).append(name or "?")
    paths = {None: []}
    for site, parent, frame in engine.query(
        "select id, parent_id, frame_id from stack_profile_callsite order by depth"
    ):
        paths[site] = paths[parent] + names[frame]
    stacks = Folded()
    for site, weight in engine.query(weights):
        stacks[";".join(paths[site])] += weight
    return stacks


@pytest.mark.parametrize(
    "source",
    [*map(recording, ["fp", "dwarf", "thumb-dwarf", "dwarf-zstd"]), DATA / "cpu.pftrace"],
    ids=lambda path: path.name,
)
def test_the_engine_gives_our_stacks(perfetto_ui, bundle, store, source):
    ours = Counter()
    for stack, weight in folded(source, "--store", store).items():
        ours[stack.partition(";")[2]] += weight
    with Engine(perfetto_ui, bundle(source)) as engine:
        assert engine.errors() == []
        assert stacks_in(engine, "select callsite_id, count(*) from perf_sample group by 1") == ours
        assert engine.query("select distinct t.name from perf_sample join thread t using (utid)") in (
            [("wl",)],
            [(None,)],
        )


def test_lines(perfetto_ui, bundle):
    with Engine(perfetto_ui, bundle(recording("fp"))) as engine:
        query = "select distinct source_file, line_number from stack_profile_symbol where name = 'mix_outer'"
        assert engine.query(query) == [("/usr/src/debug/wl/1.0/plugin.cpp", 8)]


def test_several_events(perfetto_ui, bundle):
    with Engine(perfetto_ui, bundle(recording("offcpu-fp-buildid-mmap"))) as engine:
        assert engine.errors() == []
        counts = engine.query("select count(*) from perf_sample group by perf_session_id order by 1 desc")
    assert counts == [(folded(recording("offcpu-fp-buildid-mmap"), "--view", "cpu").total(),), (110,)]


def test_a_heap_profile(perfetto_ui, bundle):
    with Engine(perfetto_ui, bundle(DATA / "heap.pftrace")) as engine:
        assert engine.errors() == []
        stacks = stacks_in(engine, "select callsite_id, size from heap_profile_allocation where size > 0")
    assert stacks.ending("app::heap_grow;dsp::alloc_frame") == 16777216


@pytest.mark.parametrize(("name", "samples"), [("x86_64_callgraph.perf.data", 1768), ("forks.perf-script.txt", 561)])
def test_public_files(perfetto_ui, bundle, name, samples):
    with Engine(perfetto_ui, bundle(outside(f"public/{name}"))) as engine:
        assert (engine.errors(), engine.query("select count(*) from perf_sample")) == ([], [(samples,)])


def test_perfettos_own_trace_is_kept_as_it_is(bundle, tmp_path):
    with tarfile.open(bundle(DATA / "cpu.pftrace")) as archive:
        assert archive.getnames() == ["trace.perfetto", "symbols.pb"]
        assert archive.extractfile("trace.perfetto").read() == (DATA / "cpu.pftrace").read_bytes()
    oetrace("report", DATA / "cpu.pftrace", "-o", tmp_path / "bare.tar")
    with tarfile.open(tmp_path / "bare.tar") as archive:
        assert archive.getnames() == ["trace.perfetto"]


def test_a_bundle_needs_no_store_and_keeps_its_symbols(bundle, store, tmp_path):
    oetrace("report", bundle(recording("dwarf")), "-o", tmp_path / "again.tar")
    assert folded(tmp_path / "again.tar") == folded(recording("dwarf"), "--store", store)


@contextmanager
def opened(*arguments):
    command = [*OETRACE, "open", recording("fp"), "--no-browser", "--port=0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(60)
            server.kill()
    assert server.returncode == 0


@pytest.mark.slow
def test_open_shows_the_trace_in_the_ui(perfetto_ui, browser, store):
    with opened("--store", store, "--ui", perfetto_ui) as url:
        browser.get(url)
        body = browser.find_element(By.TAG_NAME, "body")
        assert WebDriverWait(browser, 180).until(lambda _: "wl 146" in body.text)


def test_open_serves_the_trace_only_to_the_ui(bundle, store):
    def fetch(path, **headers):
        connection = HTTPConnection(trace.netloc)
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()

    with opened("--store", store) as url:
        trace = urlsplit(url.removeprefix("https://ui.perfetto.dev/#!/?url="))
        assert trace.hostname == "127.0.0.1"
        assert fetch(trace.path) == (200, "https://ui.perfetto.dev", bundle(recording("fp")).read_bytes())
        assert fetch("/trace.tar")[:2] == (404, None)
        assert fetch(trace.path, Host="elsewhere.invalid")[:2] == (403, None)
        second = oetrace("open", recording("fp"), "--no-browser", f"--port={trace.port}", status=2)
        assert "is in use" in second.stderr
    assert "--port" in refusal("open", recording("fp"), "--port=70000")
