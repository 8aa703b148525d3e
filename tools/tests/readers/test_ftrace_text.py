"""ftrace's text in its many forms, and what the views make of events whose answers can be worked out by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace import api
from support.commands import folded, oetrace
from support.ftrace_writer import lines, switch, waking


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "trace").write_text(text)
        return tmp_path / "trace"

    return write


def findings(path, view):
    return api.load_trace(path, api.open_store()).findings(view)


@pytest.mark.parametrize("priority", ["", "be,0,4 "], ids=["before 6.11", "since"])
def test_a_request_to_a_disk(written, priority):
    path = written(
        lines(
            (0, "app-7", f"block_rq_issue: 179,0 WS 4096 () 2048 + 8 {priority}[app]"),
            (700, "<idle>-0", f"block_rq_complete: 179,0 WS () 2048 + 8 {priority}[0]"),
        )
    )
    rows = oetrace("query", path, "--format", "json", "select name, duration from slices").stdout
    assert json.loads(rows) == [{"name": "write", "duration": 700_000}]


def test_every_state_and_the_latency(written):
    path = written(
        lines(
            (0, "<idle>-0", switch("swapper/0:0", "R", "my app:7")),
            (10, "my app-7", switch("my app:7", "D", "b:8")),
            (40, "b-8", waking("my app", 7), 0, "d.h.."),
            (45, "b-8", switch("b:8", "R+", "my app:7")),
            (60, "my app-7", switch("my app:7", "S", "b:8")),
            (160, "b-8", waking("my app", 7)),
            (162, "b-8", switch("b:8", "X", "my app:7")),
            (170, "my app-7", switch("my app:7", "R", "swapper/0:0")),
            (200, "<idle>-0", "cpu_idle: state=1 cpu_id=0"),
        )
    )
    b, app = findings(path, "sched").thread_times
    assert (app.name, app.running, app.runnable, app.sleeping, app.io_wait) == ("my app", 33000, 37000, 100000, 30000)
    assert (app.switches, app.preemptions, app.wakeups, app.latency, app.worst_latency) == (3, 1, 2, 7000, 5000)
    assert (b.running, b.runnable, b.sleeping) == (137000, 15000, 0)
    waits = [(wait.total, wait.is_io, wait.woken_by) for wait in findings(path, "blocked").waits]
    assert waits == [(102000, False, "thread"), (35000, True, "interrupt")]


def test_a_wake_up_from_another_cpu_before_the_sleep(written):
    path = written(
        lines(
            (0, "<idle>-0", switch("swapper/0:0", "R", "a:7")),
            (9, "b-8", waking("a", 7), 1),
            (10, "a-7", switch("a:7", "S", "swapper/0:0")),
            (14, "<idle>-0", switch("swapper/0:0", "R", "a:7")),
        )
    )
    (a,) = findings(path, "sched").thread_times
    assert (a.sleeping, a.runnable, findings(path, "blocked").waits[0].waker.name) == (0, 4000, "b")


@pytest.mark.parametrize(
    ("flags", "woken_by"),
    [
        ("d.h2.", "interrupt"),
        ("d..h2..", "interrupt"),
        ("dNLs2.1", "interrupt"),
        ("dN..2.1", "thread"),
        ("", "thread or interrupt"),
    ],
)
def test_who_woke_a_thread_with_preempt_rts_flags_and_with_none(written, flags, woken_by):
    events = [
        (0, "motor-200", switch("motor:200", "S", "logger:300")),
        (1000, "logger-300", waking("motor", 200), 0, flags),
        (1010, "logger-300", switch("logger:300", "R", "motor:200")),
    ]
    assert findings(written(lines(*events)), "blocked").waits[0].woken_by == woken_by
    result = oetrace("report", written(lines(*events)), "--view", "blocked")
    assert (
        ("logger (300) or an interrupt" in result.stdout)
        == ("only have been interrupted" in result.stderr)
        == (not flags)
    )


@pytest.mark.parametrize("name", ["irq_handler", "hrtimer_expire"])
def test_without_flags_the_interrupts_own_events_tell(written, name):
    events = [
        (0, "motor-200", switch("motor:200", "S", "logger:300")),
        (1, "logger-300", f"{name}_entry: irq=1"),
        (2, "logger-300", waking("motor", 200)),
        (3, "logger-300", f"{name}_exit: irq=1"),
        (4, "logger-300", switch("logger:300", "R", "motor:200")),
        (5, "motor-200", switch("motor:200", "S", "logger:300")),
        (6, "logger-300", "softirq_entry: vec=3 [action=NET_RX]"),
        (6, "logger-300", "softirq_exit: vec=3 [action=NET_RX]"),
        (7, "logger-300", waking("motor", 200)),
    ]
    waits = findings(written(lines(*((*event, 0, "") for event in events))), "blocked").waits
    assert [wait.woken_by for wait in waits] == ["interrupt", "thread"]


def test_an_id_that_is_used_again_is_another_thread(written):
    path = written(
        lines(
            (0, "sh-1", switch("sh:1", "S", "old:7")),
            (10, "old-7", switch("old:7", "Z", "sh:1")),
            (11, "sh-1", "sched_process_fork: comm=sh pid=1 child_comm=sh child_pid=7"),
            (12, "sh-1", switch("sh:1", "S", "sh:7")),
            (42, "new-7", switch("new:7", "S", "sh:1")),
        )
    )
    assert folded(path) == {"old": 10000, "sh": 2000, "new": 30000}


def test_system_calls_interrupts_and_faults(written):
    path = written(
        lines(
            (0, "<idle>-0", switch("swapper/0:0", "R", "a:7")),
            (1, "a-7", "sys_exit: NR 220 = 0"),
            (2, "a-7", "sys_enter: NR 56 (ffffff9c, 0, 0, 0, 0, 0)"),
            (2, "a-7", "sys_openat(dfd: ffffff9c, filename: 0)"),
            (3, "a-7", "irq_handler_entry: irq=11 name=arch timer"),
            (5, "a-7", "irq_handler_exit: irq=11 ret=handled"),
            (5, "a-7", "softirq_entry: vec=3 [action=NET_RX]"),
            (6, "a-7", "softirq_exit: vec=3 [action=NET_RX]"),
            (9, "a-7", "sys_openat -> 0xfffffffffffffffe"),
            (9, "a-7", "sys_exit: NR 56 = -2"),
            (10, "a-7", "page_fault_user: address=0x1000 ip=0x2000 error_code=0x4"),
            (11, "a-7", "sys_enter: NR 63 (3, 0, 0, 0, 0, 0)"),
            (12, "a-7", "sys_exit: NR 63 = 1"),
        )
    )
    found = findings(path, "sched")
    # The text does not say which architecture the numbers are of.
    assert [(c.name, c.count, c.failed, c.total) for c in found.system_calls] == [
        ("openat", 1, 1, 7000),
        ("syscall 63", 1, 0, 1000),
    ]
    assert [(call.name, call.total) for call in found.interrupts] == [
        ("arch timer (11)", 2000),
        ("softirq NET_RX", 1000),
    ]
    assert found.thread_times[0].page_faults == 1


def test_stacks_process_ids_losses_and_trace_cmds_wording(written):
    text = """cpus=1
        a-7     (      6) [000] d..2.  5.000000: sched_switch: a:7 [120] D ==> b:8 [120]
        a-7     (      6) [000] d..2.  5.000001: <stack trace>
 => __schedule+0x10/0x20
 => io_schedule
 => ext4_read
        b-8     (-------) [000]  5.000020: sched_wakeup: a:7 [120] success=1 CPU:000
CPU:0 [LOST 12 EVENTS]
""".replace("\n", "\r\n")
    stacks = folded(written(text))
    assert stacks == {"a;ext4_read;io_schedule;__schedule": 20000}
    assert "at least 12 in all" in stacks.messages
    assert json.loads(oetrace("report", written(text), "--format", "json").stdout)["threads"][0]["pid"] == 6


def test_a_function_graph_with_the_kernels_default_columns(written):
    text = """# tracer: function_graph
 0)   9.000 us    |    } /* began_earlier */
 0)               |  outer() {
 0)   1.500 us    |    leaf [mod]();
 0)               |    outer(x=0x1) {
 ------------------------------------------
 0)   first-7     =>    second-8
 ------------------------------------------

 0) ! 100.250 us  |  alone(); /* = 0x0 */
 0)   ==========> |
 0)               |  never_ends() {
 0)   2.000 us    |    leaf();
 0)   second-8    =>    first-7
 0)               |      /* a comment */
 0) + 10.000 us   |    }
 0) + 20.000 us   |  } /* outer */
"""
    stacks = folded(written(text))
    assert stacks == {
        "first;outer": 8500,
        "first;outer;leaf": 1500,
        "first;outer;outer": 10000,
        "second;alone": 100250,
        "second;never_ends;leaf": 2000,
    }
    assert "has no times" in stacks.messages
    assert "left out" not in stacks.messages
    assert "1 lines of" in folded(written(text + " 0)   1.000 us    |  cut_sh\n")).messages
    outer = next(call for call in findings(written(text), "funcgraph").calls if call.name == "outer")
    assert (outer.count, outer.total, outer.own, outer.worst) == (2, 20000, 18500, 20000)


@given(
    st.lists(st.tuples(st.integers(1, 50), st.integers(0, 1), st.integers(0, 4), st.sampled_from("RSDI")), min_size=1)
)
def test_all_time_on_each_cpu_is_someones(tmp_path, steps):
    running, time, events = {0: 0, 1: 0}, 0, []
    for pause, cpu, tid, state in steps:
        time += pause
        tid = 0 if tid in running.values() else tid
        events.append((time, f"t-{running[cpu]}", switch(f"t:{running[cpu]}", state, f"t:{tid}"), cpu))
        running[cpu] = tid
    (tmp_path / "trace").write_text(lines(*events))
    found = findings(tmp_path / "trace", "sched")
    for cpu in found.cpus:
        assert cpu.busy + cpu.idle == 1000 * (time - next(event[0] for event in events if event[3] == cpu.cpu))
    assert sum(thread.running for thread in found.thread_times) == sum(cpu.busy for cpu in found.cpus)
    for thread in found.thread_times:
        first = next(event[0] for event in events if f"next_pid={thread.tid} " in event[2])
        assert thread.running + thread.runnable + thread.sleeping + thread.io_wait == 1000 * (time - first)
