"""Run a command in a fork of a process that has imported the tool. Imports are most of a small command's time."""

import atexit
import multiprocessing
import os
import pkgutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import oetrace
from oetrace.cli.main import main


@cache
def _server():
    context = multiprocessing.get_context("forkserver")
    modules = [each.name for each in pkgutil.walk_packages(oetrace.__path__, "oetrace.")]
    modules.remove("oetrace.__main__")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    context.set_forkserver_preload(["pytest", *modules])  # Each fork imports this program's main module again.
    return context


def _run_in_the_fork(words, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    try:
        sys.exit(main(words))
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without them.


def run(words, cwd=None, env=None):
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as errors:
        outputs = (output.name, errors.name)
        arguments = (words, cwd or os.getcwd(), env or dict(os.environ), outputs)
        process = _server().Process(target=_run_in_the_fork, args=arguments)
        process.start()
        try:
            process.join()
        finally:
            process.kill()  # If the test ran out of time.
        return subprocess.CompletedProcess(words, process.exitcode, *(Path(path).read_text() for path in outputs))
