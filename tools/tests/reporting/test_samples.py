"""Real recordings, and their known answers."""

import json
import lzma
import re

import pytest

from support.commands import STACK_A, STACK_B, folded, oetrace
from support.samples import DATA, outside, recording


@pytest.mark.parametrize(
    ("name", "samples", "split"),
    [
        ("fp", 1016, (596, 285, 100)),
        ("fp-buildid-mmap", 1282, (739, 375, 125)),
        ("dwarf", 1063, (594, 293, 99)),
        ("thumb-dwarf", 504, (285, 142, 43)),
    ],
)
def test_the_three_stacks(store, name, samples, split):
    stacks = folded(recording(name), "--store", store)
    assert (stacks.total(), stacks.split()) == (samples, split)
    assert not [stack for stack in stacks if ";now;" in stack and "stage_" in stack]
    assert "lack callers" not in stacks.messages


def test_lines(store):
    report = json.loads(oetrace("report", recording("fp"), "--store", store, "--format", "json").stdout)
    lines = {f["function"]: f"{f['file'].rpartition('/')[2]}:{f['line']}" for f in report["functions"] if f["file"]}
    expected = {
        "mix_inner": "plugin.cpp:4",
        "mix_outer": "plugin.cpp:8",
        "plugin_hot": "plugin.cpp:12",
        "dispatch": "main.cpp:18",
        "app::stage_a": "main.cpp:20",
        "dsp::crc_leaf": "libwork.cpp:11",
    }
    assert {name: lines[name] for name in expected} == expected


def test_thumb_stacks_reach_main(store):
    assert folded(recording("thumb-dwarf"), "--store", store).through("main") == 471


def test_dwarf_stacks_reach_main_at_least_as_often_as_with_perf(store_with_libc):
    reference = lzma.decompress((DATA / "dwarf.reference.folded.xz").read_bytes()).decode()
    by_perf = sum(int(line.split()[-1]) for line in reference.splitlines() if ";main;" in line)
    assert folded(recording("dwarf"), "--store", store_with_libc).through("main") >= max(by_perf, 1012)


def test_a_large_recording(store):
    stacks = folded(recording("big-dwarf"), "--store", store)
    assert stacks.total() == 41918
    assert [100 * count / sum(stacks.split()) for count in stacks.split()] == pytest.approx([60, 30, 10], abs=2)


def test_without_build_ids_nothing_is_named_by_path(store):
    stacks = folded(recording("dwarf-zstd"), "--store", store)
    assert stacks.total() == 297
    assert all(re.fullmatch(r"\S+\+0x[0-9a-f]+", frame) for stack in stacks for frame in stack.split(";")[1:])
    assert re.search("plugin.so.*no Build ID.*--image MANIFEST", stacks.messages)


def test_without_build_ids_the_manifest_says_what_ran(store):
    (manifest,) = (store / "manifests").iterdir()
    assert folded(recording("dwarf-zstd"), "--image", manifest).split() == (158, 77, 27)


def test_a_walk_without_frame_pointers_is_reported(store):
    stacks = folded(recording("nofp-fp"), "--store", store)
    leaves = tuple(map(stacks.ending, ("mix_inner", "dsp::crc_leaf", "app::local_leaf")))
    assert (stacks.total(), leaves) == (780, (453, 224, 77))
    assert re.search('lack callers.*plugin.so.*--unwind dwarf.*TRACING_UNWIND = "frame-pointers"', stacks.messages)


def test_a_vdso_without_unwind_tables(store_with_libc):
    stacks = folded(recording("vdso-dwarf"), "--image", store_with_libc)
    assert (stacks.total(), stacks.ending("main;app::run_vdso;clock_gettime;__kernel_clock_gettime")) == (464, 434)


def test_kernel_names_from_kallsyms(store):
    arguments = recording("sys-fp"), "--store", store, "--kallsyms", DATA / "kallsyms.xz"
    report = json.loads(oetrace("report", *arguments, "--format", "json").stdout)
    unnamed = {entry["module"]: entry["frames"] for entry in report["coverage"]["unnamed"]}
    assert report["total"] == 2565
    assert unnamed["[unknown]"] == 3
    assert "[kernel]" not in unnamed
    assert folded(*arguments).through("invoke_syscall;__arm64_sys_read;ksys_read;vfs_read") > 200


def test_kallsyms_of_another_boot_names_nothing(store):
    stacks = folded(recording("offcpu-fp-buildid-mmap"), "--store", store, "--kallsyms", DATA / "kallsyms.xz")
    assert stacks.through("schedule") == 0
    assert "another kernel or another boot" in stacks.messages


def test_perfetto_samples(store):
    stacks = folded(DATA / "cpu.pftrace", "--store", store)
    assert stacks == {f"wl;{STACK_A}": 200, f"wl;{STACK_B}": 100}


def test_perfetto_heap_at_its_peak(store):
    stacks = folded(DATA / "heap.pftrace", "--store", store)
    assert (stacks.total(), stacks.ending("app::heap_grow;dsp::alloc_frame")) == (16787216, 16777216)


@pytest.mark.parametrize(
    ("name", "samples"),
    [
        ("armv7.perf.data", 700),
        ("arm64_branch_stack.perf.data", 5),
        ("x86_64_callgraph.perf.data", 1768),
        ("arm64_simpleperf_callchain.perf.data", 21),
        ("forks.perf-script.txt", 561),
        ("cpu_sampling.pftrace", 742),
    ],
)
def test_public_files(name, samples):
    result = oetrace("report", outside(f"public/{name}"), "--format", "json")
    assert json.loads(result.stdout)["samples"] == samples
    assert "damaged" not in result.stderr


def test_public_scheduling():
    assert "over 15267 context switches" in oetrace("report", outside("public/sched_arm64.pftrace")).stdout
    assert "over 24698 context" in oetrace("report", outside("public/cpu_sampling.pftrace"), "--view", "sched").stdout
