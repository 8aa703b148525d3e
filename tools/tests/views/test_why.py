"""The checks of `why` that no guest can provoke, on traces and counters that are written here."""

import random
import zipfile

import pytest

from oetrace import api
from oetrace.codecs import recording
from support.commands import report
from support.ftrace_writer import lines, switch

POLICY, COOLING = "/sys/devices/system/cpu/cpufreq/policy0", "/sys/class/thermal/cooling_device"
IDLE = [(0, "idle-0", switch("swapper:0", "R", "app:7")), (100, "app-7", switch("app:7", "S", "swapper:0"))]
IDLE += [(900_000, "idle-0", switch("swapper:0", "R", "app:7"))]


def busy(*events):
    ends = (0, "idle-0", switch("swapper:0", "R", "app:7")), (900_000, "app-7", switch("app:7", "S", "swapper:0"))
    return [ends[0], *((time, "app-7", text) for time, text in events), ends[1]]


def reading(uptime, *more):
    process = f"/proc/7/stat:7 (app) S 1 7 7 0 {'0 ' * 15}409600\n/proc/7/statm:100 10 5"
    return "\n".join([f"/proc/uptime:{uptime}.00 0.00", process, "recorder:tmpfs 4", *more])


def written(path, events, readings):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(recording.FACTS, '{"format": 1, "recipe": "why", "engine": "ftrace", "command": []}')
        file.writestr("ftrace.txt", lines(*events))
        file.writestr(recording.KALLSYMS, "")
        for name, text in readings.items():
            file.writestr(f"side/counters-{name}", text)
    return path


@pytest.fixture
def why(tmp_path):
    """Takes events, and the further lines of the counters at the start, at the end and halfway."""

    def answer(events, start=(), end=None, halfway=None):
        readings = {"at-start": reading(100, *start), "at-end": reading(110, *(end or start))}
        readings |= {"halfway": reading(105, *halfway)} if halfway else {}
        return report(written(tmp_path / "why.oetrace", events, readings))["answer"][0]

    return answer


def frequency(megahertz):
    return f"cpu_frequency: state={megahertz}000 cpu_id=0"


def test_a_busy_cpu_that_is_held_at_a_low_frequency(why):
    assert why(busy((10, frequency(1800)), (20, frequency(600)))) == (
        "Frequency: CPU 0 was busy for 100 % of the time, at 600 of its 1,800 MHz."
    )
    policy = [f"{POLICY}/cpuinfo_max_freq:1200000", f"{POLICY}/scaling_cur_freq:400000", f"{POLICY}/affected_cpus:0 1"]
    assert why(busy(), policy).endswith("at 400 of its 1,200 MHz.")


def test_a_low_frequency_is_no_fault_of_an_idle_cpu_or_before_a_ramp_up(why):
    assert why([*IDLE[:2], (200, "idle-0", frequency(1800)), (300, "idle-0", frequency(300)), IDLE[2]]).startswith(
        "No problem"
    )
    assert why(busy((10, frequency(300)), (50_000, frequency(1800)))).endswith("app (7) used 100 % of a CPU.")


def test_heat_comes_before_the_frequency_that_it_causes(why):
    trip = "thermal_zone_trip: thermal_zone=soc-thermal id=0 trip=0 trip_type=PASSIVE"
    events = busy(
        (10, frequency(1800)), (15, trip), (16, "cdev_update: type=cpufreq-cpu0 target=3"), (20, frequency(600))
    )
    assert why(events) == (
        "Heat: the kernel throttled cpufreq-cpu0 to level 3, "
        "for the heat of soc-thermal; app (7) ran most, 100 % of a CPU."
    )


@pytest.mark.parametrize(
    ("device", "level", "start"),
    [("cpufreq-cpu0", 2, "Heat:"), ("cpufreq-cpu0", 0, "No problem"), ("pwm-fan", 2, "No problem")],
)
def test_throttling_that_began_earlier(why, device, level, start):
    assert why(IDLE, [f"{COOLING}0/type:{device}", f"{COOLING}0/cur_state:{level}"]).startswith(start)


def tcp(sent, again):
    return [
        "/proc/net/snmp:Tcp: OutSegs RetransSegs",
        f"/proc/net/snmp:Tcp: {sent} {again}",
        "/proc/7/sockets:tcp 55 075B 01 00000000 0",
    ]


def test_retransmissions_name_the_port_and_its_owner(why):
    events = [*IDLE[:2], (500, "idle-0", "tcp_retransmit_skb: family=AF_INET sport=1883 dport=40000"), IDLE[2]]
    assert why(events, tcp(1000, 5), tcp(1400, 65)) == (
        "Network: 60 TCP segments were sent again, beside 400 new ones, the most from port 1883 of app (7)."
    )
    assert why(events, tcp(1000, 5), tcp(90_000, 65)).startswith("No problem")


def memory(shared):
    return [
        "/proc/meminfo:MemTotal: 900000 kB",
        "/proc/meminfo:MemAvailable: 500000 kB",
        f"/proc/meminfo:Shmem: {shared} kB",
    ]


@pytest.mark.parametrize(
    ("halfway", "start"),
    [
        (4000, "Memory: tmpfs grew steadily, by 7.8 MiB"),
        (1500, "Memory: tmpfs grew"),
        (7900, "No problem"),
        (0, "No problem"),
    ],
)
def test_one_step_is_no_growth(why, halfway, start):
    assert why(IDLE, memory(0), memory(8000), memory(halfway)).startswith(start)


@pytest.mark.parametrize(
    ("kind", "sectors", "error", "start"),
    [
        ("R", 8, -5, "Disk: 1 request to mmcblk0 failed with EIO"),
        ("R", 8, 0, "No problem"),
        ("D", 8, -95, "No problem"),  # The card cannot discard.
        ("N", 0, -5, "No problem"),  # A probe for a medium moves no data.
    ],
)
def test_a_request_that_fails(why, kind, sectors, error, start):
    completion = (500, "idle-0", f"block_rq_complete: 179,0 {kind} () 2048 + {sectors} [{error}]")
    assert why([*IDLE[:2], completion, IDLE[2]], ["/proc/diskstats:179 0 mmcblk0 " + "1 " * 11]).startswith(start)


def test_a_full_file_system(why):
    assert why(IDLE, ["df:/dev/mmcblk0p3 1000 950 0 100% /data"]) == "Disk: /data is full, with 0 B left."


def test_damaged_counters_are_no_error(tmp_path):
    chance = random.Random(1)
    more = [
        *tcp(1, 2),
        *memory(3),
        "df:/dev/a 1 1 0 1% /",
        "/proc/7/fd:3",
        "/proc/locks:1: -> FLOCK ADVISORY WRITE 7 0:0:1 0 EOF",
    ]
    more += [
        "/proc/7/task/8/syscall:98 0x1 0x80 0x2 0x0 0x0",
        "/proc/7/task/9/stat:9 (a) D 1 7 7 0",
        f"{POLICY}/cpuinfo_max_freq:5",
    ]
    more += [
        "/proc/diskstats:254 0 vda " + "1 " * 11,
        "/proc/net/dev:eth0: " + "1 " * 16,
        "/proc/vmstat:workingset_refault_file 5",
    ]
    more += [
        "/sys/fs/cgroup/a/cpu.stat:nr_throttled 5",
        "/sys/fs/cgroup/a/cpu.stat:nr_periods 5",
        "/sys/fs/cgroup/a/memory.events:max 1",
    ]

    def damaged(text):
        junk = ["", "0", "-1", "9" * 19, "²", "x", "0x2"]
        return " ".join(
            chance.choice(junk) if chance.random() < 0.15 and "\n" not in word else word for word in text.split(" ")
        )

    for _ in range(60):
        readings = {
            name: damaged(reading(100 + 5 * number, *more))
            for number, name in enumerate(["at-start", "halfway", "at-end"])
        }
        assert len(api.load_trace(written(tmp_path / "why.oetrace", IDLE, readings)).findings().checks) == 23


@pytest.mark.parametrize(
    ("order", "end"), [(0, "since too little was free for its allocations."), (4, "to get contiguous pages.")]
)
def test_direct_reclaim_is_not_always_for_want_of_memory(why, order, end):
    begin = f"mm_vmscan_direct_reclaim_begin: order={order} gfp_flags=GFP_KERNEL"
    assert why(busy((10, begin), (500_000, "mm_vmscan_direct_reclaim_end: nr_reclaimed=64"))).endswith(end)


@pytest.mark.parametrize(("is_limited", "blamed"), [(True, "app (7)"), (False, "cache (8)")])
def test_a_kill_at_a_cgroups_limit_is_not_put_down_to_a_grower_outside_it(tmp_path, is_limited, blamed):
    events = [
        (1, "cache-8", "mm_page_free: pfn=1 order=0"),
        (2, "cache-8", "mm_page_alloc: pfn=1024 order=10"),
        (3, "app-7", "mm_page_alloc: pfn=4096 order=8"),
        (4, "app-7", "mark_victim: pid=7 comm=app"),
    ]
    cgroups = ["/proc/7/cgroup:0::/small", "/proc/8/cgroup:0::/large", "/sys/fs/cgroup/small/memory.max:1048576"]
    readings = {
        name: reading(100 + kills, *cgroups, f"/sys/fs/cgroup/small/memory.events:oom {kills * is_limited}")
        for kills, name in enumerate(["at-start", "at-end"])
    }
    sentence = report(written(tmp_path / "memory.oetrace", events, readings), "--view", "memory")["answer"][0]
    assert sentence.startswith(f"The OOM killer ended app (7) at 0.000003 s, after {blamed} had kept")


def test_many_processes_of_one_command_outweigh_a_larger_single_one(why):
    names = ["logger:50", *(f"cc1:{pid}" for pid in range(20, 27)), "swapper:0"]
    times = [0, *range(200_000, 900_001, 100_000)]
    events = [
        (time, earlier.replace(":", "-"), switch(earlier, "S", name))
        for time, earlier, name in zip(times, ["swapper:0", *names], names, strict=False)
    ]
    assert why(events) == "CPU: the CPUs were 100 % busy, and 7 processes of cc1 used 78 % of a CPU."


@pytest.mark.parametrize(("name", "start"), [("(sd-close)", "No problem"), ("gatewayd", "Processes: gatewayd ended")])
def test_systemds_own_helpers_are_no_crash_loop(why, name, start):
    events = []
    for pid in range(20, 25):
        events.append(
            (1000 * pid, "systemd-1", f"sched_process_fork: comm=systemd pid=1 child_comm={name} child_pid={pid}")
        )
        events.append((1000 * pid + 500, f"{name}-{pid}", f"sched_process_exit: comm={name} pid={pid} prio=120"))
    assert why([*IDLE[:2], *events, IDLE[2]]).startswith(start)
