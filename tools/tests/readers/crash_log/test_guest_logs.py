"""What real kernels with two CPUs printed for each kind, alone and mixed, cut and repeated."""

import io
import random
import re
from functools import cache

import pytest

from oetrace.analysis.kernel_blame import frames_at_fault
from oetrace.model.trace import Trace
from oetrace.readers.crash_log.reader import read_crash_log
from oetrace.symbolize.frames import Frame
from support.commands import oetrace, report
from support.logs import guest_log, logs_in

MACHINES = ["arm64", "armhf"]
SEEDS = 100
# Each step's kind and severity, and whether its planted function is to blame.
STEPS = {
    "abort": ("oops", "critical", True),
    "allocation": ("allocation-failure", "warning", True),
    "atomic": ("atomic-sleep", "warning", True),
    "bad_page": ("bad-page", "error", False),
    "bug": ("bug", "fatal", True),
    "cgroup_oom": ("oom", "error", False),
    "dump": ("unknown", "notice", False),
    "hang": ("hung-task", "error", True),
    "hard_lockup": ("hard-lockup", "error", True),
    "init_exit": ("init-exit", "fatal", False),
    "interrupt": ("oops", "fatal", True),
    "irq": ("unhandled-irq", "error", False),
    "kfence": ("kfence", "error", True),
    "oom": ("oom", "error", False),
    "other_stall": ("rcu-stall", "error", True),
    "overflow": ("stack-overflow", "fatal", True),
    "own_stall": ("rcu-stall", "error", True),
    "panic": ("panic", "fatal", True),
    "panic_on_warn": ("warning", "fatal", True),
    "redzone": ("slub", "error", True),
    "soft_lockup": ("soft-lockup", "error", True),
    "warning": ("warning", "warning", True),
    "wild_read": ("oops", "critical", True),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("step", STEPS)
def test_each_kind_blames_what_was_planted(reported, machine, step):
    found, (kind, severity, is_blamed) = reported(guest_log(f"{machine}-{step}")), STEPS[step]
    # 32-bit ARM's unwinder stops at the caller of panic(), which has no name where that call ends it.
    is_blamed &= not (machine == "armhf" and step.startswith("panic"))
    planted = "plant_warning" if step == "panic_on_warn" else f"plant_{step}"
    assert (*found.blame[0][:2], found.groups[0].severity) == (kind, planted if is_blamed else "", severity)
    # A stall is reported again for as long as it lasts.
    assert {group.kind for group in found.groups} == {kind}
    assert found.profile.total == 1 or kind == "rcu-stall"


def test_a_division_by_zero_on_arm(reported):
    assert reported(guest_log("armhf-division")).blame[0][:2] == ("division-by-zero", "plant_division")


def test_a_return_address_at_the_start_of_a_function_is_the_end_of_the_one_before(tmp_path):
    (modules := tmp_path / "root/lib/modules").mkdir(parents=True)
    (modules / "kinds.ko").write_bytes(logs_in("kernel-kinds.tar.xz")["armhf/kinds.ko"])
    (tmp_path / "log").write_bytes(log := guest_log("armhf-panic"))
    assert re.search(rb"panic from plant_(?!panic)\w+\+0x0/", log)
    oetrace("store", "add", tmp_path / "store", tmp_path / "root", "--name", "product", "--release", "1")
    found = report(tmp_path / "log", "--store", tmp_path / "store", "--image", "1")
    assert found["answer"][0].startswith("In plant_panic kinds.c:38, ")


@pytest.mark.parametrize("machine", MACHINES)
def test_warnings_of_two_cpus_at_once(reported, machine):
    blamed = {function.partition(".")[0] for _, function, _ in reported(guest_log(f"{machine}-together")).blame}
    assert blamed == {"warn_on_first", "warn_on_second"}


@pytest.mark.parametrize("machine", MACHINES)
def test_the_facts_of_the_kinds(reported, machine):
    cgroup, system, irq, init = (
        reported(guest_log(f"{machine}-{step}")).groups[0] for step in ("cgroup_oom", "oom", "irq", "init_exit")
    )
    limit = [cgroup.facts[key] for key in ("victim", "limit", "cgroup", "limit_bytes")]
    assert (limit, cgroup.facts["anonymous_bytes"] >> 20) in [(["dd", "cgroup", "/app", 16 << 20], n) for n in (15, 16)]
    assert (system.facts["victim"], system.facts["limit"]) == ("dd", "system")
    assert 200 << 20 < system.facts["limit_bytes"] < 256 << 20
    assert system.facts["anonymous_bytes"] == pytest.approx(system.facts["victim_bytes"], rel=0.05)
    assert irq.facts["handlers"] == "ignore_interrupt [kinds]"
    assert init.cause.endswith("exited with status 3")


STAMP = re.compile(r"^\[ *\d+\.\d+\] ?")
CPU = re.compile(r"(CPU:? ?#?|CPUs |cpu |\t|\{ )([01])\b")
LOSS, REBOOT = "** 12 printk messages dropped **", "Booting Linux on physical CPU 0x0"


@cache
def lines_of(name, first_cpu=0):
    """Without their times. Reports that are printed at once are of different CPUs."""
    lines = (STAMP.sub("", line) for line in guest_log(name).decode().splitlines())
    return [CPU.sub(lambda found: f"{found[1]}{int(found[2]) + first_cpu}", line) for line in lines]


def crashes_in(lines, has_caller_ids=False):
    """Of pairs of a source and a line: the source of each crash's headline, its kind, thread, blame and functions."""
    text = "".join(
        f"[{1 + number / 1000:12.6f}]{f'[ T{len(source)}{sum(source.encode())}]' * has_caller_ids} {line}\n"
        for number, (source, line) in enumerate(lines)
    )
    read_crash_log(io.BytesIO(text.encode()), trace := Trace("log"), False)
    for crash in trace.crashes:
        sites = [trace.sites[site] for site in reversed(crash.stacks[0].sites)]
        frames = [
            Frame(site.given[0].function, None, None, trace.mappings[site.mapping].name, None, 0, False, True)
            for site in sites
            if site.given
        ]
        blamed = [] if crash.doubt else [frame.function for frame in frames_at_fault(frames, crash.reporting)[-1:]]
        source = lines[round(1000 * (float(crash.origin.split()[0]) - 1))][0] if crash.origin else None
        yield source, crash.kind, trace.threads[crash.stacks[0].thread], blamed, [frame.function for frame in frames]


@cache
def alone(name):
    return list(crashes_in([(name, line) for line in lines_of(name)]))


def mixed(first, second, chance):
    """In bursts, from some point of the first on."""
    start = chance.randrange(len(first))
    result, queues = first[:start], [first[start:], second[:]]
    longest = chance.choice([1, 3, 10, 40])
    while any(queues):
        queue, count = chance.choice(queues), chance.randint(1, longest)
        result += queue[:count]
        del queue[:count]
    return result


def spoiled(machine, chance):
    """A few reports, each of which is whole, cut at either end, repeated, or mixed with another."""
    log = []
    for _ in range(chance.randint(1, 4)):
        first, second = (f"{machine}-{step}" for step in chance.sample(sorted(STEPS), 2))
        lines = [(first, line) for line in lines_of(first)]
        how = chance.choice(["whole", "repeated", "no start", "no end", "mixed", "mixed", "mixed", "mixed and cut"])
        if how.startswith("mixed"):
            lines = mixed(lines, [(second, line) for line in lines_of(second, 2)], chance)
        cut = chance.randrange(len(lines))
        if how == "repeated":
            lines *= 2
        elif how == "no start":
            lines = [("", LOSS), *lines[cut:]]
        elif how in ("no end", "mixed and cut"):
            lines = [*lines[:cut], ("", chance.choice([LOSS, REBOOT, "usb 1-1: new device"]))]
        log += lines
    return log


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("has_caller_ids", [False, True])
def test_no_report_gets_anothers_function_or_cause(machine, has_caller_ids):
    blamed_crashes = 0
    for seed in range(SEEDS):
        log = spoiled(machine, random.Random(seed))
        for source, kind, thread, blamed, functions in crashes_in(log, has_caller_ids):
            if source is None:
                assert (kind, blamed) == ("unknown", []), seed
                continue
            truths = alone(source)
            # Without its start, what is left of SLUB's report is a WARN, with a function of its own.
            assert blamed in ([], *(truth[3] for truth in truths)) or (kind, truths[0][1]) == ("warning", "slub"), seed
            assert set(functions) <= set(re.findall(r"[\w.]+", " ".join(lines_of(source)))), seed
            assert not thread.name or any(thread == truth[2] for truth in truths), seed
            blamed_crashes += len(blamed)
    assert blamed_crashes > SEEDS


@pytest.mark.parametrize("machine", MACHINES)
def test_caller_ids_tell_any_two_reports_apart(machine):
    for seed in range(SEEDS):
        chance = random.Random(seed)
        names = [f"{machine}-{step}" for step in chance.sample(sorted(STEPS), 2)]
        first, second = ([(name, line) for line in lines_of(name, 2 * number)] for number, name in enumerate(names))
        found = crashes_in(mixed(first, second, chance), has_caller_ids=True)
        assert sorted(found, key=str) == sorted(alone(names[0]) + alone(names[1]), key=str), seed
