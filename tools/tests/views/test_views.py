"""The known answers of the recordings of waits, kernel calls and heaps, and of other people's traces."""

import gzip
import tarfile

import pytest

from oetrace import api
from support.commands import by_name, folded, functions, oetrace, refusal, report
from support.perfetto_engine import Engine
from support.samples import DATA, heap_dump, outside, recording

HEAPTRACK, DUMPS = DATA / "heaptrack.raw.gz", DATA / "heap-dumps.tar.xz"


@pytest.mark.parametrize(("name", "waker"), [("offcpu-fp-buildid-mmap", "wl"), ("offcpu-dwarf", None)])
def test_the_mutex(store_with_libc, name, waker):
    found = report(recording(name), "--image", store_with_libc, "-p", "wl-waiter")
    wait = found["waits"][0]
    assert found["view"] == "blocked"
    assert 1.02 <= round(found["total"] / 1e9, 2) <= 1.06
    assert wait["count"] == 20
    assert "app::waiter_main;app::wait_for_db" in functions(wait["frames"])
    # The second has switches only.
    assert (wait["waker"] and wait["waker"]["name"]) == waker


def test_the_mutex_holder_needs_only_the_workloads_symbols(store):
    text = oetrace("report", recording("offcpu-fp-buildid-mmap"), "--store", store, "-p", "wl-waiter").stdout
    assert "app::wait_for_db main.cpp:47 wl (158) app::hold_db main.cpp:60" in " ".join(text.split())


def test_scheduling_from_ftrace_text():
    blocked = report(DATA / "sched.txt.xz", "--view", "blocked", "-p", "wl-waiter")
    assert (round(blocked["total"] / 1e9, 2), blocked["waits"][0]["waker"]["name"]) == (1.06, "wl")
    found = report(DATA / "sched.txt.xz")
    (cpu,) = found["cpus"]
    assert cpu["busy"] == sum(thread["running"] for thread in found["thread_times"])
    assert (cpu["switches"], cpu["busy"], cpu["idle"]) == (220, found["total"], 1041916000)
    assert len(report(DATA / "sched.txt.xz", "--view", "events")["events"]) == 338


@pytest.mark.parametrize("name", ["funcgraph.txt.xz", "funcgraph.dat.xz"])
def test_function_graphs(name):
    found = report(DATA / name)
    calls = by_name(found["calls"])
    assert (calls["__arm64_sys_read"]["count"], calls["read_zero"]["count"]) == (53, 50)
    assert sum(call["self"] for call in calls.values()) == found["total"]
    assert {thread["name"] for thread in found["threads"]} == {"wl"}


def test_two_inputs_are_added_up_in_every_table():
    once, twice = report(DATA / "sched.txt.xz"), report(DATA / "sched.txt.xz", DATA / "sched.txt.xz")
    assert (twice["subject"], twice["total"]) == ("running time over 440 context switches", 2 * once["total"])
    assert [(cpu["cpu"], cpu["switches"]) for cpu in twice["cpus"]] == [(0, 440)]
    assert [(t["tid"], t["switches"], t["worst_latency"]) for t in twice["thread_times"]] == [
        (t["tid"], 2 * t["switches"], t["worst_latency"]) for t in once["thread_times"]
    ]
    assert by_name(report(*[DATA / "funcgraph.txt.xz"] * 2)["calls"])["read_zero"]["count"] == 100
    waits = [report(*[DATA / "sched.txt.xz"] * times, "--view", "blocked")["waits"] for times in (1, 2)]
    assert [2 * wait["count"] for wait in waits[0]] == [wait["count"] for wait in waits[1]]


def test_a_tracepoints_stack_has_its_leaf_once():
    stacks = folded(DATA / "format-1/perf.oetrace")
    assert stacks.ending("schedule;__schedule") == stacks.total() > 0


def test_heaptrack(store):
    (heap,) = report(HEAPTRACK, "--image", store)["heaps"]
    assert (heap["allocations"], heap["peak_bytes"], max(size for _, size in heap["curve"])) == (
        2173,
        16854682,
        16854682,
    )
    assert folded(HEAPTRACK, "--image", store).ending("app::heap_grow;dsp::alloc_frame") == 16777216
    assert folded(HEAPTRACK, "--image", store, "--heap", "leaks").ending("plugin_leak") == 100000
    assert folded(HEAPTRACK, "--image", store, "--heap", "allocated").most_common(1)[0][0].endswith("app::heap_churn")


def test_growth_between_two_moments(store):
    peak = report(HEAPTRACK)["heaps"][0]["peak_time"] / 1e9
    before, after = (folded(HEAPTRACK, "--image", store, "--between", *span) for span in [(0, peak), (peak, 99)])
    assert (before.ending("dsp::alloc_frame"), before.ending("plugin_leak")) == (16777216, 0)
    assert (after.ending("dsp::alloc_frame"), after.ending("plugin_leak")) == (0, 100000)
    assert "starts after the end" in refusal("report", HEAPTRACK, "--between", "50", "60")
    assert "the earlier one first" in refusal("report", HEAPTRACK, "--between", "2", "1")


def test_heaptrack_is_not_named_from_a_path_or_another_build(root, store, tmp_path):
    assert folded(HEAPTRACK, "--store", store).through("main") == 0
    (tmp_path / "root/opt").mkdir(parents=True)
    (root / "opt/thumb-nofp").rename(tmp_path / "root/opt/a64-nofp")
    try:
        oetrace("store", "add", tmp_path / "store", tmp_path / "root", "--name", "other")
    finally:
        (tmp_path / "root/opt/a64-nofp").rename(root / "opt/thumb-nofp")
    stacks = folded(HEAPTRACK, "--image", tmp_path / "store")
    assert "app::" not in "".join(stacks)
    assert "not of the image that ran" in stacks.messages


def test_lttngs_system_calls():
    found = report(DATA / "lttng-system.oetrace")["system_calls"]
    calls = by_name(call for call in found if call["count"] >= 20)
    # The loader reads the heads of three libraries too.
    assert (calls["read"]["count"], calls["read"]["failed"]) == (503, 0)
    sleeps = calls["clock_nanosleep"]
    assert sleeps["count"] == 20
    assert sleeps["failed"] == 0
    assert 1e9 < sleeps["total"] < 1.1e9


def test_lttng_ust(store):
    events = report(DATA / "lttng-ust.tar.xz", "--store", store, "--view", "events", "--event", "lttng_ust_libc:malloc")
    places = [(e["fields"]["size"], *(e["frames"][0][key] for key in ("file", "line"))) for e in events["events"]]
    assert places.count((262144, "/usr/src/debug/wl/1.0/libwork.cpp", 20)) == 64
    assert places.count((1000, "/usr/src/debug/wl/1.0/plugin.cpp", 21)) == 100
    assert folded(DATA / "lttng-ust.tar.xz", "--store", store).ending("dsp::alloc_frame") == 64 * 262144


@pytest.mark.parametrize("form", ["trace", "archive", "folder", "gzipped"])
def test_the_biggest_heap_dump(store, tmp_path, form):
    with tarfile.open(DUMPS) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            content, name = archive.extractfile(member).read(), member.name.rpartition("/")[2]
            (tmp_path / (name + ".gz" * (form == "gzipped"))).write_bytes(
                gzip.compress(content) if form == "gzipped" else content
            )
    path = {"trace": DATA / "heap.pftrace", "archive": DUMPS}.get(form, tmp_path)
    (heap,) = api.load_trace(path, api.open_store(store)).heaps()
    assert (heap.dumps, heap.peak_dump, heap.peak_bytes, heap.thread.pid) == (12, 10, 16787216, 412)
    assert (heap.peak[0].weight, heap.peak[0].frames[-1].line) == (16777216, 20)
    assert "16,787,216  dump 10 (12 in all)" in oetrace("report", path).stdout


def test_each_process_and_heap_has_its_own_biggest_dump(tmp_path):
    for name, number in {"1.7.libc.malloc": 12, "2.8.libc.malloc": 1, "3.7.libc.malloc": 10, "4.7.own": 12}.items():
        (tmp_path / f"heap_dump.{name}.pb").write_bytes(heap_dump(number))
    found = {(heap["thread"]["pid"], heap["name"]): heap["peak_dump"] for heap in report(tmp_path)["heaps"]}
    assert found == {(7, "libc.malloc"): 3, (8, "libc.malloc"): 2, (7, "own"): 4}


def test_our_own_pprof_reads_back(store, tmp_path):
    oetrace("report", recording("fp"), "--store", store, "-o", tmp_path / "cpu.pb.gz")
    assert folded(tmp_path / "cpu.pb.gz") == folded(recording("fp"), "--store", store)


@pytest.mark.parametrize(
    ("name", "events", "switches"),
    [
        ("trappy_32bit.trace.dat", 525, 0),
        ("trappy_64bit.trace.dat", 757, 755),
        ("ctf_lttng_kernel", 12305, 4687),
        ("ctf_ust_debuginfo", 5, 0),
    ],
)
def test_public_traces(name, events, switches):
    found = report(outside(f"public/{name}"), "--view", "events")["events"]
    assert (len(found), sum(event["name"] == "sched_switch" for event in found)) == (events, switches)


def test_a_public_heap_profile():
    assert report(outside("public/go_heap.pb.gz"))["total"] == 14730706


class TestInPerfettosEngine:
    @pytest.fixture
    def engine(self, perfetto_ui, store, tmp_path):
        def load(source):
            oetrace("report", source, "--image", store, "-o", tmp_path / "bundle.tar")
            return Engine(perfetto_ui, tmp_path / "bundle.tar")

        return load

    @pytest.mark.parametrize("name", ["sched.txt.xz", "offcpu-fp-buildid-mmap.data.xz", "public/sched_arm64.pftrace"])
    def test_running_and_sleeping_times(self, engine, name):
        source = outside(name) if "/" in name else DATA / name
        threads = report(source, "--view", "sched")["thread_times"]
        busiest = threads[0]
        under_each_name = [thread for thread in threads if thread["tid"] == busiest["tid"]]
        with engine(source) as trace:
            assert "/" in name or trace.errors() == []
            query = f"""select state, sum(iif(dur < 0, trace_end() - ts, dur)) from thread_state
                join thread using (utid) where tid = {busiest["tid"]} group by 1"""
            times = dict(trace.query(query))
        assert times["Running"] == pytest.approx(sum(thread["running"] for thread in under_each_name), rel=0.01)
        assert times["S"] == pytest.approx(sum(thread["sleeping"] for thread in under_each_name), rel=0.02)

    def test_nested_calls(self, engine):
        calls = by_name(report(DATA / "funcgraph.txt.xz")["calls"])
        with engine(DATA / "funcgraph.txt.xz") as trace:
            assert trace.errors() == []
            assert dict(trace.query("select name, count(*) from slice group by 1")) == {
                n: c["count"] for n, c in calls.items()
            }
            query = """select p.name, sum(s.dur) from slice s join slice p on s.parent_id = p.id
                where s.name = 'read_zero' group by 1"""
            assert trace.query(query) == [("vfs_read", pytest.approx(calls["read_zero"]["total"], rel=0.01))]

    @pytest.mark.parametrize(("source", "peak"), [(HEAPTRACK, 16854682), (DUMPS, 16787216)], ids=["heaptrack", "dumps"])
    def test_the_heaps_peak(self, engine, tmp_path, source, peak):
        with engine(source) as trace:
            assert trace.errors() == []
            live = trace.query("select sum(sum(size)) over (order by ts) from heap_profile_allocation group by ts")
        assert max(live) == (peak,)
        assert report(tmp_path / "bundle.tar")["total"] == peak
