import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from oetrace import api
from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from support import needs
from support.binaries import run
from support.dying import CPP, GO, PROGRAMS, RUST, compile_to, crash_in
from testbed import musl


class Build:
    """A program that runs here, and a store with it and its libraries as they are shipped."""

    def __init__(self, program, libraries):
        self.program, self.store_path = program, program.with_name("store")
        writer = StoreWriter(self.store_path)
        for path in (program, *libraries):
            ingest.add_path(writer, Path(path).resolve(), ingest.Tally())
        self.store = api.open_store(self.store_path)

    def core(self, how):
        folder = self.program.with_name(how)
        if not folder.exists():
            folder.mkdir()
            script = 'ulimit -c unlimited; ulimit -s 512; exec "$0" "$1"'
            environment = {"GOTRACEBACK": "crash"}
            subprocess.run(["/bin/sh", "-c", script, self.program, how], cwd=folder, env=environment, timeout=60)
        (core,) = folder.glob("core*")
        return core

    def crash(self, how, **options):
        return crash_in(self.core(how), self.store, **options)


def _compile(program, source, flags, musl_gcc):
    shims = PROGRAMS / "glibc_shims.c"
    if source.suffix == ".c":
        compile_to(program, source, *flags, compiler=musl_gcc)
    elif source == CPP and musl_gcc:
        compiled = compile_to(program.with_suffix(".o"), CPP, "-c")
        library = run("g++", "-print-file-name=libstdc++.a").strip()
        compile_to(
            program, shims, compiled, library, "-Wl,--eh-frame-hdr,-u,__cxa_pure_virtual", *flags, compiler=musl_gcc
        )
    elif source.suffix == ".cpp":
        compile_to(program, source, *flags)
    elif source == GO:
        linking = [f"-ldflags=-linkmode=external -extld={musl_gcc or 'gcc'} -extldflags={flags[0]}"] if flags else []
        run("go", "build", *linking, "-o", program, GO, env={**os.environ, "CGO_ENABLED": str(len(linking))})
    else:
        options = ["-Ctarget-feature=+crt-static"] if "-static" in flags else []
        if musl_gcc:
            compiled = compile_to(program.with_suffix(".o"), shims, "-c", compiler=musl_gcc)
            options += [f"-Clinker={musl_gcc}", "-Crelocation-model=static", f"-Clink-args={compiled} -lc"]
        run("rustc", "-g", "-O", "-Cpanic=abort", "-Clink-arg=-Wl,--build-id", *options, RUST, "-o", program)


@pytest.fixture(scope="session")
def musl_prefix():
    return musl.installed()


@pytest.fixture(scope="session")
def build(request, tmp_path_factory):
    """Takes a source, a C library and the compiler's flags."""
    if os.uname().machine != "x86_64" or Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("needs an x86-64 machine whose kernel.core_pattern is 'core'")

    @cache
    def built(source, library="glibc", *flags):
        if source == RUST:
            needs.program("rustc")
        program = tmp_path_factory.mktemp(source.stem) / source.stem
        if library == "musl":
            prefix = request.getfixturevalue("musl_prefix")
            _compile(program, source, flags, prefix / "bin/musl-gcc")
            return Build(program, [prefix / "lib/libc.so"])
        _compile(program, source, flags, None)
        is_plain = source.suffix in (".c", ".go")
        names = ["libc.so.6", "libm.so.6"] if is_plain else ["libc.so.6", "libgcc_s.so.1", "libstdc++.so.6"]
        is_dynamic = "-static" not in flags
        return Build(program, [run("gcc", f"-print-file-name={name}").strip() for name in names if is_dynamic])

    return built
