"""Whatever ships has its symbols: bundles of partitions, updates, SDKs and the production image."""

import re
from pathlib import Path

import pytest

from oetrace.store.opening import open_store
from support.binaries import run
from support.commands import by_name, folded, functions, oetrace, report
from testbed import CHECKOUT, qemu, workload

pytestmark = pytest.mark.tier("products")

ROOTFS, VENDORFS = "tracing-test-image-minimal", "tracing-test-vendorfs"
WITHOUT_RM_WORK = 'INHERIT:remove = "rm_work"\n'
# An SDK with nothing for its host needs no C library or compiler for that.
_WITHOUT_HOST_TOOLS = """
SDK_DEPENDS:remove = "nativesdk-glibc-locale"
SDKIMAGE_LINGUAS = ""
SDK_RELOCATE_AFTER_INSTALL = "0"
INHIBIT_DEFAULT_DEPS:class-cross-canadian = "1"
TOOLCHAIN_NEED_CONFIGSITE_CACHE:forcevariable = ""
"""


def images_in(store):
    return sorted(manifest.image for manifest in open_store(store).manifests())


@pytest.fixture(scope="module")
def export(build):
    build.tasks_run_by("tracing-test-bundle", conf=WITHOUT_RM_WORK)
    return build.deploy_folder / f"tracing-test-bundle-{build.machine_name}.symbols.tar.zst"


def test_a_bundle_leaves_one_export_that_names_a_recording_from_each_image(build, export, boot, tmp_path):
    oetrace("store", "verify", export)
    assert images_in(export) == ["tracing-test-datafs", ROOTFS, VENDORFS]
    assert {*images_in(export)} <= {*images_in(build.folder / "symbols")}

    partition = build.deploy_folder / f"{VENDORFS}-{build.machine_name}.rootfs.ext4"
    run("/sbin/debugfs", "-R", f"rdump /bin {tmp_path}", partition)
    with boot(ROOTFS) as device:
        device.guest.put(tmp_path, "/vendor")
        recording = device.record("--", "sh", "-c", "/vendor/bin/app; wl cpu 10")
        stacks = folded(recording, "--store", export)
    assert stacks.through("main;draw_frame") > 0
    assert stacks.through("app::run_cpu") > 0


# rm_work removes the stamp of each task that has no sstate, so these two run again in any build of an image.
@pytest.mark.parametrize(
    ("conf", "unstamped"),
    [(WITHOUT_RM_WORK, set()), ("", {"populate_lic_deploy", "rm_work"})],
    ids=["without-rm_work", "with-rm_work"],
)
def test_a_second_run_runs_no_task(build, conf, unstamped):
    targets = ["tracing-test-bundle", "tracing-test-update"]
    build.tasks_run_by(*targets, conf=conf)
    assert {task for _, task in build.tasks_run_by(*targets, conf=conf)} <= unstamped


def test_a_history_that_was_lost_is_filled_again_and_the_update_is_left_alone(build):
    build.tasks_run_by("tracing-test-update", conf=WITHOUT_RM_WORK)
    history = build.folder / "symbols"
    oetrace("store", "prune", history, "--image", VENDORFS)
    assert build.tasks_run_by("tracing-test-update", conf=WITHOUT_RM_WORK) == {(VENDORFS, "symbol_publish")}
    assert VENDORFS in images_in(history)


def test_an_image_can_opt_out(build):
    conf = WITHOUT_RM_WORK + 'SYMBOL_STORE_ENABLE:pn-tracing-test-datafs = "0"\n'
    build.tasks_run_by("tracing-test-bundle", conf=conf)
    export = build.deploy_folder / f"tracing-test-bundle-{build.machine_name}.symbols.tar.zst"
    assert images_in(export) == [ROOTFS, VENDORFS]


def test_an_sdk_names_recordings_of_its_image(build, tmp_path):
    # The SDK's own compilers would take an hour.
    conf = f'TOOLCHAIN_HOST_TASK:pn-{VENDORFS} = "meta-environment-${{MACHINE}}"\n'
    conf += f'TOOLCHAIN_TARGET_TASK:pn-{VENDORFS} = "${{PACKAGE_INSTALL}}"\n'
    conf += _WITHOUT_HOST_TOOLS
    build.tasks_run_by("-c", "populate_sdk", VENDORFS, conf=conf)
    (installer,) = build.deploy_folder.parents[1].glob(f"sdk/*{VENDORFS}*.sh")
    run(installer, "-y", "-R", "-d", tmp_path)
    store = run("bash", "-c", f'. {tmp_path}/environment-setup-*; echo "$OETRACE_STORE"').strip()
    assert Path(store).is_relative_to(tmp_path)
    assert images_in(store) == [VENDORFS]


class TestTheProductionImage:
    NAME = "tracing-production-image"

    @pytest.fixture(scope="class")
    def key(self, lazy_build):
        """It stays, since another would build the image again."""
        if not (path := lazy_build.folder / "test-key").exists():
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
        return path

    @pytest.fixture(scope="class")
    def deployed(self, lazy_build, key):
        # The line of kas/production.yml, in a TMPDIR of its own so that its kernel does not push the other out.
        line = "require conf/tracing-production.inc"
        assert line in (CHECKOUT / "kas/production.yml").read_text()
        conf = f"""{line}
TMPDIR = "${{TOPDIR}}/tmp-production"
TRACING_SSH_KEY = "{key.with_suffix(".pub").read_text().strip()}"
"""
        lazy_build.tasks_run_by(self.NAME, conf=conf)
        return lazy_build.deploy_folder_in("tmp-production")

    @pytest.fixture(scope="class")
    def guest(self, lazy_build, deployed, key, tmp_path_factory):
        files = next(deployed.glob("*Image")), next(deployed.glob(f"{self.NAME}-*.rootfs.ext4*"))
        log = tmp_path_factory.mktemp("production") / "console.log"
        with qemu.boot(lazy_build.machine, *files, log, key=key) as guest:
            yield guest

    @pytest.fixture(scope="class")
    def export(self, deployed):
        return next(deployed.glob(f"{self.NAME}-*.symbols.tar.zst"))

    def test_it_has_no_other_tracer_no_bash_and_no_password(self, guest):
        assert guest.run("cd /sys/kernel/tracing; cat available_tracers; ls | grep probe_events; :") == "nop\n"
        assert guest.run("grep -rls '^#!.*bash' /usr /bin /etc; command -v bash eu-readelf; :") == ""
        assert set(guest.run("grep -hs ^root: /etc/shadow /etc/passwd | cut -d: -f2").splitlines()) - {"x"} == {"*"}

    @pytest.mark.parametrize(
        ("preset", "command", "function"),
        [("cpu", "sha256sum /dev/zero", "sha256_process_block"), ("blocked", "sleep 1", "sleep_for_duration")],
    )
    def test_it_records_stacks(self, guest, export, tmp_path, preset, command, function):
        oetrace("record", preset, *guest.record_options, "-d", "2", "-o", tmp_path / "r", "--", *command.split())
        assert function in functions(report(tmp_path / "r", "--store", export)["stacks"][0]["frames"])

    def test_it_records_scheduling(self, guest, tmp_path):
        oetrace("record", "sched", *guest.record_options, "-o", tmp_path / "r", "--", "sleep", "1")
        assert by_name(report(tmp_path / "r")["thread_times"])["sleep"]["sleeping"] > 0.9e9

    def test_why_names_a_busy_program(self, guest, export):
        guest.run("sha256sum /dev/zero >/dev/null 2>&1 &")
        answer = oetrace("why", *guest.record_options, "-d", "3", "--store", export).stdout.splitlines()[0]
        guest.run("killall sha256sum")
        assert re.match(r"CPU: .*sha256sum .* in sha256_process_block", answer)

    def test_its_cores_are_named(self, guest, export, tmp_path):
        core = workload.core_of(guest, "sh -c 'kill -SEGV $$'", tmp_path / "core.gz")
        assert "kill_main" in functions(report(core, "--store", export)["crashes"][0]["stacks"][0]["frames"])
