"""Logs in the forms that boards print and people save. Most were rebuilt after public bug reports."""

import json
import struct

import pytest

from oetrace.base.errors import CheckFailedError, OetraceError
from oetrace.readers import opening
from support.commands import oetrace, report
from support.logs import board_log
from support.samples import DATA

NULL = "Unable to handle kernel NULL pointer"
# The first sentence's start, and each group's kind, blamed function and thread.
ANSWERS = {
    "arm64-marks.log": (f"In sensor_read, for cat (160): {NULL}", [("oops", "sensor_read", "cat")]),
    "cause-missed/alloc.log": (
        "In acme_rx_refill, for meterd (1450): meterd: page allocation failure: order:0, mode:0x820(GFP_ATOMIC).",
        [("allocation-failure", "acme_rx_refill", "meterd")],
    ),
    "cause-missed/cgroup-oom.log": (
        "Out of memory at the limit of 40.0 MiB of the cgroup /app: camerad (3820) was killed, with an RSS of "
        "20.0 MiB. The memory was: 20.0 MiB (50 %) shmem",
        [("oom", "", "camerad")],
    ),
    "cause-missed/hard-lockup.log": (
        "Watchdog detected hard LOCKUP on cpu 1. No function is blamed, since the log has no stack of CPU 1.",
        [("hard-lockup", "", ""), ("unknown", "", "myapp")],
    ),
    "cause-missed/kasan.log": ("In bar_probe, for modprobe (99): BUG: KASAN", [("kasan", "bar_probe", "modprobe")]),
    "cause-missed/mips.log": (
        "In acme_parse, for kworker/0:1 (172): Unhandled kernel unaligned access",
        [("oops", "acme_parse", "kworker/0:1")],
    ),
    "cause-missed/nobody-cared.log": ("irq 42: nobody cared.", [("unhandled-irq", "", "myapp")]),
    "cause-missed/oom.log": (
        "Out of memory in the whole system: proxyd (955) was killed, with an RSS of 430.1 MiB. ntpd (301) had asked",
        [("oom", "", "ntpd")],
    ),
    "cause-missed/ubsan.log": (
        "In acme_set_size, for swapper/0 (1): UBSAN: shift-out-of-bounds in drivers/misc/acme.c:57:13: shift exponent",
        [("ubsan", "acme_set_size", "swapper/0")],
    ),
    "helper-blamed/copy.log": ("In acme_write, ", [("imprecise-abort", "acme_write", "meterd")]),
    "helper-blamed/rt-lock.log": ("In acme_choose_freq, ", [("atomic-sleep", "acme_choose_freq", "swapper/0")]),
    "helper-blamed/udelay.log": ("In acme_read_bit, ", [("soft-lockup", "acme_read_bit", "busmaster")]),
    "interleaved/caller-id.log": (
        f"In acme_frame_done, for camd (640): {NULL}",
        [("oops", "acme_frame_done", "camd"), ("warning", "zeta_check", "kworker/0:2")],
    ),
    "interleaved/plain.log": (
        f"{NULL} dereference at virtual address 0000000000000008. No function is blamed, since its lines are mixed",
        [("oops", "", ""), ("warning", "", "kworker/0:2")],
    ),
    "journal-na/journal.log": (
        "For meterd (801): Process 797 (meterd) of user 0 dumped core. No function is blamed",
        [("coredump", "", "meterd")],
    ),
    "log-as-profile/oops.log": ("For meterd (911): Unable to handle kernel paging request", [("oops", "", "meterd")]),
    "nameless-oops-dropped/console.log": (
        "For apd (977): Internal error: Oops: 0000000096000005 [#1] SMP. The kernel then panicked",
        [("oops", "", "apd"), ("warning", "zeta_check", "swapper/0")],
    ),
    "offset-zero/panic.log": (
        "For sh (180): Kernel panic - not syncing: sysrq triggered crash.",
        [("panic", "", "sh")],
    ),
    "powerpc/oops.log": ("In acme_read_mac, for netcfg (412): BUG: Kernel NULL", [("oops", "acme_read_mac", "netcfg")]),
    "rcu-stall/other-cpu.log": (
        "INFO: rcu_preempt detected stalls on CPU 0. No function is blamed, since the log has no stack of CPU 0.",
        [("rcu-stall", "", "")],
    ),
    "rcu-stall/self.log": ("In acme_wait_ready, for pumpd (733): ", [("rcu-stall", "acme_wait_ready", "pumpd")]),
    "saved-forms/double-spaced.log": ("A stack, for which oetrace finds no cause in the log.", [("backtrace", "", "")]),
    "serror/6.19.log": ("In acme_write_route, ", [("serror", "acme_write_route", "shell")]),
    "serror/6.6.log": ("In acme_pull_set, for swapper/0 (1): SError", [("serror", "acme_pull_set", "swapper/0")]),
    "stale-cause/two-boots.log": (
        "BUG: workqueue lockup - pool cpus=1",
        [("workqueue-lockup", "", ""), ("unknown", "", "kworker/3:1")],
    ),
    "stopping-cpus/oops.log": (
        f"In acme_dma_done, for ksoftirqd/1 (16): {NULL}",
        [("oops", "acme_dma_done", "ksoftirqd/1")],
    ),
    "stopping-cpus/panic.log": (
        "For init (1): Kernel panic - not syncing: Attempted to kill init! exitcode=0x0000000b, so init was killed by "
        "signal 11.",
        [("init-exit", "", "init")],
    ),
    "warning-outranks-panic/console.log": (
        f"In acme_sta_add, for apd (977): {NULL}",
        [("oops", "acme_sta_add", "apd"), ("warning", "zeta_check", "kworker/0:2")],
    ),
    "x86-32/oops.log": ("In acme_wake, for kworker/1:1 (69): BUG: kernel NULL", [("oops", "acme_wake", "kworker/1:1")]),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_the_first_sentence_and_the_blame(reported, name):
    found, (start, blame) = reported(board_log(name)), ANSWERS[name]
    assert (found.answer[: len(start)], found.blame) == (start, blame)
    assert found.groups[0].crashes == 1


@pytest.mark.parametrize(
    ("name", "innermost", "outermost", "count"),
    [
        ("arm64-marks.log", ["sensor_read", "sensor_show"], "ksys_read", 7),
        ("cause-missed/mips.log", ["acme_parse", "acme_rx"], "ret_from_kernel_thread", 6),
        ("helper-blamed/rt-lock.log", ["show_stack", "dump_stack"], "start_kernel", 11),
        ("journal-na/journal.log", [None], None, 1),
        ("log-as-profile/oops.log", [None, None], None, 4),
        ("offset-zero/panic.log", ["show_stack", "dump_stack_lvl", "panic"], None, 4),
        ("powerpc/oops.log", ["acme_read_mac", "acme_open", "__dev_open"], "ret_from_syscall", 8),
        ("stopping-cpus/panic.log", ["show_stack", "dump_stack", "panic", None], "slow_work_pending", 9),
        ("x86-32/oops.log", ["acme_wake", "acme_notify"], "ret_from_fork", 7),
    ],
)
def test_the_stack_at_fault(reported, name, innermost, outermost, count):
    functions = reported(board_log(name)).functions()
    assert (functions[: len(innermost)], functions[-1], len(functions)) == (innermost, outermost, count)


def test_mixed_frames_are_shown_as_such(reported):
    for group in reported(board_log("interleaved/plain.log")).groups:
        assert [(stack.caption, len(stack.frames)) for stack in group.stacks] == [
            ("", 0),
            ("Frames of several stacks, mixed", 14),
        ]


def test_stopped_cpus_are_bystanders(reported):
    (panic,) = reported(board_log("stopping-cpus/panic.log")).groups
    assert [(stack.caption, stack.thread.name) for stack in panic.stacks[1:]] == [
        (f"CPU{cpu}: stopping", f"swapper/{cpu}") for cpu in (1, 2, 3)
    ]


@pytest.mark.parametrize("name", ["serror/6.6.log", "serror/6.19.log", "helper-blamed/copy.log"])
def test_an_imprecise_error_is_called_so(reported, name):
    assert "is imprecise" in reported(board_log(name)).answer


def test_ppc64_has_a_dot_before_each_name(reported):
    log = board_log("powerpc/oops.log")
    assert reported(log.replace(b"] acme_", b"] .acme_")).functions() == reported(log).functions()


def test_a_stack_after_a_reboot_does_not_get_the_cause_from_before_it(reported):
    before, after = board_log("cause-missed/nobody-cared.log").split(b"\n", 1)
    for reboot in (b"\n[    0.000000] Booting Linux on physical CPU 0x0\n", b"\n** 7 printk messages dropped **\n"):
        assert reported(before + reboot + after).blame == [("unhandled-irq", "", ""), ("unknown", "", "myapp")]
    assert len(reported(before + b"\n" + after.replace(b"  10.", b"   1.")).groups) == 2


def test_pstores_two_records_are_one_crash(reported):
    oops, panic = (board_log(f"counted-twice/dmesg-ramoops-{number}") for number in (0, 1))
    for found in (reported(oops, panic), reported(panic, oops), reported(oops + panic)):
        assert (found.profile.total, found.groups[0].severity) == (1, "fatal")
    assert reported(oops, panic.replace(b" 412.", b" 413.")).profile.total == 2


@pytest.mark.parametrize("name", ["kmemleak/old.txt", "kmemleak/new.txt"])
def test_kmemleaks_objects_are_leaks_and_no_crashes(reported, name):
    found = reported(board_log(name) * 2)
    assert (found.profile.view.name, found.profile.total, found.groups) == ("heap", 4128, [])
    assert "4,096 B in acme_rx_refill (2 objects), 32 B in zeta_probe (1 object)" in found.answer


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("log-as-profile/register.log", CheckFailedError, "is a log without a crash, a stack or a trace"),
        ("strace-stacks/strace.log", OetraceError, "is the output of 'strace -k'"),
        ("tombstone/tombstone.txt", OetraceError, "is an Android tombstone"),
    ],
)
def test_what_is_no_crash_is_refused_for_what_it_is(reported, name, error, message):
    with pytest.raises(error, match=message):
        reported(board_log(name))


def test_no_break_spaces_change_nothing(reported):
    assert (
        reported(board_log("saved-forms/pasted.log")).groups == reported((DATA / "oops-arm64.log").read_bytes()).groups
    )


@pytest.mark.parametrize("ending", [b"\r\n", b"\r\r\n", b"\n\n", b"\r\n\r\n", b"\n\r", b"\r"])
@pytest.mark.parametrize(
    "name", ["saved-forms/double-spaced.log", "stopping-cpus/oops.log", "cause-missed/cgroup-oom.log"]
)
def test_line_ends_change_nothing(reported, name, ending):
    lines = [line for line in board_log(name).splitlines() if line]
    assert reported(ending.join(lines)).groups == reported(b"\n".join(lines)).groups


def exported(entry):
    message = entry["MESSAGE"].encode()
    field = b"MESSAGE\n" + struct.pack("<Q", len(message)) if b"\n" in message else b"MESSAGE="
    return b"__CURSOR=s=1\n" + field + message + b"\n_HOSTNAME=b\n\n"


@pytest.mark.parametrize(("name", "kinds"), [("oops.json", ["oops"]), ("coredump.json", ["coredump"] * 2)])
def test_the_journals_formats_give_what_its_text_does(reported, name, kinds):
    as_json = board_log(f"saved-forms/{name}")
    entries = list(map(json.loads, as_json.splitlines()))
    expected = reported("".join(entry["MESSAGE"] + "\n" for entry in entries)).groups
    assert [group.kind for group in expected] == kinds
    pretty = "".join(json.dumps(entry, indent="\t") + "\n" for entry in entries)
    in_bytes = "".join(json.dumps({**entry, "MESSAGE": list(entry["MESSAGE"].encode())}) + "\n" for entry in entries)
    for form in (as_json, pretty, in_bytes, b"".join(map(exported, entries))):
        assert reported(form).groups == expected
    assert "1 record of" in reported(as_json + b'{"MESSAGE": "cut of').profile.warnings[0]


def test_a_log_with_a_trace_and_a_crash_tells_of_both(tmp_path):
    (tmp_path / "log").write_bytes(board_log("watchdog.log"))
    found = report(tmp_path / "log")
    assert found["view"] == "sched"
    assert found["thread_times"]
    assert found["answer"][0].startswith("In softdog_fire, for motord (4503): Kernel panic - not syncing: Software Wat")
    oetrace("report", tmp_path / "log", "-o", tmp_path / "trace.tar", "--format", "perfetto")


def test_a_limit_that_is_hit_is_named(reported, monkeypatch):
    log = board_log("x86-32/oops.log")
    assert "1 line over the limit of 2048 characters" in reported(log + b"f+0x1/0x2 " * 300).profile.warnings[0]
    monkeypatch.setattr(opening, "MAX_TEXT_BEFORE_A_TRACE", 1 << 20)
    monkeypatch.setattr(opening, "_best_fit", lambda _: None)
    chatter = b"[    1.000000] usb 1-1: new device\n" * 40_000
    assert "only up to the limit of 1 MiB" in reported(chatter + log).profile.warnings[0]
    with pytest.raises(CheckFailedError, match="only up to the limit of 1 MiB"):
        reported(chatter)
