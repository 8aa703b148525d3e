"""What `oetrace record` settles before it touches a device."""

import pytest
from google.protobuf import text_format

from oetrace.messages.perfetto import protos
from support.commands import oetrace, refusal


def config(*arguments):
    return text_format.Parse(oetrace("record", "--print-config", *arguments).stdout, protos.TraceConfig())


def source(parsed, name):
    return next(entry.config for entry in parsed.data_sources if entry.config.name == name)


@pytest.mark.parametrize("recipe", ["cpu", "sched", "system", "blocked", "funcgraph"])
def test_each_config_is_one_of_perfettos(recipe):
    parsed = config(recipe, "-d", "1.5", "--ring", "--buffer", "2")
    size_kb = 1024 if recipe in ("cpu", "blocked") else 2048  # The kernel's rings get the other half.
    assert (parsed.duration_ms, parsed.buffers[0].size_kb, parsed.buffers[0].fill_policy) == (1500, size_kb, 1)
    kernel = source(parsed, "linux.ftrace").ftrace_config
    assert kernel.symbolize_ksyms if recipe == "funcgraph" else "sched/sched_switch" in kernel.ftrace_events


def test_a_programs_name_stays_text():
    name = 'a" } } duration_ms: 1 #\\\né{{7*7}}'
    scope = source(config("cpu", "-p", "12", "-p", name), "linux.perf").perf_event_config.callstack_sampling.scope
    heap = source(config("heap", "-p", "12", "-p", name), "android.heapprofd").heapprofd_config
    assert (scope.target_cmdline, scope.target_pid) == (heap.process_cmdline, heap.pid) == ([name], [12])


@pytest.mark.parametrize(("recipe", "pages"), [("cpu", 512), ("blocked", 256)])
def test_the_buffer_reaches_the_kernels_rings(recipe, pages):
    assert source(config(recipe, "--buffer", "16"), "linux.perf").perf_event_config.ring_buffer_pages == pages


def test_tracepoints_get_a_clock_that_the_kernel_takes():
    timebase = source(config("blocked"), "linux.perf").perf_event_config.timebase
    assert timebase.timestamp_clock == protos.PerfEvents.PERF_CLOCK_MONOTONIC


@pytest.mark.parametrize(("setting", "pages"), [("", 4096), ("ring_buffer_pages: 8", 8)])
def test_a_users_sampler_gets_a_ring_unless_it_has_one(tmp_path, setting, pages):
    text = 'data_sources { config { name: "linux.perf" perf_event_config: { %s } } } # ring_buffer_pages: 1'
    (tmp_path / "config").write_text(text % setting)
    assert source(config("--config", tmp_path / "config"), "linux.perf").perf_event_config.ring_buffer_pages == pages


def test_the_heaps_intervals():
    parsed = config("heap", "--sampling-interval", "1", "--dump-interval", "0.25", "--", "myapp")
    heap = source(parsed, "android.heapprofd").heapprofd_config
    assert (heap.sampling_interval_bytes, heap.continuous_dump_config.dump_interval_ms) == (1, 250)
    assert heap.all is True
    assert heap.no_running is True
    assert heap.dump_at_max is True


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("setting", ["", "# symbolize_ksyms: true\r\n", "symbolize_ksyms: false"])
def test_a_users_function_graph_gets_kernel_symbols(tmp_path, encoding, setting):
    text = 'data_sources: { config { name: "linux.ftrace" ftrace_config { %s enable_function_graph: true } } }'
    (tmp_path / "config").write_text(text % setting, encoding=encoding)
    assert source(config("--config", tmp_path / "config"), "linux.ftrace").ftrace_config.symbolize_ksyms


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a preset"),
        ("funcgraph --engine perf", "engines for funcgraph are: ftrace, perfetto"),
        ("funcgraph --root vfs_read:traceoff", "not a kernel function's name"),
        ("sched --depth 2", "are for funcgraph"),
        ("heap -p 1 --engine heaptrack", "has to start the program"),
        ("calls -- true", "needs --function"),
        ("cpu --function f", "are for calls"),
        ("sched -e a;b", "is not the name of an event"),
        ("sched --stop-on-delay 5", "with its unit"),
        ("sched --stop-on-marker [*", "needs some text"),
        ("boot -d 1", "takes no command"),
        ("heap -p 1 -- true", "not both"),
        ("heap", "needs a program"),
        ("heap --sampling-interval 0 -p 1", "must be from 1"),
        ("heap --dump-interval nan -p 1", "at least 0.01 seconds"),
        ("cpu --dump-interval 1", "are for heap"),
        ("heap --ring -- true", "cannot use --ring"),
        ("cpu --pause -p 1", "is for stacks, blocked and wall"),
        ("stacks -p 1 --stop-on-marker x", "ends at once"),
        ("blocked --pause -p 1 --engine perfetto", "is for --engine perf"),
        ("sched --buffer 0", "must be from 1"),
        ("sched --config /dev/null", "names no data source"),
        ("sched --config /dev/zero", "limit of 1 MiB"),
        ("sched --engine lttng --print-config", "for --engine perfetto"),
    ],
)
def test_what_makes_no_sense_is_refused(arguments, cause):
    assert cause in refusal("record", *arguments.split())


def perf_events_of(tmp_path, *arguments):
    oetrace("record", *arguments, "--script", tmp_path / "record.sh")
    return (tmp_path / "record.sh").read_text()


def test_a_further_tracepoint_gets_stacks_and_the_presets_own_do_not(tmp_path):
    script = perf_events_of(tmp_path, "sched", "-e", "timer:hrtimer_start")
    assert "timer/hrtimer_start timer:hrtimer_start no" in script
    assert "sched:sched_switch/call-graph=no/" in script
    assert "has_stacks=1" in script


def test_a_tracepoint_with_terms_gets_no_frequency(tmp_path):
    script = perf_events_of(tmp_path, "sched", "-e", "timer:hrtimer_start/call-graph=fp/")
    assert "timer/hrtimer_start timer:hrtimer_start/call-graph=fp/ no" in script
    assert "freq=" not in script
