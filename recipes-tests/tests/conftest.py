import shutil
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import folded, oetrace, report
from support.planted import planted_on
from testbed import debian_guest, qemu, workload, yocto
from testbed.machines import DEBIAN_MACHINES, Machine

_numbers = count()


class Device(NamedTuple):
    """A guest that runs, with the workload at /usr/bin/wl and with the store of what it was built from."""

    name: str
    machine: Machine
    guest: qemu.Guest
    store: Path
    folder: Path

    def new_path(self, suffix=".oetrace"):
        return self.folder / f"{next(_numbers)}{suffix}"

    def record(self, *arguments, recipe="cpu"):
        path = self.new_path()
        oetrace("record", recipe, *self.guest.record_options, "-o", path, *arguments)
        return path

    def folded(self, recording, *arguments):
        return folded(recording, "--store", self.store, *arguments)

    def report(self, recording, *arguments):
        found = report(recording, "--store", self.store, *arguments)
        print({key: found.get(key) for key in ("answer", "warnings", "gaps")})  # pytest shows it if the test fails.
        return found

    def find_planted(self, recipe, *options):
        """Records the workload and checks the answer. Returns the recording and its report."""
        arguments, check = planted_on(self.machine.name)[recipe]
        recording = self.record(*options, *arguments, recipe=recipe)
        check(found := self.report(recording))
        return recording, found

    def leftovers(self):
        """Our folders, and the processes that a recording starts."""
        pattern = "[s]upervisor.sh|[t]race_pipe|[p]erf record|[t]raced|[l]ttng-|[s]leep (99999|2000)"
        processes = f"for p in /proc/[0-9]*; do tr '\\0' ' ' <$p/cmdline; echo; done 2>/dev/null | grep -E '{pattern}'"
        return self.guest.run(f"ls -d /tmp/oetrace-* 2>/dev/null; {processes}; :").splitlines()

    def has_musl(self):
        return bool(self.guest.run("ls /lib/ld-musl-* 2>/dev/null; :"))

    def install(self, folder):
        workload.install(self.machine, folder, self.store, self.guest, f"/opt/{folder.name}")
        return f"/opt/{folder.name}"


class LazyBuild(yocto.Build):
    """Builds an image when a test first wants it: the larger one costs a further half hour."""

    def __init__(self, kas_files):
        super().__init__(kas_files)
        self.built_images = set()

    def image(self, name):
        if name not in self.built_images:
            self.tasks_run_by(name)
            self.built_images.add(name)
        return super().image(name)


@pytest.fixture(scope="session")
def kas_files(request):
    kas_files, tier = map(request.config.getoption, ("--kas", "--tier"))
    if not kas_files and not tier:
        pytest.skip("needs the upstream layers and a Yocto build: run scripts/test --tier NAME")
    return kas_files or "kas/qemuarm64.yml"


@pytest.fixture(scope="session")
def lazy_build(kas_files):
    return LazyBuild(f"{kas_files}:kas/tests.yml")


@pytest.fixture(scope="session")
def blackbox_build(kas_files):
    return LazyBuild(f"{kas_files}:kas/tests.yml:kas/blackbox.yml")


@pytest.fixture(scope="session")
def build(lazy_build):
    """With the smallest test image built."""
    lazy_build.image("tracing-test-image-minimal")
    return lazy_build


@pytest.fixture(scope="session")
def debian_image(tmp_path_factory):
    return cache(lambda machine: debian_guest.assemble(machine, tmp_path_factory.mktemp(machine.name)))


@pytest.fixture(scope="session")
def boot(request, tmp_path_factory, debian_image):
    """Takes the name of a Debian architecture, or of a Yocto image."""

    @contextmanager
    def booted(name, kernel=None, **options):
        build = None if name in DEBIAN_MACHINES else request.getfixturevalue("lazy_build")
        machine, folder = build.machine if build else DEBIAN_MACHINES[name], tmp_path_factory.mktemp(name)
        image = build.image(name) if build else debian_image(machine)
        with qemu.boot(machine, kernel or image.kernel, image.root, folder / "console.log", **options) as guest:
            # Tests add their own programs to the store, and a build's must stay as BitBake made it.
            store = shutil.copytree(image.store, folder / "store", symlinks=True) if build else image.store
            device = Device(name, machine, guest, store, folder)
            if name in DEBIAN_MACHINES:
                guest.run(f"ln -s {device.install(workload.build(machine, folder / 'workload'))}/wl /usr/bin/wl")
                guest.run(f"cp {device.install(workload.build_controller(machine, folder / 'questions'))}/* /usr/bin")
            yield device
        (folder / "console.log").rename(folder.with_suffix(".log"))  # It tells why a guest died.
        shutil.rmtree(folder)

    return booted


@pytest.fixture(scope="session")
def shared_guests(boot):
    """For the files whose tests leave a guest as they found it."""
    with ExitStack() as running:
        yield cache(lambda name: running.enter_context(boot(name)))


@pytest.fixture(scope="module")
def device(request, boot, shared_guests):
    if request.node.get_closest_marker("shares_guests"):
        yield shared_guests(request.param)
    else:
        with boot(request.param) as device:
            yield device
