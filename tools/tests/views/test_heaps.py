"""Programs that heaptrack records on this machine, and what is said of a heap."""

import re
import zipfile

import pytest

from support.binaries import run
from support.commands import folded, oetrace, report
from support.samples import DATA, heap_dump, outside

HOST = """#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        void *plugin = dlopen(words[i], RTLD_NOW);
        void (*run)(void) = dlsym(plugin, "run");
        printf("%p\\n", run);
        run();
        dlclose(plugin);
    }
}
"""
PLUGIN = """#include <stdlib.h>
void *volatile kept;
static void NAME(void) { kept = malloc(SIZE); }
void run(void) { NAME(); }
"""
CXX_LIBRARY = 'char *volatile kept;\nextern "C" void run() { kept = new char[500]; }\n'


def built(folder, name, source, *flags, compiler="gcc"):
    run(compiler, "-g", "-o", name, "-x", "c++" if compiler == "g++" else "c", "-", *flags, input=source, cwd=folder)
    return folder / name


def recorded(folder, *command):
    result = oetrace("record", "heap", "-o", folder / "heap.oetrace", "--", *command)
    return folder / "heap.oetrace", result.stdout


def test_two_plugins_at_one_address(tmp_path, stored):
    sizes = {"audio_work": 100000, "video_work": 700000}
    plugins = [
        built(tmp_path, name, PLUGIN, "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}")
        for name, size in sizes.items()
    ]
    host = built(tmp_path, "host", HOST)
    recording, addresses = recorded(tmp_path, host, *plugins)
    assert len(set(addresses.split())) == 1
    leaks = folded(recording, "--store", stored(host, *plugins), "--heap", "leaks")
    assert {name: leaks.ending(f"main;run;{name}") for name in sizes} == sizes
    assert "libheaptrack" not in "".join(leaks)


@pytest.mark.parametrize("uses_cxx", [False, True])
def test_the_pool_of_libstdcxx_is_the_recorders_unless_the_program_needs_it(tmp_path, stored, uses_cxx):
    source, compiler = (CXX_LIBRARY, "g++") if uses_cxx else (PLUGIN, "gcc")
    library = built(tmp_path, "librun.so", source, "-shared", "-fPIC", "-DNAME=work", "-DSIZE=500", compiler=compiler)
    program = built(tmp_path, "t", "void run(void);\nint main(void) { run(); }", "-x", "none", library)
    stacks = folded(recorded(tmp_path, program)[0], "--store", stored(program, library))
    assert (stacks.ending("[recorder]") > 70000, stacks.through("main;run")) == (not uses_cxx, 500)


def test_the_recorders_memory_is_no_leak(store):
    (heap,) = report(DATA / "heaptrack.raw.gz", "--image", store)["heaps"]
    assert heap["end_bytes"] == sum(stack["weight"] for stack in heap["leaks"]) == 107834
    assert folded(DATA / "heaptrack.raw.gz").ending("[recorder]") == 73728
    by_lttng = folded(DATA / "lttng-ust.tar.xz", "--heap", "allocated")
    assert "liblttng" not in "".join(by_lttng)
    assert by_lttng.ending("[recorder]") == 125345


def test_against_heaptrack_print(tmp_path, stored):
    source = """#include <map>
        #include <string>
        #include <vector>
        std::map<int, std::string> *kept;
        int main() {
            std::vector<std::vector<int>> rows;
            for (int i = 0; i < 300; i++) rows.emplace_back(i * 37 % 1000);
            kept = new std::map<int, std::string>;
            for (int i = 0; i < 50; i++) (*kept)[i] = std::string(100 + i, 'x');
        }
    """
    program = built(tmp_path, "t", source, "-O1", compiler="g++")
    recording, _ = recorded(tmp_path, program)
    raw = zipfile.ZipFile(recording).read("heaptrack.raw").decode()
    (tmp_path / "interpreted").write_text(run("/usr/lib/heaptrack/libexec/heaptrack_interpret", input=raw))
    (heap,) = report(recording, "--store", stored(program))["heaps"]
    ours = {"allocations": heap["allocations"], "peak": heap["peak_bytes"], "leaked": heap["end_bytes"]}
    for cost, total in ours.items():
        options = ["--flamegraph-cost-type", cost, "--print-flamegraph", tmp_path / cost]
        run("heaptrack_print", "--disable-builtin-suppressions", *options, tmp_path / "interpreted")
        assert sum(int(line.split()[-1]) for line in (tmp_path / cost).read_text().splitlines()) == total, cost


def test_a_comparison_of_heaps_is_in_bytes(tmp_path):
    for number in (1, 10):
        (tmp_path / f"{number}.pb").write_bytes(heap_dump(number))
    arguments = "--diff", tmp_path / "1.pb", tmp_path / "10.pb"
    first_row = oetrace("report", *arguments).stdout.partition("function\n")[2].splitlines()[0]
    assert first_row.split()[:8] == ["+113", "%", "+8,912,896", "B", "7,864,320", "B", "16,777,216", "B"]
    found = report(*arguments)
    assert found["is_absolute"] is True
    assert found["functions"][0]["function"] == "dsp::alloc_frame(unsigned long)"


def test_the_answer_names_the_tables_first_row():
    path = outside("public/go_heap.pb.gz")
    text = oetrace("report", path).stdout
    first_row = re.search(r"Live at the peak\n.*\n +1,848,496 +(\S+ %) .*? (compress/flate.NewWriter)", text)
    assert "{} of it from {}".format(*first_row.groups()) in text.partition("\n")[0]


@pytest.mark.parametrize(("version", "written"), [(2, 0x1105), (3, 0x1104)])
def test_a_return_address_in_thumb_code_is_looked_up_inside_the_call(tmp_path, version, written):
    """The call ends at 0x1104. From its format 3 on, heaptrack has subtracted one."""
    module = "m /lib/a.so 1000 0 1000" if version == 2 else "m 9 /lib/a.so 1000 0 1000"
    (tmp_path / "raw").write_text(f"v 10200 {version}\n{module}\nt {written:x} 0\n+ 10 1 5000\n")
    assert folded(tmp_path / "raw").ending("a.so+0x103") == 16
