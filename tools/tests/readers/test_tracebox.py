"""What this layer's tracebox recorded for each recipe, in our report and in Perfetto's engine."""

import pytest

from support import planted
from support.commands import STACK_A, folded, functions, oetrace, report
from support.perfetto_engine import Engine
from support.samples import DATA


def recording(recipe):
    return DATA / f"tracebox-{recipe}.oetrace"


def test_cpu_follows_a_child_and_an_exec(store):
    stacks = folded(recording("cpu"), "--store", store)
    shares = [100 * stacks.through(name) / stacks.through("app::run_cpu") for name in planted.STAGES]
    assert shares == pytest.approx([60, 30, 10], abs=3)
    threads = report(recording("cpu"), "--store", store)["threads"]
    assert [(thread["name"], thread["weight"] > 200) for thread in threads[:2]] == [("wl", True)] * 2
    assert stacks.through(STACK_A) > 300
    assert "lost" not in stacks.messages


def test_cpu_has_the_scheduling_too(store):
    times = report(recording("cpu"), "--store", store, "--view", "sched")["process_times"]
    # The workload measured 1.648 and 1.347 s of its own.
    assert sum(process["running"] for process in times if process["name"] == "wl") == pytest.approx(3e9, rel=0.15)


def test_warnings_count_only_what_was_asked_for(store):
    # The recorder's own shell and its helpers have dozens of such samples.
    messages = folded(recording("cpu"), "--store", store).messages
    assert "outside the config's scope" not in messages
    assert all(int(line.split()[1]) < 10 for line in messages.splitlines() if line.startswith("warning: "))


@pytest.mark.parametrize("recipe", ["blocked", "funcgraph", "heap"])
def test_the_planted_answer(store, recipe):
    _, check = planted.planted_on("arm64")[recipe]
    check(report(recording(recipe), "--store", store))


def test_a_new_thread_does_not_make_every_waker_doubtful(store):
    found = report(recording("blocked"), "--store", store)
    assert {wait["woken_by"] for wait in found["waits"]} == {"thread", "interrupt"}


def test_the_peak_between_dumps_is_true_and_nothing_counts_twice(store):
    result = oetrace("report", recording("heap"), "--store", store)
    assert result.stdout.partition("\n\n")[2].startswith("16,781,062 B of heap live at its peak\n")
    assert "warning" not in result.stderr
    (heap,) = report(recording("heap"), "--store", store)["heaps"]
    # The same total as upstream's own profiler gives in heapprofd.pftrace.
    assert (heap["name"], heap["allocated_bytes"], heap["end_bytes"]) == ("libc.malloc", 49653210, 107834)


@pytest.mark.parametrize(
    ("recipe", "symbols"),
    [
        ("cpu", {("mix_inner", 4), ("mix_outer", 8), ("plugin_hot", 12)}),
        ("blocked", {("app::wait_for_db", 47), ("app::hold_db", 60)}),
        ("heap", {("dsp::alloc_frame", 20), ("plugin_leak", 21)}),
    ],
)
def test_the_bundle_has_names_inlined_frames_and_lines(perfetto_ui, store, tmp_path, recipe, symbols):
    oetrace("report", recording(recipe), "--store", store, "--format", "perfetto", "-o", tmp_path / "bundle")
    with Engine(perfetto_ui, tmp_path / "bundle") as engine:
        query = "select s.name, line_number from stack_profile_frame join stack_profile_symbol s using (symbol_set_id)"
        assert symbols <= set(engine.query(query))
        if recipe == "heap":
            assert dict(engine.query("select heap_name, sum(size) from heap_profile_allocation group by 1")) == {
                "libc.malloc": 107834,
                "libc.malloc at its peak": 16781062,
            }
        else:
            assert engine.query("select count(*) > 100 from sched") == [(1,)]


def test_the_function_graphs_bundle(perfetto_ui, store, tmp_path):
    oetrace("report", recording("funcgraph"), "--store", store, "--format", "perfetto", "-o", tmp_path / "bundle")
    with Engine(perfetto_ui, tmp_path / "bundle") as engine:
        assert engine.query("select count(*), min(depth) from slice where name = 'read_zero'") == [(50, 2)]


def test_a_switch_gets_its_own_threads_stack_where_the_clocks_differ():
    """There each sample seems 58 µs earlier than its switch, and the next thread often runs for less than that."""
    waits = report(DATA / "tracebox-blocked-armhf.oetrace.xz")["waits"]
    sleeps = [wait for wait in waits if wait["woken_by"] == "interrupt"]
    assert [(wait["count"], "hrtimer_nanosleep" in functions(wait["frames"])) for wait in sleeps] == [(20, True)]


@pytest.mark.parametrize("name", ["blocked.oetrace", "blocked-armhf.oetrace.xz", "close-wakeups.oetrace"])
def test_threads_and_interrupts_do_not_get_each_others_stacks(name):
    """They wake others within 300 µs of each other, and only some of their wake-ups are sampled."""
    waits = report(DATA / f"tracebox-{name}", "--all")["waits"]
    by_threads = [functions(wait["waker_frames"]) for wait in waits if wait["woken_by"] == "thread"]
    assert any("futex_wake" in stack for stack in by_threads)
    assert [stack for stack in by_threads if "gic_handle_irq" in stack] == []
    (sleep,) = [wait for wait in waits if (wait["thread"]["name"], wait["woken_by"]) == ("wl", "interrupt")]
    assert "hrtimer_wakeup;" in functions(sleep["waker_frames"])
    locked = next(wait for wait in waits if wait["thread"]["name"] == "wl-waiter")
    assert locked["count"] == 20
    assert "futex_wake" in functions(locked["waker_frames"])
