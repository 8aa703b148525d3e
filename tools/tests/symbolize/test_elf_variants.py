"""Every way of building a program that is known to have given someone wrong names."""

import lzma
import os
import shutil
import socket
import subprocess
import sys

import pytest

from oetrace.api import open_store
from support import binaries, needs
from support.binaries import AARCH64, ARM, TRIPLETS, X86_64, compiled, run
from support.commands import OETRACE, oetrace, refusal


def frames(store, program, address):
    found = open_store(store).symbolize(binaries.build_id(program), address)
    return [(name, file and file.rpartition("/")[2], line) for name, file, line in found]


def assert_agrees_with_llvm(store, program, reference=None):
    symbols = binaries.symbols(reference or program)
    addresses = "".join(f"{a:#x}\n" for name in ("leaf", "middle", "main") for a in symbols[name])
    expected = run("llvm-symbolizer", "--output-style=LLVM", "-e", reference or program, input=addresses)
    found = oetrace("symbolize", "--store", store, binaries.build_id(program), input=addresses).stdout
    assert found.splitlines() == [line.replace("/./", "/").rsplit(":", 1)[0] for line in expected.splitlines()]
    assert "twice" in found


@pytest.mark.parametrize("triplet", TRIPLETS)
@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5 -no-pie"])
def test_dwarf_versions_and_architectures(tmp_path, stored, triplet, flags):
    program = compiled(tmp_path, flags, triplet)
    assert_agrees_with_llvm(stored(program), program)


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(tmp_path, stored, method):
    program = compiled(tmp_path)
    run(f"{AARCH64}-objcopy", f"--compress-debug-sections={method}", program, tmp_path / "small")
    assert_agrees_with_llvm(stored(tmp_path / "small"), program)


@pytest.mark.parametrize("has_unstrip", [True, False])
@pytest.mark.parametrize("step", [1, -1])
def test_split_files_in_either_order(tmp_path, has_unstrip, step):
    program = compiled(tmp_path, "-g -Wl,-z,separate-code")
    for path in binaries.split(program)[::step]:
        oetrace("store", "add", tmp_path / "store", path, env=os.environ | ({} if has_unstrip else {"PATH": "/absent"}))
    assert_agrees_with_llvm(tmp_path / "store", program)


@pytest.mark.parametrize("triplet", [AARCH64, ARM])
def test_a_symbol_table_alone_has_no_thumb_bits_or_mapping_symbols(tmp_path, stored, triplet):
    program = compiled(tmp_path, "-g0", triplet)
    store = stored(program)
    for name in ("leaf", "middle", "main"):
        for address in binaries.symbols(program)[name]:
            assert frames(store, program, address) == [(name, None, None)]


def test_a_stripped_file_names_only_what_it_exports(tmp_path, stored):
    program = compiled(tmp_path, "-shared -fPIC")
    store, symbols = stored(binaries.split(program)[0]), binaries.symbols(program)
    assert frames(store, program, symbols["middle"].start) == [("middle", None, None)]
    arguments = "symbolize", "--store", store, binaries.build_id(program), hex(symbols["leaf"].start)
    result = oetrace(*arguments, status=1)
    assert result.stdout == "??\n??:0\n\n"
    assert "only a stripped copy" in result.stderr


def test_minidebuginfo(tmp_path, stored):
    program = compiled(tmp_path, "-g -shared -fPIC")
    stripped, debug = binaries.split(program)
    run(f"{AARCH64}-objcopy", "--strip-all", "--keep-symbol=leaf", debug)
    (tmp_path / "mini.xz").write_bytes(lzma.compress(debug.read_bytes()))
    run(f"{AARCH64}-objcopy", "--add-section", f".gnu_debugdata={tmp_path}/mini.xz", stripped)
    for name in ("leaf", "middle"):
        assert frames(stored(stripped), program, binaries.symbols(program)[name].start) == [(name, None, None)]


def assert_outer_function_with_reason(store, program, reason):
    address = hex(binaries.symbols(program)["leaf"].start)
    result = oetrace("symbolize", "--store", store, binaries.build_id(program), address)
    assert result.stdout.splitlines()[:-1:2] == ["leaf"]
    assert reason in result.stderr


def test_dwz_without_its_shared_file(tmp_path, stored):
    first, second = (compiled(tmp_path / name, f"-gdwarf-4 -Dmiddle={name}", X86_64) for name in ("one", "two"))
    run("dwz", "-m", tmp_path / "shared", first, second)
    (tmp_path / "shared").unlink()
    assert_outer_function_with_reason(stored(first), first, "dwz")


@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf_without_its_dwo_files(tmp_path, stored, version):
    program = compiled(tmp_path, f"-gdwarf-{version} -gsplit-dwarf")
    next(tmp_path.glob("*.dwo")).unlink()
    assert_outer_function_with_reason(stored(program), program, "-gsplit-dwarf")


def test_short_long_and_padded_build_ids(tmp_path, stored):
    short, long = "0123456789abcdef", "ab" * 32
    styles = {"md5": "md5", "short": f"0x{short}", "zeros": f"0x{short}{'0' * 24}", "long": f"0x{long}"}
    programs = {
        name: compiled(tmp_path / name, f"-g -Dmiddle=in_{name} -Wl,--build-id={s}") for name, s in styles.items()
    }
    store = open_store(stored(*programs.values()))
    as_recorded = {"md5": binaries.build_id(programs["md5"]) + "0" * 8, "short": short, "long": long[:40]}
    for name, build_id in {**as_recorded, "zeros": short + "0" * 24}.items():
        address = binaries.symbols(programs[name])[f"in_{name}"].start
        assert store.symbolize(build_id, address)[-1].function == f"in_{name}"


def test_a_file_without_a_build_id_is_refused_with_the_fix(tmp_path):
    result = oetrace("store", "add", tmp_path / "store", compiled(tmp_path, "-Wl,--build-id=none"), status=1)
    assert "-Wl,--build-id" in result.stderr


def test_a_file_under_the_wrong_id_is_not_believed(tmp_path, stored):
    first, second = compiled(tmp_path / "1"), compiled(tmp_path / "2", "-g -Dmiddle=centre")
    store, build_id = stored(first), binaries.build_id(first)
    shutil.copyfile(second, open_store(store).find(build_id))
    assert "is not what its name says" in refusal("symbolize", "--store", store, build_id, "0x700", status=1)


@pytest.mark.parametrize(
    ("triplet", "flags"), [*((t, "") for t in TRIPLETS), (X86_64, "-fcf-protection -Wl,-z,ibtplt")]
)
def test_plt_stubs(tmp_path, stored, triplet, flags):
    program = compiled(tmp_path, f"-g {flags}", triplet)
    listing = run(f"{triplet}-objdump", "-d", program).splitlines()
    stubs = {line.split()[1].strip("<>:"): int(line.split()[0], 16) for line in listing if line.endswith("@plt>:")}
    for name in ("puts@plt", "putchar@plt"):
        assert frames(stored(program), program, stubs[name] + 4) == [(name, None, None)]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Python 3.11")
def test_rust(tmp_path, stored):
    needs.program("rustc")
    source = "mod dsp { #[inline(never)] pub fn mix() { std::process::exit(3) } }\nfn main() { dsp::mix() }\n"
    (tmp_path / "app.rs").write_text(source)
    run("rustc", "-g", "-Cprefer-dynamic", "-Clink-arg=-Wl,--build-id", "app.rs", cwd=tmp_path)
    (code,) = (addresses for name, addresses in binaries.symbols(tmp_path / "app").items() if "3dsp3mix" in name)
    assert frames(stored(tmp_path / "app"), tmp_path / "app", code.start) == [("app::dsp::mix", "app.rs", 1)]


def test_assembly_without_sizes(tmp_path, stored):
    source = (
        ".text\n.globl outer\n.type outer,%function\nouter: nop\nlabel: nop\n.size outer,.-outer\nnop\nbare: nop\nnop"
    )
    program = compiled(tmp_path, "-nostdlib -shared", source=source + "\n", suffix=".s")
    start = binaries.symbols(program)["outer"].start
    names = [[frame[0] for frame in frames(stored(program), program, start + offset)] for offset in range(0, 24, 4)]
    assert names == [["outer"], ["outer"], [], ["bare"], ["bare"], []]


def test_no_server_is_asked(tmp_path):
    stripped, _ = binaries.split(compiled(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment = os.environ | {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"}
        oetrace("store", "add", tmp_path / "store", stripped.parent, env=environment)
        oetrace("symbolize", "--store", tmp_path / "store", binaries.build_id(stripped), "1", env=environment, status=1)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, stored, monkeypatch):
    program = compiled(tmp_path)
    store = stored(program)
    before = sorted(store.rglob("*"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert_agrees_with_llvm(store, program)
    (cached,) = (tmp_path / "cache/oetrace").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9])
    assert_agrees_with_llvm(store, program)
    monkeypatch.setenv("XDG_CACHE_HOME", str(program))
    assert_agrees_with_llvm(store, program)
    assert sorted(store.rglob("*")) == before


def test_a_script_gets_each_answer_before_it_asks_again(tmp_path, stored):
    program = compiled(tmp_path)
    command = [*OETRACE, "symbolize", "--store", stored(program), binaries.build_id(program).upper()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for name in ("main", "middle"):
            print(f"{binaries.symbols(program)[name].start:x}", file=process.stdin, flush=True)
            assert next(zip(*[process.stdout] * 3, strict=True))[0] == f"{name}\n"
    assert process.returncode == 0


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5 -gz"])
def test_assembly_without_a_function_in_the_dwarf_has_its_lines(tmp_path, stored, flags):
    source = ".text\n.globl main\nmain:\n\tnop\n\tret\n"
    program = compiled(tmp_path, flags, source=source, suffix=".S")
    start = int(next(row for row in run("llvm-nm", program).splitlines() if row.endswith(" main")).split()[0], 16)
    for _ in ("cold", "cached"):
        assert [frames(stored(program), program, start + step) for step in (0, 4)] == [
            [("main", "t.S", n)] for n in (4, 5)
        ]
