"""Samples weigh what they stand for, where that differs from one to the next."""

import gzip

import pytest

from oetrace import api
from oetrace.messages.perfetto import protos
from oetrace.messages.pprof import ProfileMessage
from support.commands import folded, oetrace, refusal, report
from support.samples import outside


def script(folder, *samples, name="script.txt"):
    """What `perf script` prints. Each sample is a period, an event and a function."""
    lines = (
        f"app 100 1.{n:06}: {period} {event}: \n\t1100 {function}+0x4 (/usr/bin/app)\n\n"
        for n, (period, event, function) in enumerate(samples)
    )
    (folder / name).write_text("".join(lines))
    return folder / name


@pytest.fixture
def uneven(tmp_path):
    return script(tmp_path, (1, "cycles:u", "cheap"), (99, "cycles:u", "costly"), name="uneven.txt")


def test_every_output_has_the_weights_and_their_unit(uneven, tmp_path):
    assert folded(uneven) == {"app;cheap": 1, "app;costly": 99}
    assert oetrace("report", uneven).stdout.partition("\n\n")[2].startswith("100 cycles:u in 2 samples\n")
    found, trace = report(uneven), api.load_trace(uneven)
    assert (found["unit"], found["total"], found["samples"], found["threads"][0]["samples"]) == ("cycles", 100, 2, 2)
    assert [(f["function"], f["self"], f["self_samples"]) for f in found["functions"]] == [
        ("costly", 99, 1),
        ("cheap", 1, 1),
    ]
    assert [(stack["weight"], stack["samples"]) for stack in found["stacks"]] == [(99, 1), (1, 1)]
    assert (trace.unit(), [stack.weight for stack in trace.stacks()]) == ("cycles", [99, 1])

    oetrace("report", uneven, "-o", tmp_path / "x.pb.gz")
    again = report(tmp_path / "x.pb.gz")
    assert (again["unit"], again["total"], again["samples"]) == ("cycles", 100, 2)
    assert "flame graphs count samples" in oetrace("report", uneven, "-o", tmp_path / "x.pftrace").stderr


def test_samples_are_counted_while_all_inputs_have_one_period(tmp_path, uneven):
    fast = script(tmp_path, *[(10**6, "cpu-clock", "fast")] * 3, name="fast")
    slow = script(tmp_path, (10**7, "cpu-clock", "slow"), name="slow")
    assert (report(fast, fast)["unit"], folded(fast, fast)) == ("samples", {"app;fast": 6})
    assert (report(fast, slow)["unit"], folded(fast, slow)) == (
        "nanoseconds",
        {"app;fast": 3 * 10**6, "app;slow": 10**7},
    )
    assert "does not give its samples' periods" in refusal("report", uneven, script(tmp_path, ("", "cycles", "f")))
    assert "and the first input has samples of cycles:u" in refusal("report", uneven, fast)


@pytest.mark.parametrize(
    ("little", "big"),
    [
        ("cpu_atom/cycles/", "cpu_core/cycles/"),
        ("cpu_atom/cycles:P/", "cpu_core/cycles:P/"),
        ("armv8_cortex_a53/cycles/u", "armv8_cortex_a72/cycles/u"),
    ],
)
def test_big_and_little_cores_count_one_event(tmp_path, little, big):
    path = script(tmp_path, (10000, little, "start_up"), *[(3000000, big, "real_work")] * 9)
    for arguments in ([], ["--event", "cycles"]):
        stacks = folded(path, *arguments)
        assert stacks == {"app;start_up": 10000, "app;real_work": 27000000}
        assert "also has" not in stacks.messages
    assert folded(path, "--event", little) == {"app;start_up": 1}


def test_a_real_recording_at_a_frequency():
    found = report(outside("public/armv7.perf.data"))
    shares = [
        sum(t["weight"] for t in found["threads"] if t["name"] == name) / found["total"]
        for name in ("watch", "swapper")
    ]
    assert [round(100 * share) for share in shares] == [60, 21]  # As perf has them.


@pytest.mark.parametrize(("unit", "value"), [(b"nanoseconds", 10**7), (b"microseconds", 10**4)])
def test_a_pprof_profile_of_time_alone(tmp_path, unit, value):
    profile = ProfileMessage(
        sample_type=[{"type": 1, "unit": 2}],
        sample=[{"location_id": [1], "value": [value]}],
        location=[{"id": 1, "line": [{"function_id": 1}]}],
        function=[{"id": 1, "name": 3}],
        string_table=[b"", b"cpu", unit, b"work"],
    )
    (path := tmp_path / "cpu.pb.gz").write_bytes(gzip.compress(profile.SerializeToString()))
    assert oetrace("report", path).stdout.partition("\n\n")[2].startswith("10.000 ms of cpu-clock\n")
    assert folded(path) == {"program;work": 10**7}
    assert "samples" not in report(path)


def test_perfettos_counter_at_a_frequency(tmp_path):
    timebase = {"frequency": 100, "counter": protos.PerfEvents.SW_PAGE_FAULTS}
    skipped = {"sample_skipped_reason": protos.PerfSample.PROFILER_SKIP_NOT_IN_SCOPE}
    samples = [(3, 1, 1100, {}), (1, 1, 10, {}), (2, 9, 1010, skipped), (4, 2, 1105, {})]
    packets = [{"trace_packet_defaults": {"perf_sample_defaults": {"timebase": timebase}}}] + [
        {"timestamp": time, "perf_sample": {"pid": pid, "tid": pid, "timebase_count": total, **rest}}
        for time, pid, total, rest in samples
    ]
    (tmp_path / "trace").write_bytes(protos.Trace(packet=packets).SerializeToString())
    assert (report(tmp_path / "trace")["unit"], folded(tmp_path / "trace")) == ("page-faults", {":1": 100, ":2": 5})
