import shutil
import subprocess
import tarfile
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from oetrace.store import ingest
from oetrace.store.writer import StoreWriter
from support import needs, perfetto_engine
from support.commands import oetrace
from support.page import Page
from support.releases import build_release
from support.samples import DATA, outside
from testbed import TestbedError, browsers, workload

# Seeded and quick. A slow machine must not fail them.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """The workload's binaries, where the recorded device had them."""
    root = tmp_path_factory.mktemp("root")
    (root / "opt").mkdir()
    subprocess.run(["tar", "-xf", DATA / "workload.tar.xz", "-C", root / "opt"], check=True)
    return root


@pytest.fixture(scope="session")
def store(root, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    oetrace("store", "add", store, root, "--name", "samples")
    return store


@pytest.fixture(scope="session")
def store_with_libc(root, tmp_path_factory):
    whole = shutil.copytree(root, tmp_path_factory.mktemp("whole") / "root")
    shutil.copytree(outside("workload/libc-arm64"), whole / "usr/lib/aarch64-linux-gnu", copy_function=shutil.copyfile)
    oetrace("store", "add", whole.with_name("store"), whole, outside("recordings/vdso.so"), "--name", "samples")
    return whole.with_name("store")


@pytest.fixture
def stored(tmp_path):
    """Adds files to this test's own store, and returns the store."""

    def add(*paths):
        writer = StoreWriter(tmp_path / "store")
        for path in paths:
            ingest.add_path(writer, path, ingest.Tally())
        return tmp_path / "store"

    return add


def started(start):
    try:
        return start()
    except TestbedError as error:
        needs.missing(str(error))


@pytest.fixture(scope="session")
def browser():
    with started(browsers.headless_chromium) as driver:
        yield driver


@pytest.fixture(scope="session")
def firefox():
    with started(browsers.headless_firefox) as driver:
        yield driver


@pytest.fixture(scope="session")
def pages(store, tmp_path_factory):
    """Takes the arguments of `report`, and gives the address of its page."""

    @cache
    def page(*arguments):
        path = tmp_path_factory.mktemp("page") / "report.html"
        oetrace("report", *arguments, *([] if "--store" in arguments else ["--store", store]), "-o", path)
        return path.as_uri()

    return page


def pytest_generate_tests(metafunc):
    if "show" in metafunc.fixturenames:
        others = ["firefox"] if metafunc.definition.get_closest_marker("firefox") else []
        metafunc.parametrize("show", ["browser", *others], ids=["chromium", *others], indirect=True)


@pytest.fixture
def show(request, pages):
    """Opens the page for those arguments. It must load nothing, and its scripts must not fail."""
    page = Page(request.getfixturevalue(request.param))
    yield lambda *arguments: page.open(pages(*arguments))
    page.leave()


@pytest.fixture(scope="session")
def perfetto_ui():
    return perfetto_engine.download()


@pytest.fixture(scope="session")
def releases(root, tmp_path_factory):
    """The stores of release 1, in which `fp` was recorded, and of release 2, in which `dwarf` was."""
    variants = {"1": "a64-fp", "2": "a64-nofp"}
    return [
        build_release(root, variant, name, tmp_path_factory.mktemp("release")) for name, variant in variants.items()
    ]


@pytest.fixture
def team(releases, tmp_path):
    """A store with both."""
    writer = StoreWriter(tmp_path / "team")
    for release in releases:
        ingest.add_path(writer, shutil.copytree(release, tmp_path / "copy", symlinks=True), ingest.Tally())
        shutil.rmtree(tmp_path / "copy")
    return tmp_path / "team"


@pytest.fixture(scope="session")
def forms(tmp_path_factory):
    """What data/text-forms.sh wrote."""
    folder = tmp_path_factory.mktemp("forms")
    subprocess.run(["tar", "-xf", DATA / "text-forms.tar.xz", "-C", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def questions(tmp_path_factory):
    """Recordings of the program with the planted faults, and in store/ that program with its source."""
    folder = tmp_path_factory.mktemp("questions")
    with tarfile.open(DATA / "questions.tar.xz") as archive:
        archive.extractall(folder)
    (sources := folder / "sources/usr/src/controller").mkdir(parents=True)
    shutil.copy(workload.CONTROLLER, sources)
    oetrace("store", "add", folder / "store", folder / "controller", "--sources", folder / "sources")
    return folder


@pytest.fixture(scope="session")
def symptoms(tmp_path_factory):
    """Recordings of devices that are slow, grow or do not start, and in store/ their programs."""
    folder = tmp_path_factory.mktemp("symptoms")
    with tarfile.open(DATA / "symptoms.tar.xz") as archive:
        archive.extractall(folder)
    oetrace("store", "add", folder / "store", folder / "bin")
    return folder


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    with tarfile.open(DATA / "busy.tar.xz") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def crashes(tmp_path_factory):
    """What data/crashes.py and data/kernel-logs.sh wrote, and in store/ the program and the module as release 1."""
    folder = tmp_path_factory.mktemp("crashes")
    for name in ("crashes.tar.xz", "kernel-logs.tar.xz"):
        subprocess.run(["tar", "-xf", DATA / name, "-C", folder], check=True)
    for name, place in [("crasher", "root/usr/bin"), ("fault.ko", "root/lib/modules/6.18.15")]:
        (folder / place).mkdir(parents=True)
        shutil.copy(folder / name, folder / place)
    (sources := folder / "sources/usr/src/crasher").mkdir(parents=True)
    shutil.copy(workload.CRASHER, sources)
    naming = ["--name", "product", "--release", "1", "--sources", folder / "sources"]
    oetrace("store", "add", folder / "store", folder / "root", *naming)
    return folder
