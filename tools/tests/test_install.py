"""The package as users install it, away from the checkout."""

import shutil
import sys

import pytest

from support import manual, needs
from support.binaries import run
from support.commands import folded, oetrace
from support.samples import recording
from testbed import CHECKOUT, TestbedError, conda

pytestmark = pytest.mark.slow

OLDEST, NEWEST = "3.10", "3.15"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the checkout would hold."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    for name in ("tools/oetrace", "tools/share"):
        shutil.copytree(CHECKOUT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-q", "-m", "Test"]):
        run("git", "-C", folder, *command)
    return folder


def python(version):
    try:
        return conda.installed(f"python={version}", f"python{version}")
    except TestbedError as error:
        needs.missing(str(error))


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_gives_the_known_answers(repository, root, tmp_path, monkeypatch, source, version):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    requirement = f"git+file://localhost{repository}"  # Python 3.10's pip refuses a URL without a host.
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", repository)
        requirement = next(tmp_path.glob("oetrace-*.whl")).as_uri()
    run(python(version), "-m", "venv", "venv")
    run("venv/bin/pip", "install", "-q", "--no-compile", f"oetrace[sql] @ {requirement}")
    program = [tmp_path / "venv/bin/oetrace"]
    manual.follow_the_tutorial(tmp_path, program)
    oetrace("store", "add", "store", root, program=program)
    assert folded(recording("fp"), "--store", "store", program=program).split() == (596, 285, 100)
    assert folded(recording("fp-buildid-mmap"), "--store", "store", program=program).split() == (739, 375, 125)
    for name in ("report.html", "bundle.tar"):
        oetrace("report", recording("fp"), "--store", "store", "-o", name, program=program)
        assert b"mix_inner" in (tmp_path / name).read_bytes()
    assert (tmp_path / "venv/share/man/man1/oetrace.1").exists()
    shutil.rmtree("venv")
