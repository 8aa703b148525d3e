"""Kinds and older formats that no guest prints. These logs are written after the kernel's format strings."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oetrace.analysis.kernel_blame import frames_at_fault
from oetrace.base.errors import OetraceError
from oetrace.readers.crash_log.kinds import KINDS
from oetrace.readers.crash_log.skimming import Sieve
from oetrace.symbolize.frames import Frame
from support.logs import board_log, guest_log, logs_in

THREAD = "CPU: 1 PID: 77 Comm: pumpd Not tainted 5.4.0 #1\n"


def trace(*functions):
    return "Call trace:\n" + "".join(f" {name}+0x10/0x40\n" for name in (*functions, "acme_ioctl", "el0t_64_sync"))


def dump(*functions):
    return THREAD + trace("dump_backtrace", "show_stack", "dump_stack", *functions, "acme_set")


ALLOCATED = "INFO: Allocated in acme_new+0x1/0x4 age=5 cpu=1 pid=77\n\tkmem_cache_alloc+0x1/0x4\n\tacme_new+0x1/0x4\n"
REPORTS = [
    (
        "atomic-sleep",
        "BUG: sleeping function called from invalid context at mm/slab.h:565\n"
        "in_atomic(): 1, irqs_disabled(): 0, non_block: 0, pid: 77, name: pumpd\n"
        "Preemption disabled at:\n[<ffffffc000123456>] zeta_lock+0x8/0x20\n"
        + dump("___might_sleep", "__might_sleep", "kmem_cache_alloc_trace"),
    ),
    ("division-by-zero", "Division by zero in kernel.\n" + dump("__div0", "Ldiv0")),
    (
        "preemptible",
        "BUG: using smp_processor_id() in preemptible [00000000] code: pumpd/77\ncaller is acme_set+0x10/0x40\n"
        + dump("check_preemption_disabled", "debug_smp_processor_id"),
    ),
    (
        "spinlock",
        "BUG: spinlock bad magic on CPU#1, pumpd/77\n lock: acme_lock+0x0/0x18, .magic: 00000000\n"
        + dump("spin_dump", "do_raw_spin_lock", "_raw_spin_lock_irqsave"),
    ),
    (
        "lockdep",
        "[ INFO: possible recursive locking detected ]\npumpd/77 is trying to acquire lock:\n"
        " (&bus){+.+...}, at: [<c0123456>] zeta_lock+0x8/0x20\nstack backtrace:\n"
        + dump("__lock_acquire", "lock_acquire", "mutex_lock_nested"),
    ),
    (
        "slub",
        f"BUG kmalloc-64 (Not tainted): Redzone overwritten\n{ALLOCATED}"
        + "Object c1234560: 6b 6b 6b 6b\n" * 100
        + dump("print_trailer", "check_bytes_and_report", "check_object", "free_debug_processing", "kfree"),
    ),
    (
        "kasan",
        "BUG: KASAN: use-after-free in acme_set+0x10/0x40 at addr ffff8800c1234560\nRead of size 8 by task pumpd/77\n"
        f"BUG kmalloc-64 (Not tainted): kasan: bad access detected\n{ALLOCATED}"
        + dump("print_trailer", "object_err", "kasan_report_error", "__asan_report_load8_noabort"),
    ),
    (
        "warning",
        f"WARNING: drivers/acme.c:7 at acme_set+0x10/0x40, CPU#1: pumpd/77\n{THREAD}pc : acme_set+0x10/0x40\n"
        + trace("acme_set"),
    ),
    ("warning", "WARNING: CPU: 1 PID: 77 at acme.c:7 acme_set+0x10/0x40()\n" + dump("warn_slowpath_null")),
    (
        "oops",
        "BUG: unable to handle kernel paging request at 0000000000001000\nIP: [<ffffffff81000010>] acme_set+0x10/0x40\n"
        f"Oops: 0000 [#1] SMP\n{THREAD}RIP: 0010:[<ffffffff81000010>]  [<ffffffff81000010>] acme_set+0x10/0x40\n"
        f"{trace()}RIP  [<ffffffff81000010>] acme_set+0x10/0x40\n---[ end trace 1 ]---\n",
    ),
    (
        "oops",
        f"Internal error: Oops: 5 [#1] SMP ARM\n{THREAD}PC is at acme_set+0x10/0x40\n"
        "Register r0 information: slab kmalloc-64 start c1234540 allocated at zeta_new+0x8/0x20\n"
        "    zeta_new+0x8/0x20\nProcess pumpd (pid: 77, stack limit = 0x1)\n acme_set from acme_ioctl+0x10/0x40\n",
    ),
    (
        "hard-lockup",
        f"watchdog: CPU 0 detected hard LOCKUP on other CPUs 1-2\nwatchdog: CPU 1 Hard LOCKUP\n{THREAD}"
        "NIP [c000000000123450] .acme_set+0x10/0x40\n" + trace(),
    ),
    (
        "rcu-stall",
        "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:\n"
        "rcu: \tTasks blocked on level-0 rcu_node (CPUs 0-3): P77/6:b..l\n"
        "task:pumpd           state:D stack:0     pid:77    tgid:77    ppid:1      flags:0x00000000\n"
        + trace("__switch_to", "__schedule", "schedule_rtlock", "rtlock_slowlock_locked", "rt_spin_lock", "acme_set"),
    ),
    (
        "panic",
        "Kernel panic - not syncing: stack-protector: Kernel stack is corrupted\n" + dump("panic", "__stack_chk_fail"),
    ),
]


@pytest.mark.parametrize(("kind", "log"), REPORTS, ids=[kind for kind, _ in REPORTS])
def test_the_code_under_the_reporting_is_blamed(reported, kind, log):
    found = reported(log)
    assert (kind, "acme_set", "pumpd") in found.blame
    assert {group.kind for group in found.groups} == {kind}
    assert not any(frame.function.startswith("zeta") for group in found.groups for frame in group.stacks[0].frames)


@pytest.mark.parametrize(
    ("log", "kind", "doubt"),
    [
        ("BUG: Bad page state in process pumpd  pfn:12345\n" + dump("bad_page"), "bad-page", "came upon the page"),
        ("BUG: something new\n" + dump(), "unknown", "no kind of report that oetrace knows"),
        ("Kernel panic - not syncing: hung_task: blocked tasks\n" + dump("panic"), "panic", "an earlier report"),
        ("Watchdog detected hard LOCKUP on cpu 1\n" + dump(), "hard-lockup", "what the CPU was running"),
        (
            f"BUG: soft lockup - CPU#1 stuck for 22s! [pumpd:77]\n{THREAD}pc : arch_cpu_idle+0x1/0x4\n",
            "soft-lockup",
            "the CPU was idle",
        ),
    ],
)
def test_where_nothing_is_blamed_the_reason_is_given(reported, log, kind, doubt):
    found = reported(log)
    assert found.blame == [(kind, "", "pumpd")]
    assert doubt in found.answer


def test_a_report_that_has_lost_its_stack_does_not_take_the_next(reported):
    found = reported("pumpd: page allocation failure: order:2, mode:0x820\n" + dump())
    assert found.blame == [("allocation-failure", "", ""), ("unknown", "", "pumpd")]


def test_an_unknown_headline_does_not_take_the_stack_of_an_oops(reported):
    log = board_log("arm64-marks.log")
    assert reported(b"BUG: Bad rss-counter state mm:1\n" + log).groups == reported(log).groups


@pytest.mark.parametrize("view", [None, "crash"])
def test_an_oops_goes_on_after_the_trace_that_it_dumps(reported, view):
    lines = board_log("arm64-marks.log").decode().splitlines(keepends=True)
    event = "[   11.000000]      cat-160       0d..2. {}us : sched_wakeup: comm=pumpd pid=77 prio=120 target_cpu=000\n"
    dumped = "[   10.000002] Dumping ftrace buffer:\n" + "".join(map(event.format, range(9_000_000, 9_000_500)))
    found = reported("".join(lines[:2]) + dumped + "".join(lines[2:]).replace("  10.", "  90."), view=view)
    assert found.answer.startswith("In sensor_read, for cat (160): Unable to handle kernel NULL pointer")
    assert ("has a crash too" in found.answer, found.profile.view.name == "crash") == (view is None, view is not None)


def test_a_fault_has_one_signature_on_both_architectures(reported):
    steps = ("wild_read", "abort", "bug", "soft_lockup", "allocation", "redzone", "oom", "irq")
    arm64, armhf = (
        [reported(guest_log(f"{machine}-{step}")).groups[0].signature for step in steps]
        for machine in ("arm64", "armhf")
    )
    assert (arm64, len(set(arm64) - {None})) == (armhf, len(steps))


def test_the_oom_killer_of_an_older_kernel_and_the_first_cgroups(reported):
    found = reported(
        "pumpd invoked oom-killer: gfp_mask=0x24000c0, order=0, oom_score_adj=0\n"
        + dump("dump_header", "oom_kill_process")
        + "Task in /app/web killed as a result of limit of /app\nmemory: usage 10240kB, limit 10240kB, failcnt 51\n"
        "Memory cgroup stats for /app: cache:1024KB rss:9216KB rss_huge:0KB inactive_anon:0KB active_anon:9216KB "
        "inactive_file:1024KB active_file:0KB unevictable:0KB\n"
        "Memory cgroup out of memory: Kill process 70 (web) score 900 or sacrifice child\n"
        "Killed process 71 (worker) total-vm:20000kB, anon-rss:9000kB, file-rss:216kB\n"
    )
    assert found.answer == (
        "Out of memory at the limit of 10.0 MiB of the cgroup /app: worker (71) was killed, with an RSS of 9.0 MiB. "
        "The memory was: 9.0 MiB (90 %) anonymous memory, 1.0 MiB (10 %) page cache. pumpd (77) had asked for memory."
    )


def test_each_kill_counts_where_the_kernel_has_left_out_the_long_report(reported):
    log = guest_log("arm64-oom")
    last_lines = b"".join(line for line in log.splitlines(keepends=True) if b"oom-kill:" in line or b"Killed p" in line)
    groups = reported(log + last_lines.replace(b"(dd)", b"(web)")).groups
    assert [(group.facts["victim"], "limit_bytes" in group.facts) for group in groups] == [("dd", True), ("web", False)]


@pytest.mark.parametrize(
    ("function", "module", "file", "is_blamed"),
    [
        ("mutex_lock", "[kernel]", None, False),
        ("down_read_fifo", "[acme]", None, True),
        ("down_read_fifo", "[kernel]", "/usr/src/kernel/drivers/misc/acme.c", True),
        ("osq_lock", "[kernel]", None, True),
        ("osq_lock", "[kernel]", "/usr/src/kernel/kernel/locking/osq_lock.c", False),
        ("csum_partial", "[kernel]", "/usr/src/kernel/arch/arm/lib/csumpartial.S", False),
    ],
)
def test_a_frames_file_or_module_counts_before_its_name(function, module, file, is_blamed):
    caller = Frame("acme_set", None, None, "[acme]", None, 0, False, True)
    leaf = Frame(function, file, 1, module, None, 0, False, True)
    assert frames_at_fault([caller, leaf])[-1] == (leaf if is_blamed else caller)


SIGNS = sorted({sign for kind in KINDS.values() for sign in kind.signs})


@given(st.lists(st.tuples(st.text("ab1 :\n", max_size=9), st.sampled_from(SIGNS))))
def test_the_sieve_finds_each_sign_at_any_alignment(pieces):
    text, spans = "", []
    for before, sign in pieces:
        text += f"{before} {sign}"
        spans.append(range(len(text) - len(sign), len(text)))
        text += " "
    offsets = Sieve(SIGNS).offsets(text.encode())
    assert all(set(span) & set(offsets) for span in spans)


def test_ordinary_lines_are_passed_over():
    assert (
        Sieve(SIGNS).offsets(b"Mar  1 10:11:12 board kernel: [1.0] app: DEBUG: INFO: wrote 0x10 to task 3\n" * 9) == []
    )


ALL_LOGS = {**logs_in("board-logs.tar.xz"), **logs_in("kernel-kinds.tar.xz")}


@given(st.sampled_from([name for name in ALL_LOGS if not name.endswith((".ko", "watchdog.log"))]), st.randoms())
def test_a_damaged_log_gives_a_report_or_one_error(reported, name, chance):
    log = ALL_LOGS[name]
    for _ in range(chance.randint(1, 20)):
        place, source = chance.randint(0, len(log)), chance.randint(0, len(log))
        log = log[:place] + log[source : source + chance.randint(0, 80)] + log[place + chance.randint(0, 80) :]
    with suppress(OetraceError):
        assert all(group.blamed or group.doubt for group in reported(log).groups)
