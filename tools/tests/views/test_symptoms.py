"""Real recordings of planted faults get their truths, as far as their events show them."""

import re

import pytest

from oetrace import api
from support.commands import oetrace, refusal, report
from support.ftrace_writer import lines, switch, waking
from support.samples import SYMPTOM_VIEWS

KIB, MILLISECOND = 1 << 10, 10**6


@pytest.fixture
def of(symptoms):
    return lambda name, *options, view=None: report(
        symptoms / f"{name}.oetrace", "--store", symptoms / "store", "--view", view or name, *options
    )


def test_memory_names_what_is_kept_and_not_what_is_touched_or_reserved(of):
    found = of("memory")
    growing = [row for row in found["kept"] if row["is_growth"]]
    assert [(row["subject"].split()[0], row["kind"], row["size"]) for row in growing] == [
        ("tilecache", "anonymous", 1792 * KIB),  # Its page table makes that 1,796.
        ("spoold", "tmpfs", 1024 * KIB),
        ("watchd", "descriptors", 380_160),
    ]
    assert [row["place"] for row in growing[:2]] == ["keep_tile tilecache.c:4", "spool spoold.c:4"]
    assert growing[2]["descriptors"] == 160
    assert found["answer"][0].startswith("tilecache (779) kept 1.8 MiB of anonymous memory")


def test_memory_of_a_process_that_gives_all_back(of):
    assert of("memory", "-p", "dropbear")["answer"][0].startswith("Nothing grew")


def test_errors_names_the_fatal_call_and_not_the_last_or_the_first_of_its_errno(of):
    found = of("errors")
    assert (
        "openat of /etc/gateway/device.key failed with EACCES in load_key gatewayd.c:6 at 0.433" in found["answer"][0]
    )
    assert "status that is not in the recording" in found["answer"][0]
    assert [row["subject"] for row in found["failed_calls"] if row["verdict"] == "candidate"] == [
        "/etc/gateway/device.key"
    ]
    assert (
        sum(row["times"] for row in found["failed_calls"] if (row["call"], row["error"]) == ("openat", "ENOENT")) == 164
    )


def test_writes_follows_mappings_the_journal_and_write_back(of):
    found = of("writes")
    files = {row["file"]: row for row in found["written_files"]}
    figures = {
        name: [row[key] // KIB for key in ("cost", "reached", "journal")]
        for name, row in files.items()
        if row["subject"]
    }
    assert figures == {
        "inode 46": [1536, 1536, 0],
        "/data/state.db": [736, 148, 588],
        "/data/bulk.log": [736, 896, 0],
        "/data/scratch.tmp": [0, 0, 0],
    }
    assert (files["/data/state.db"]["written"], files["/data/state.db"]["syncs"]) == (2368, 37)
    assert files["/data/state.db"]["place"] == "save statedb.c:4"
    assert files["/data/scratch.tmp"]["dirtied"] == 1280 * KIB
    assert [(row["disk"], row["size"]) for row in found["written_disks"]] == [("vda", 3200 * KIB)]
    assert re.match(r"ringmap \(1459\) writes 20\.9 GiB a day to inode 46 in stamp ringmap\.c:3", found["answer"][0])


def test_idle_names_the_poller_and_not_the_tick(of):
    found = of("idle")
    first = found["wakeup_sources"][0]
    assert (first["name"], first["place"]) == ("buttond (978)", "wait_button buttond.c:3")
    assert first["wakeups"] == 315  # One more came before its first sleep in the trace, and has no place.
    assert found["answer"][0].startswith("buttond (978) woke the CPUs")
    assert "tcp_orphan_update" not in " ".join(found["answer"])


def test_idle_leaves_out_the_time_in_which_another_cpu_lost_events(tmp_path):
    def poll(time):
        return lines(
            (time, "idle-0", "cpu_idle: state=1 cpu_id=0"),
            (time + 9000, "idle-0", "hrtimer_expire_entry: hrtimer=1 function=hrtimer_wakeup now=1", 0, "d.h.."),
            (time + 9010, "idle-0", waking("poller", 7), 0, "d.h.."),
            (time + 9020, "idle-0", "hrtimer_expire_exit: hrtimer=1", 0, "d.h.."),
            (time + 9030, "idle-0", switch("swapper:0", "R", "poller:7")),
            (time + 9040, "poller-7", switch("poller:7", "S", "swapper:0")),
        )

    def on_cpu_1(time):
        return lines((time, "idle-0", "cpu_idle: state=1 cpu_id=1", 1))

    polls = [poll(time) for time in range(0, 400_000, 10_000)]
    unseen = [on_cpu_1(0), *polls[:30], "CPU:1 [LOST 12 EVENTS]\n", on_cpu_1(300_000), *polls[30:]]
    (tmp_path / "trace").write_text("".join(unseen))
    (source,) = report(tmp_path / "trace", "--view", "idle")["wakeup_sources"]
    assert (source["name"], source["from_idle"], round(source["rate"])) == ("poller (7)", 10, 101)


def test_a_timers_entry_without_its_exit_takes_no_wake_up_from_a_thread(tmp_path):
    (tmp_path / "trace").write_text(
        lines(
            (0, "idle-0", switch("swapper:0", "R", "feeder:7")),
            (10, "feeder-7", "hrtimer_expire_entry: hrtimer=1 function=tick_nohz_handler now=1", 0, "d.h.."),
            (20, "feeder-7", waking("eater", 8)),
            (30, "feeder-7", switch("feeder:7", "S", "eater:8")),
        )
    )
    states = api.load_trace(tmp_path / "trace").table("states")
    assert list(states["waker"][states["state"] == "woken"]) == ["feeder"]


def test_startup_ends_at_the_wait_for_input_and_not_at_a_timeout(of):
    found = of("startup")
    (startup,) = found["startups"]
    assert (startup["at"] // MILLISECOND, (startup["at"] + startup["duration"]) // MILLISECOND) == (30, 3914)
    assert (startup["ready_by"], startup["ready_in"]) == ("wait for input", "main kiosk.c:14")
    costs = [
        (row["cost"]["kind"], row["cost"]["place"], row["cost"]["times"], row["file"]) for row in found["startup_costs"]
    ]
    assert costs[:3] == [
        ("timeout", "find_server kiosk.c:8", 2, ""),
        ("page fault", "load_assets kiosk.c:5", 40, "inode 12"),
        ("sleep", "settle kiosk.c:11", 1, ""),
    ]
    assert sum(row["cost"]["duration"] for row in found["startup_costs"]) == pytest.approx(
        startup["duration"], abs=1000
    )
    assert "linking 65.8 ms" in found["answer"][1]


def test_startup_until_a_chosen_time(of):
    found = of("startup", "--to", "1")
    assert found["startups"][0]["ready_by"] == "--to"
    assert found["total"] == pytest.approx(970 * MILLISECOND, abs=MILLISECOND)


def test_the_critical_path_crosses_a_socket_and_a_pipe(of):
    found = of("critical-path", "--span", "request")
    planted = [row for row in found["slow_spans"] if row["cost"]["place"] == "retry_bus chain.c:5"]
    assert sorted(round(row["at"] / 1e9, 3) for row in planted) == [0.919, 1.683, 2.492]
    (stalled,) = [row for row in found["slow_spans"] if round(row["at"] / 1e9, 3) == 0.667]
    assert (stalled["cost"]["thread"]["name"], stalled["cost"]["kind"]) == ("broker", "running")
    assert found["answer"][0].endswith(
        "asleep in retry_bus chain.c:5, through panel → Unix socket → broker → pipe → storaged."
    )
    assert found["causes"][0]["usual"] == 0


def test_an_unknown_span_is_refused(symptoms):
    message = refusal(
        "report", symptoms / "critical-path.oetrace", "--view", "critical-path", "--span", "frame", status=1
    )
    assert message.endswith("has no span 'frame', but has: request")


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("quota", r"CPU: encoder \(1713\) was runnable for 2\.39 s .*; the cause is not in the recording\."),
        (
            "thrash",
            r"Memory: indexer \(1822\) spent 92\d\.\d ms .* at its cgroup's memory limit, in scan indexer\.c:3\.",
        ),
        (
            "softirq",
            r"Interrupts: softirq NET_RX ran 14,409 times .* 317\.4 ms, mostly on CPU 1, raised by flood \(1984\)\.",
        ),
        ("healthy", r"No problem was found in 5\.12 s: 7 checks passed, and 16 could not be made\."),
    ],
)
def test_why_has_one_sentence_for_each(of, name, sentence):
    (answer,) = of(name, view="why")["answer"]
    assert re.fullmatch(sentence, answer)


def test_why_of_a_process_that_nothing_holds_back(of):
    first, second = of("thrash", "-p", "rcu_sched", view="why")["answer"][:2]
    assert first.startswith("No check finds a resource that holds rcu_sched")
    assert second.startswith("Elsewhere, Memory: indexer")


@pytest.mark.parametrize(("name", "view"), SYMPTOM_VIEWS.items())
def test_each_view_comes_as_text_as_a_page_and_as_sql(symptoms, of, name, view):
    options = symptoms / f"{name}.oetrace", "--store", symptoms / "store"
    found = of(name, view=view)
    assert oetrace("report", *options, "--view", view).stdout.startswith(found["answer"][0])
    assert "<html" in oetrace("report", *options, "--view", view, "--format", "html").stdout
    trace, prefix = api.load_trace(options[0], api.open_store(options[2])), f"{view.replace('-', '_')}_"
    tables = {
        table.removeprefix(prefix): trace.table(table) for table in trace.table_names() if table.startswith(prefix)
    }
    rows = {key: len(next(iter(columns.values()))) for key, columns in tables.items()}
    everything = of(name, "--all", view=view)  # As a query is.
    assert rows == {key: len(everything.get(key, [])) for key in rows} != {}


@pytest.mark.parametrize("name", ["quota", "memory", "writes", "startup", "critical-path"])
def test_every_view_answers_for_any_part_of_any_recording(symptoms, name):
    trace = api.load_trace(symptoms / f"{name}.oetrace", api.open_store(symptoms / "store"))
    views = {table.rpartition("_")[0] for table in trace.table_names()} & {"why", "memory", "startup"}
    for part in (trace.part(0.5, 0.5001), trace.part(1, 2), trace.part(None, 0.00001)):
        for view in sorted({*views, SYMPTOM_VIEWS.get(name, "why")}):
            assert part.report(view).answer[0].endswith(".")


@pytest.mark.parametrize(
    ("view", "events"),
    [
        ("writes", ["writeback_dirty_folio: bdi 254:0: ino=15 index=0"]),
        (
            "memory",
            [
                "mm_page_alloc: page=00000000276d4a1c pfn=0x4a1c2 order=8 migratetype=1 gfp_flags=GFP_KERNEL",
                "mm_page_free: page=00000000276d4a1d pfn=0x4b000 order=0",
            ],
        ),
    ],
)
def test_events_that_were_printed_without_their_numbers_give_no_answer(tmp_path, view, events):
    (tmp_path / "trace").write_text(lines(*((time, "app-7", event) for time, event in enumerate(events))))
    assert f"has no data for the view '{view}'" in refusal("report", tmp_path / "trace", "--view", view, status=1)


def test_an_end_without_a_status_is_not_called_a_success(tmp_path):
    events = (
        "sys_enter: NR 56 (0, 0, 0, 0, 0, 0)",
        "sys_exit: NR 56 = -13",
        "sched_process_exit: comm=app pid=7 prio=120",
    )
    (tmp_path / "trace").write_text(lines(*((time, "app-7", event) for time, event in enumerate(events))))
    assert report(tmp_path / "trace", "--view", "errors")["answer"][0].startswith(
        "The recording does not show whether a program failed: 1 program ended without a recorded status"
    )


def test_a_killed_program_is_not_called_a_success(tmp_path):
    events = ("sys_exit: NR 56 = -2", "exiting: status=9", "sched_process_exit: comm=app pid=7 prio=120")
    (tmp_path / "trace").write_text(lines(*((time, "app-7", event) for time, event in enumerate(events))))
    assert report(tmp_path / "trace", "--view", "errors")["answer"][0].startswith("app (7) was ended by SIGKILL; ")
