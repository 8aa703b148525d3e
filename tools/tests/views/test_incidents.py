"""The story of an incident: real ones from the busy guest, and resets whose rings are written here."""

import gzip
import hashlib
import random

import pytest

from oetrace import api
from oetrace.base.errors import OetraceError
from oetrace.codecs.incident_file import IncidentFacts
from oetrace.model.incidents import Incident
from oetrace.reporting.answers import answer
from oetrace.reporting.running import profile_of
from oetrace.session import load
from oetrace.symbolize.library import Library
from support.commands import oetrace, refusal, report
from support.ftrace_writer import switch, waking
from testbed import incidents
from testbed.incidents import SAMPLES

CRASH, WATCHDOG, PANIC = (SAMPLES / f"{name}.incident" for name in ("crash", "watchdog", "panic"))


def test_a_crash_without_a_store_still_has_its_cause_and_what_led_up_to_it():
    first, before = report(CRASH)["answer"]
    assert "crashed with SIGSEGV in crasher+0x" in first
    assert first.endswith("it followed a null pointer, to the address 0x8.")
    assert before.endswith("used 100 % of a CPU.")
    assert "encoder" in before


def test_the_watchdog_is_put_down_to_the_hog_that_kept_the_feeder_waiting():
    assert report(WATCHDOG)["answer"][0].startswith("The watchdog reset the device after motord (")


def test_nobody_is_blamed_where_one_cpus_ring_is_lost(tmp_path):
    members = incidents.members_of(WATCHDOG)
    del members["ring/0"]
    (tmp_path / "a").write_bytes(incidents.packed(members | {"system": members["system"] + b"cpus=4\n"}))
    assert " after " not in report(tmp_path / "a")["answer"][0]


def test_a_panic_is_read_from_pstore():
    assert report(PANIC)["answer"][0].endswith("Kernel panic - not syncing: sysrq triggered crash.")


def test_every_view_and_format_takes_an_incident(tmp_path):
    assert report(WATCHDOG, "--view", "sched")["view"] == "sched"
    for name in ("page.html", "stacks.folded", "stacks.pprof", "trace.pftrace"):
        oetrace("report", CRASH, "-o", tmp_path / name)
        assert (tmp_path / name).stat().st_size > 0
    assert "watchdog reset" in oetrace("query", WATCHDOG, "SELECT text FROM incident_incidents").stdout


def test_several_incidents_are_one_story_with_the_gravest_first(tmp_path):
    facts = api.load_trace(WATCHDOG).findings().incidents[0]
    at = facts.uptime - 4 * 10**9
    incidents.write(
        tmp_path / "1.incident", "crash", kind="command", subject="slow", boot=facts.boot, device=facts.device, at=at
    )
    for copy in ("2.incident", "3.incident"):
        (tmp_path / copy).write_bytes(WATCHDOG.read_bytes())
    first, second, *_ = report(tmp_path)["answer"]
    assert first.startswith("The watchdog reset the device")
    assert second == "4.00 s earlier: The product asked for this incident: 'slow'."


@pytest.mark.parametrize("is_its_own", [True, False])
def test_a_core_beside_a_trace(tmp_path, is_its_own):
    (tmp_path / "core").write_bytes(incidents.members_of(CRASH)["core"])
    pid = api.load_trace(CRASH).findings().incidents[0].pid + (not is_its_own)
    events = [(0, "idle-0", 0, switch("swapper:0", "R", f"crasher:{pid}")), (2, f"crasher-{pid}", 0, waking("a", 7))]
    first, *rest = report(tmp_path / "core", written(tmp_path, events))["answer"]
    assert "crashed with SIGSEGV" in first
    assert rest[-1].endswith(f"crasher ({pid}) used 100 % of a CPU.")
    assert ("may be of another time" in rest[0]) != is_its_own


def test_two_boots_in_one_ring_are_kept_apart():
    found = report(SAMPLES / "two-boots.txt.xz")
    assert max(thread["weight"] for thread in found["threads"]) < 2 * 10**9
    assert "holds two boots" in found["warnings"][0]


def written(folder, events):
    lines = (f"{task:>20} [{cpu:03}] d.... {100 + time:.6f}: {text}\n" for time, task, cpu, text in sorted(events))
    (folder / "trace").write_text("".join(lines))
    return folder / "trace"


def reset(folder, events, result="watchdog", last_messages=""):
    names = load(written(folder, events), Library())
    names.trace.incident = Incident(IncidentFacts(kind="reset", result=result), b"", [], last_messages)
    return answer(profile_of([names]))


def fed(then):
    return [
        (0, "idle-0", 0, switch("swapper:0", "R", "feeder:7")),
        (0.001, "feeder-7", 0, "watchdog_ping: watchdog0 err=0"),
        (0.002, "feeder-7", 0, switch("feeder:7", then, "swapper:0")),
    ]


def signalled(number):
    return [(0.0015, "feeder-7", 0, f"signal_deliver: sig={number} errno=0 code=0 sa_handler=0 sa_flags=0")]


def sent(number, to, by="killall-5", code=0):
    return [(0.0012, by, 2, f"signal_generate: sig={number} errno=0 code={code} comm=feeder pid={to} grp=1 res=0")]


# It has the other CPU throughout, and holds up nobody.
DECOY = [(0, "idle-0", 1, switch("swapper:0", "R", "encoder:9")), (6, "encoder-9", 1, waking("logger", 20))]
HOG = [(1, "idle-0", 0, switch("swapper:0", "R", "motord:8"))]
WOKEN = [(1.5, "motord-8", 0, waking("feeder", 7))]
TICKING = [(5.5, "motord-8", 0, waking("kworker/0:1", 30))]
AFTER = "The watchdog reset the device after "


@pytest.mark.parametrize(
    ("events", "sentence"),
    [
        (
            fed("S") + HOG + WOKEN,
            "motord (8) kept CPU 0 for 5.00 s, while feeder (7), which fed it, waited for that CPU.",
        ),
        (fed("S") + HOG + TICKING, "feeder (7), which fed it, had slept for 6.00 s."),
        (
            fed("S") + HOG,
            "motord (8) kept CPU 0 for 5.00 s without an event, while feeder (7), which fed it, slept on that CPU.",
        ),
        (fed("S"), "feeder (7), which fed it, had slept for 6.00 s."),
        (fed("D"), "feeder (7), which fed it, had been in uninterruptible sleep for 6.00 s."),
        (fed("Z"), "feeder (7), which fed it, had ended."),
        (fed("Z") + signalled(9), "feeder (7), which fed it, had been ended by a signal."),
        (
            fed("Z") + signalled(9) + sent(9, to=7) + sent(9, to=30, by="decoy-6"),
            "feeder (7), which fed it, had been ended by a signal from killall (5).",
        ),
        (fed("Z") + signalled(9) + sent(9, to=7, code=128), "feeder (7), which fed it, had been ended by a signal."),
        (fed("T") + signalled(19), "feeder (7), which fed it, had been stopped by a signal for 6.00 s."),
        (fed("S") + signalled(17), "feeder (7), which fed it, had slept for 6.00 s."),
        (fed("S")[:2], "feeder (7), which fed it, kept CPU 0 for at least 6.00 s."),
    ],
)
def test_what_became_of_the_feeder(tmp_path, events, sentence):
    assert reset(tmp_path, events + DECOY)[0] == AFTER + sentence


def test_a_script_that_feeds_by_commands_is_the_feeder(tmp_path):
    events = [(0, "idle-0", 0, switch("swapper:0", "R", "sh:5"))]
    for round_, pid in enumerate((11, 12, 13)):
        steps = [
            ("sh-5", f"sched_process_fork: comm=sh pid=5 child_comm=sh child_pid={pid}"),
            ("sh-5", switch("sh:5", "S", f"echo:{pid}")),
            (f"echo-{pid}", "watchdog_ping: watchdog0 err=0"),
            (f"echo-{pid}", switch(f"echo:{pid}", "Z", "sh:5")),
        ]
        events += [(0.1 + round_ / 4 + step / 100, task, 0, text) for step, (task, text) in enumerate(steps)]
    events.append((1, "sh-5", 0, switch("sh:5", "S", "swapper:0")))
    assert reset(tmp_path, events + DECOY)[0] == AFTER + "sh (5), whose commands fed it, had slept for 5.00 s."


@pytest.mark.parametrize(
    ("others_waited", "end"),
    [(59, "many.service used the most CPU time."), (1, "quota.service was held at its CPU quota.")],
)
def test_a_quota_explains_pressure_only_if_nobody_else_waited(tmp_path, others_waited, end):
    def counters(minute):
        lines = [f"/proc/uptime:{100 + 60 * minute}.00 0", "/proc/7/cgroup:0::/system.slice/many.service"]
        lines.append(f"/proc/7/stat:7 (sha1sum) R 1 {'0 ' * 9}{6000 * minute} 0 0 0")
        lines.append(f"/sys/fs/cgroup/system.slice/quota.service/cpu.stat:throttled_usec {58 * 10**6 * minute}")
        for cgroup, seconds in (("", 60), ("/quota.service", 58), ("/many.service", others_waited)):
            lines.append(f"/sys/fs/cgroup/system.slice{cgroup}/cpu.pressure:some total={seconds * 10**6 * minute}")
        return "".join(f"{line}\n" for line in lines).encode()

    members = incidents.members_of(incidents.write(tmp_path / "a", "panic", kind="pressure", subject="cpu", seconds=60))
    (tmp_path / "a").write_bytes(
        incidents.packed(members | {"counters-at-start": counters(0), "counters-at-end": counters(1)})
    )
    assert report(tmp_path / "a")["answer"][0].endswith(end)


@pytest.mark.parametrize("is_restart", [False, True], ids=["started", "restarted"])
@pytest.mark.parametrize(
    ("resource", "end"),
    [
        ("memory", "late.service was held at its memory limit of 8.0 MiB."),
        ("cpu", "late.service used the most CPU time."),
        ("io", "late.service read and wrote the most, 50.0 MiB."),
    ],
)
def test_pressure_by_a_service_that_came_after_its_start(tmp_path, resource, end, is_restart):
    def of(service, pid, amount):
        cgroup = f"/sys/fs/cgroup/system.slice/{service}.service"
        return (
            f"/proc/{pid}/cgroup:0::/system.slice/{service}.service\n/proc/{pid}/io:read_bytes: {amount << 20}\n"
            f"/proc/{pid}/stat:{pid} (sh) R 1 {'0 ' * 9}{100 * amount} 0 0 0\n{cgroup}/memory.high:8388608\n"
            f"{cgroup}/memory.events:high {amount}\n{cgroup}/memory.pressure:some total={amount * 10**6}\n"
        )

    counters = {
        "counters-at-start": f"/proc/uptime:100.00 0\n{of('decoy', 7, 500)}{of('late', 8, 90) * is_restart}".encode(),
        "counters-at-end": f"/proc/uptime:160.00 0\n{of('decoy', 7, 501)}{of('late', 9, 50)}".encode(),
    }
    path = incidents.write(tmp_path / "a", "panic", kind="pressure", subject=resource, seconds=60)
    path.write_bytes(incidents.packed(incidents.members_of(path) | counters))
    assert report(path)["answer"][0].endswith(end)


def test_a_panic_for_want_of_memory_is_no_oom_kill(tmp_path):
    record = b"""Panic#1 Part1
<4>[  397.3] dd invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0
<0>[  397.4] Kernel panic - not syncing: Out of memory: system-wide panic_on_oom is enabled
"""
    (tmp_path / "a").write_bytes(incidents.packed(incidents.members_of(PANIC) | {"pstore/dmesg-ramoops-0": record}))
    (fault,) = report(tmp_path / "a")["incidents"]
    assert fault["text"].startswith("The kernel went down: Out of memory, so the kernel panicked.")
    assert fault["title"] == "The kernel panicked for want of memory"


def test_a_hog_that_kept_nobody_waiting_is_no_cause(tmp_path):
    assert reset(tmp_path, DECOY)[:2] == [
        "The watchdog reset the device, and the trace does not show why it was not fed.",
        "When the trace ends, encoder (9) had kept CPU 1 for at least 6.00 s.",
    ]


@pytest.mark.parametrize(
    ("result", "message", "start"),
    [
        ("", "", "The device was reset or lost its power"),
        ("watchdog", "reboot: Restarting system", "A program had the kernel restart"),
        ("undervoltage", "", "The device was reset since its voltage fell"),
        ("", "softdog: Initiating system reboot", "The watchdog reset"),
    ],
)
def test_only_evidence_names_the_watchdog(tmp_path, result, message, start):
    assert reset(tmp_path, fed("S") + HOG + WOKEN + DECOY, result, message)[0].startswith(start)


@pytest.mark.parametrize(
    ("kibibytes", "is_told"),
    [
        ([1, 9000, 18000, 27000, 36000], True),
        ([1, 9000, 9000, 36000, 36000], False),
        ([1, 9000, 36000, 9000, 36000], False),
    ],
)
def test_only_steady_growth_is_told(tmp_path, kibibytes, is_told):
    history = "".join(f"{3600 * hour}\tmaps.service\t0\t{size}\t3\n" for hour, size in enumerate(kibibytes))
    (tmp_path / "a.incident").write_bytes(incidents.packed(incidents.members_of(PANIC) | {"history": history.encode()}))
    sentence = "In 4 hours, maps.service grew steadily from 1.0 KiB to 35.2 MiB."
    assert (sentence in report(tmp_path / "a.incident")["answer"]) == is_told


@pytest.mark.parametrize(
    ("result", "status", "how"),
    [
        ("exit-code", "3", "it exited with status 3"),
        ("exit-code", "200", "it exited with status 200, as when systemd cannot enter its WorkingDirectory="),
        ("exit-code", "", "one of its other commands failed, such as an ExecStartPre="),
        ("signal", "KILL", "it was ended by SIGKILL"),
        ("new-in-systemd", "", "systemd did not say how"),
    ],
)
def test_how_a_service_failed(tmp_path, result, status, how):
    path = incidents.write(tmp_path / "a", "panic", kind="service", subject="a.service", result=result, status=status)
    assert report(path)["answer"][0] == f"a.service failed: {how}."


@pytest.mark.parametrize(
    ("facts", "parts"),
    [
        ({"kind": "service", "subject": "a.service", "result": "exit-code", "status": "3"}, "service a.service 3"),
        (
            {"kind": "service", "subject": "a.service", "result": "timeout", "status": "TERM"},
            "service a.service timeout",
        ),
        ({"kind": "command", "subject": "door-12"}, "command door-N"),
        ({"kind": "marker", "subject": "overrun"}, "marker overrun"),
        ({"kind": "reset", "result": "watchdog"}, "reset watchdog motord hog"),
    ],
)
def test_a_signature_is_made_of_facts_and_not_of_wording(tmp_path, facts, parts):
    (fault,) = report(incidents.write(tmp_path / "a", "watchdog", **facts))["incidents"]
    assert fault["signature"] == hashlib.sha256(parts.replace(" ", "\0").encode()).hexdigest()[:12]


@pytest.mark.parametrize(
    ("refusal_", "why"),
    [("", "It took them for repeats."), ("the disk is nearly full", "that it would have: the disk is nearly full.")],
)
def test_counts_say_why_there_is_no_incident(tmp_path, refusal_, why):
    assert report(incidents.write(tmp_path / "a", "panic", kind="repeats", subject=refusal_))["answer"][0].endswith(why)


@pytest.mark.parametrize(
    ("cgroup", "service"),
    [
        ("/system.slice/maps.service/workers", "maps.service"),
        ("/user.slice/user-0.slice/user@0.service/app.slice/maps.service", "maps.service"),
        ("/user.slice/user-0.slice/user@0.service/app.slice/run-r17.scope", None),
        ("/system.slice/system-dropbear.slice/dropbear@3-10.0.2.15:22.service", None),
        ("/", None),
    ],
)
def test_a_login_is_not_the_service_of_an_oom_kill(tmp_path, cgroup, service):
    (tmp_path / "log").write_text(
        f"[ 1.0] oom-kill:constraint=CONSTRAINT_NONE,global_oom,task_memcg={cgroup},task=python3,pid=7,uid=0\n"
        "[ 1.0] Out of memory: Killed process 7 (python3) total-vm:9kB, anon-rss:8kB, file-rss:0kB\n"
    )
    assert report(tmp_path / "log")["crashes"][0]["facts"].get("service") == service


@pytest.mark.parametrize(("victim", "groups"), [("python3", 2), ("tilecache", 1)])
def test_an_interpreters_oom_kills_are_grouped_by_service(tmp_path, victim, groups):
    lines = (
        f"[ {pid}.0] oom-kill:constraint=CONSTRAINT_NONE,nodemask=(null),global_oom,"
        f"task_memcg=/system.slice/{service}.service,task={victim},pid={pid},uid=0\n"
        f"[ {pid}.0] Out of memory: Killed process {pid} ({victim}) total-vm:9kB, anon-rss:8kB, file-rss:0kB\n"
        for pid, service in ((100, "maps"), (200, "getty@1"), (300, "getty@2"))
    )
    (tmp_path / "log").write_text("".join(lines))
    assert len(report(tmp_path / "log")["crashes"]) == groups


def test_an_oom_kill_of_a_bystander_names_who_held_more(tmp_path):
    log = """\
<4>[  397.3] leaker invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0
<6>[  397.3] [   1581]     0  1581    30000 25600 25600 0 0 270336 0 1000 bystander
<6>[  397.3] [   1593]     0  1593   170000 166400 166400 0 0 1380352 0 0 leaker
<3>[  397.3] Out of memory: Killed process 1581 (bystander) total-vm:120000kB, anon-rss:102400kB, file-rss:0kB
"""
    members = incidents.members_of(incidents.write(tmp_path / "a", "panic", kind="oom", pid=1581, subject="bystander"))
    (tmp_path / "a").write_bytes(incidents.packed(members | {"log": log.encode()}))
    assert (
        "with an RSS of 100.0 MiB, though leaker (1593) held more, about 650.0 MiB."
        in report(tmp_path / "a")["answer"][0]
    )


def test_an_incident_that_is_cut_short_or_too_new_is_refused(tmp_path):
    (path := tmp_path / "a.incident").write_bytes(CRASH.read_bytes()[:-9])
    assert "cut short or damaged" in refusal("report", path)
    path.write_bytes(incidents.packed(incidents.members_of(CRASH), is_last=False))
    assert "its last members are missing" in refusal("report", path)
    assert "upgrade oetrace" in refusal("report", incidents.write(path, "crash", format=2))


@pytest.mark.parametrize("sample", [CRASH, WATCHDOG, PANIC], ids=lambda path: path.stem)
def test_damage_inside_gives_a_story_or_an_error(tmp_path, sample):
    chance, members = random.Random(1), incidents.members_of(sample)
    members = {name: content[-8192:] if name.startswith("ring/") else content for name, content in members.items()}
    outcomes = set()
    for _ in range(40):
        name = chance.choice(sorted(members))
        content = bytearray(members[name])
        for _ in range(chance.choice([1, 20])):
            content[chance.randrange(len(content))] = chance.choice([0, 10, 57, 255, chance.randrange(256)])
        damaged = members | {name: bytes(content[: chance.choice([len(content), chance.randrange(len(content))])])}
        (tmp_path / "a").write_bytes(gzip.decompress(incidents.packed(damaged)))
        try:
            outcomes.add(bool(answer(profile_of([load(tmp_path / "a", Library())]))))
        except OetraceError:
            outcomes.add(None)
    assert True in outcomes
    assert False not in outcomes
