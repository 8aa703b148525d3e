"""What the recorder takes out of an engine's output, and what it makes of the folder on the device."""

import json
import lzma
import struct
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oetrace.base.errors import OetraceError
from oetrace.codecs import device_folder, ending, kernel_counters
from oetrace.messages.perfetto import protos
from oetrace.record.engines import kernel_symbols, perf_output, perfetto_output
from oetrace.symbolize.kallsyms import Kallsyms
from support.commands import folded
from support.samples import DATA, recording


def unpacked(name, folder):
    (path := folder / "perf.data").write_bytes(lzma.decompress(recording(name).read_bytes()))
    return path


@pytest.mark.parametrize("name", ["dwarf", "thumb-dwarf"])
def test_stack_dumps_lose_the_environment_and_no_frame(tmp_path, store, name):
    path = unpacked(name, tmp_path)
    assert b"PATH=" in path.read_bytes()
    perf_output.survey_and_scrub(path)
    assert b"PATH=" not in path.read_bytes()
    assert folded(path, "--store", store, "--image", store) == folded(
        recording(name), "--store", store, "--image", store
    )


def test_the_few_kernel_symbols_that_are_kept_name_the_same_and_nothing_else(tmp_path):
    path, table = unpacked("sys-fp", tmp_path), lzma.decompress((DATA / "kallsyms.xz").read_bytes())
    kept = kernel_symbols.needed_by(path, table, perf_output.survey_and_scrub(path).kernel_ends)
    (tmp_path / "kept").write_bytes(kept)
    stacks = folded(path, "--kallsyms", tmp_path / "kept")
    assert stacks == folded(path, "--kallsyms", DATA / "kallsyms.xz")
    assert stacks.through("ksys_read") > 0
    assert kept.count(b"\n") < 1000 < table.count(b"\n") // 50

    whole, cut = Kallsyms(table), Kallsyms(kept)
    for address in range(whole.addresses["_stext"], whole.addresses["_etext"], 124):
        assert cut.at(address, None) in (None, whole.at(address, None))


def test_perfetto_keeps_no_arguments_of_other_processes(tmp_path):
    trace = protos.Trace()
    tree = trace.packet.add().process_tree
    tree.processes.add(pid=5, ppid=1, cmdline=["/usr/bin/broker", "--password", "hunter2" * 30], uid=7)
    tree.processes.add(pid=6, cmdline=["worker: hunter2"])
    (tmp_path / "trace").write_bytes(trace.SerializeToString())
    perfetto_output.erase_arguments(tmp_path / "trace")
    content = (tmp_path / "trace").read_bytes()
    assert b"hunter2" not in content
    first, second = protos.Trace.FromString(content).packet[0].process_tree.processes
    assert (first.pid, first.cmdline, first.uid, second.cmdline[0].strip()) == (5, ["/usr/bin/broker"], 7, "worker:")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with tarfile.open(DATA / "format-1/script-perf.oetrace") as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive if entry.isfile()}, (
            tmp_path_factory.mktemp("folder")
        )


def facts_of(folder, **changes):
    files, path = folder
    for name in device_folder.RESULTS:
        (path / name).unlink(missing_ok=True)
    for name, content in (files | changes).items():
        (path / name.replace("/", "-")).write_bytes(content)
    return device_folder.read(path, [], "it").facts


@pytest.mark.parametrize(
    ("reason", "is_finished", "sentence"),
    [
        (b"status 0\n", True, "the command ended with status 0"),
        (b"status 137\n", True, "the command ended with status 137 (SIGKILL)"),
        (b"status 137\n", False, "the recording ended, since the recorder was killed"),
        (b"status 255\n", False, "the recording ended, since perf ended by itself with status 255"),
        (b"", False, "the recording ended, since the recorder was killed"),
        (b"silence\n", True, "the recording ended, since the link to the host had fallen silent"),
    ],
)
def test_whose_status_it_is(folder, reason, is_finished, sentence):
    data = folder[0]["perf.data"]
    unfinished = data[:48] + struct.pack("Q", 0) + data[56:]
    facts = facts_of(folder, reason=reason, **{"perf.data": data if is_finished else unfinished})
    assert ending.sentence(facts).startswith(sentence)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from(device_folder.RESULTS[:-1]), st.one_of(st.binary(), st.text("status 0123456789-\n").map(str.encode))
)
def test_a_damaged_file_of_the_folder_gives_facts_or_an_error(folder, name, content):
    with suppress(OetraceError):
        facts = facts_of(folder, **{name: content})
        assert json.dumps(ending.warnings(facts))


def test_a_process_cannot_name_itself_into_another_family():
    stats = [b"5 (a) S 1 ", b"6 (x) S 5 1) R 1 ", b"7 (two) S 5 ", b"8 (grand) S 7 "]
    counters = b"".join(b"/proc/%c/stat:%s7 7 0\n" % (stat[0], stat) for stat in stats)
    assert kernel_counters.with_descendants({5}, {kernel_counters.AT_END: counters}) == {5, 7, 8}
    assert kernel_counters.with_descendants({5}, {kernel_counters.AT_END: counters}, but_for=7) == {5}
