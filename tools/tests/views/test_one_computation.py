"""A part, several inputs, a loss, a grouping and a query all mean the same by one figure."""

import json
import random
import re
import zipfile

import pytest

from oetrace import api
from oetrace.model.selection import Selection
from oetrace.reporting.answers import answer
from oetrace.reporting.running import profile_of
from oetrace.session import load
from oetrace.symbolize.library import Library
from oetrace.views import views_for
from support.commands import folded, oetrace, refusal, report
from support.forms import loaded, rows
from support.ftrace_writer import lines
from support.samples import DATA, heap_dump
from support.scheduler import with_loss


def as_text(trace):
    """Its scheduler's events as ftrace prints them, each with its time and its CPU."""
    for time, cpu, tid, name, fields in rows(trace, "events", "time", "cpu", "tid", "name", "fields"):
        if name.startswith("sched_"):
            text = " ".join(f"{key}={value}" for key, value in json.loads(fields).items())
            yield time, cpu, f"task-{tid} [{cpu:03}] d.... {1 + time / 1e9:.9f}: {name}: {text}"


@pytest.mark.parametrize("name", ["quota.oetrace", "fifo-throttled-6.1.oetrace", "deadline.oetrace"])
def test_a_loss_makes_no_delay_longer_and_changes_no_cause(busy, tmp_path, name):
    def read(events):
        (tmp_path / "trace").write_text("".join(f"{line}\n" for *_, line in events))
        trace = loaded(tmp_path / "trace")
        states = rows(trace, "states", "time", "duration", "tid", "state")
        waits = {
            (trace.start + time, tid): length for time, length, tid, state in states if state in ("woken", "preempted")
        }
        return waits, {(trace.start + delay.at, delay.thread.tid): delay for delay in trace.findings("delays").delays}

    events, rng = list(as_text(loaded(busy / name))), random.Random(1)
    whole_waits, whole_delays = read(events)
    for time, cpu, _ in rng.sample(events, 4):
        waits, delays = read(with_loss(events, cpu, time, time + rng.randrange(400_000_000)))
        assert all(length <= whole_waits[key] for key, length in waits.items())
        same = [(delay, whole_delays[key]) for key, delay in delays.items() if key in whole_delays]
        assert len(same) > 5
        for delay, whole in same:
            assert delay.goes_on or delay._replace(at=whole.at, thread=whole.thread) == whole  # A rename may be lost.


COUNTS = {
    ("io", "io"): lambda found: [(row.spread.instances, row.spread.total, row.size) for row in found.files],
    ("calls", "calls"): lambda found: [(row.instances, row.total) for row in found.call_spreads],
    ("sched", "delays"): lambda found: [(row.spread.instances, row.spread.total) for row in found.delay_spreads],
    ("sched", "spans"): lambda found: [(row.instances, row.total) for row in found.span_spreads],
    ("sched", "sched"): lambda found: [(row.running, row.switches) for row in found.thread_times],
    ("wall", "wall"): lambda found: [(row.waits, row.total) for row in found.locks + found.wait_sites],
    ("wall", "blocked"): lambda found: [(row.count, row.total) for row in found.waits],
}


@pytest.mark.parametrize(("name", "view"), COUNTS)
def test_a_trace_given_twice_doubles_counts_and_keeps_shares(questions, name, view):
    trace = load(questions / f"{name}.oetrace", Library([questions / "store"], None))
    once, twice = (profile_of([trace] * times, view) for times in (1, 2))
    assert (
        [tuple(2 * n for n in row) for row in COUNTS[name, view](once.result)] == COUNTS[name, view](twice.result) != []
    )
    shares = (re.findall(r"[\d.]+ %|median \S+", " ".join(p.view.answer(p.result, p))) for p in (once, twice))
    assert next(shares) == next(shares)


def test_heap_dumps_as_arguments_are_one_series(tmp_path):
    for number in (9, 10, 11):
        (tmp_path / f"heap_dump.{number}.412.libc.malloc.pb").write_bytes(heap_dump(number))
    found = report(*sorted(tmp_path.iterdir()))
    assert (found["total"], found["heaps"][0]["peak_dump"]) == (16787216, 10)


def test_a_part_has_the_holder_of_the_whole(questions):
    found = report(questions / "wall.oetrace", "--store", questions / "store", "--from", "0.3", "--to", "0.34")
    assert "refresh_cache" in found["locks"][0]["holders"][0]["place"]


def test_a_part_inside_a_wait_has_what_sched_has(busy):
    part = busy / "starve.oetrace", "-p", "feeder", "--from", "3", "--to", "4"
    assert report(*part, "--view", "delays")["total"] == report(*part)["thread_times"][0]["runnable"] == 10**9


def test_walls_sentence_and_table_agree_and_name_the_system_call(questions):
    text = oetrace("report", questions / "wall.oetrace", "--store", questions / "store").stdout
    share = re.search(r"the most in scramble \((.*?)\)", text)[1]
    assert re.search(rf"\n +{share} .* scramble", text)
    calls = {site["call"] for site in report(questions / "wall.oetrace", "--store", questions / "store")["wait_sites"]}
    assert "clock_nanosleep" in calls
    assert not any(re.search(r"syscall_cancel|\+0x", call) for call in calls)


def test_a_scripts_commands_count_as_its_service(busy):
    found = report(busy / "cpu-forks.oetrace")
    assert re.match(r"poll-status.service with its 91 processes has 37.9 % of the samples", found["answer"][0])
    tops = {}
    for grouping in ("service", "tree", "command", "process", "thread"):
        groups = report(busy / "cpu-forks.oetrace", "--group-by", grouping)["groups"]
        assert sum(group["weight"] for group in groups) == found["total"]
        tops[grouping] = next(group for group in groups if not group["name"].startswith("["))
    assert tops["service"]["weight"] == tops["tree"]["weight"] > tops["command"]["weight"] >= tops["process"]["weight"]
    assert (
        folded(busy / "cpu-forks.oetrace", "--group-by", "service").through("poll-status.service")
        == tops["tree"]["weight"]
    )


def test_a_process_brings_its_children(busy):
    by_name = report(busy / "cpu-forks.oetrace", "-p", "poll-status")
    script = min(row["pid"] for row in by_name["threads"])
    assert by_name["total"] == report(busy / "cpu-forks.oetrace", "-p", script)["total"]
    assert {"grep", "sort"} <= {
        row["process"] for row in report(busy / "cpu-forks.oetrace", "-p", "poll-status")["threads"]
    }
    assert {"ping", "pong", "sink"} <= {row["name"] for row in report(busy / "ring.oetrace")["thread_times"]}


@pytest.mark.parametrize("name", ["sched", "wall", "io", "calls", "stacks"])
def test_each_views_rows_are_tables_and_each_view_answers(questions, name):
    symbolizer = load(questions / f"{name}.oetrace", Library([questions / "store"], None))
    trace = api.Trace(symbolizer)
    for view in views_for(symbolizer.trace):
        profile = profile_of([symbolizer], view.name, Selection(everything=True))
        assert answer(profile)[0].endswith(".")
        for key, found in vars(profile.result).items():
            if key not in ("span_times", "counters"):
                table = trace.table(f"{view.name}_{key}".replace("-", "_"))
                assert {len(column) for column in table.values()} == {len(found)}


def test_a_query_of_a_views_rows(questions):
    sql = "select thread, cause, holder_tid, rivals->>'$[0].name' as rival from delays_delays"
    sql += " order by duration desc limit 1"
    found = json.loads(oetrace("query", questions / "sched.oetrace", sql, "--format", "json").stdout)
    assert found == [{"thread": "control", "cause": "preemption", "holder_tid": None, "rival": "logger"}]


def test_sql_has_the_names_that_the_kernel_prints(questions):
    trace = loaded(questions / "sched.oetrace")
    assert (1, "TIMER") in rows(trace, "event_softirq_entry", "vec", "vec_name")


def test_an_unreadable_input_is_named_and_the_others_are_reported(tmp_path):
    (bad := tmp_path / "bad").write_bytes(b"\1\2\3")
    found = report(DATA / "sched.txt.xz", bad, tmp_path / "missing", status=1)
    assert found["total"] == report(DATA / "sched.txt.xz")["total"]
    assert re.match(rf"Left out as unreadable: {bad} .* and 1 other\.", found["answer"][-1])


class TestTheGate:
    @pytest.mark.parametrize(
        ("options", "status", "words"),
        [
            ("--span cycle --fail-above 100ms", 0, "The longest cycle: 78.3"),
            ("--span cycle --fail-above 50ms", 1, "the budget of 50.000 ms is exceeded"),
            ("--view delays --fail-above 5ms", 1, "of control (7718): 76.654"),
            ("--fail-above 1s", 0, "In all: 236.5"),
            ("--span cylce --fail-above 1s", 1, "Those that do: cycle"),
            ("--fail-above 1MiB", 2, "figures are in nanoseconds"),
        ],
    )
    def test_a_budget(self, questions, options, status, words):
        assert words in oetrace("report", questions / "sched.oetrace", *options.split(), status=status).stderr

    @pytest.mark.parametrize(
        ("options", "cause"), [("--fail-above 10%", "is for --diff"), ("--span a", "--span for that")]
    )
    def test_what_cannot_be_judged(self, questions, options, cause):
        assert cause in refusal("report", questions / "sched.oetrace", *options.split())

    @pytest.mark.parametrize("name", ["lost.oetrace", "hotplug.oetrace"])
    def test_a_budget_cannot_pass_on_what_was_not_seen(self, busy, name):
        assert "events are missing" in oetrace("report", busy / name, "--fail-above", "100s", status=1).stderr

    @pytest.mark.parametrize(("limit", "status"), [("10%", 1), ("60%", 0), ("400us", 1), ("1ms", 0)])
    def test_the_growth_of_a_span(self, tmp_path, limit, status):
        for name, length in (("old", 1000), ("new", 1500)):
            times = [(5000 * n, 5000 * n + length + n) for n in range(20)]
            marks = [
                (time, "a-7", f"tracing_mark_write: {text}")
                for pair in times
                for time, text in zip(pair, ("B|7|frame", "E|7"), strict=True)
            ]
            (tmp_path / name).write_text(lines(*marks))
        found = report(
            "--diff", tmp_path / "old", tmp_path / "new", "--span", "frame", "--fail-above", limit, status=status
        )
        assert found["answer"] == ["The median of frame: +50 %, from 1.009 ms to 1.509 ms."]

    @pytest.mark.parametrize("ending", [{"ended_by": "command", "exit_status": 1}, {"ended_by": "duration"}])
    def test_work_that_failed_or_was_cut_short(self, questions, tmp_path, ending):
        with zipfile.ZipFile(questions / "sched.oetrace") as old, zipfile.ZipFile(tmp_path / "new", "w") as new:
            for name in old.namelist():
                content = old.read(name)
                new.writestr(name, json.dumps(json.loads(content) | ending) if name == "recording.json" else content)
        found = report("--diff", questions / "sched.oetrace", tmp_path / "new", "--fail-above", "10%", status=1)
        assert "was not done to its end" in found["answer"][0]
        oetrace("report", tmp_path / "new", "--fail-above", "100s", status=1)
