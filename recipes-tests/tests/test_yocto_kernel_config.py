"""The kernel's .config depends on today's settings alone."""

import shutil
import subprocess
from pathlib import Path

import pytest

from meta_tracing import kconfig
from oetrace.store.backends.directory import DirectoryStore
from testbed import yocto

pytestmark = pytest.mark.tier("kernel")

# kernel.bbclass's own command, which starts from the .config that it finds.
FROM_ITS_CONFIG = """
TMPDIR = "${TOPDIR}/tmp-config"
KERNEL_CONFIG_COMMAND:forcevariable = "oe_runmake_call -C ${S} O=${B} olddefconfig"
"""
UNHOOKED = 'INHERIT:remove = "tracing"\n'
NARROW = 'TRACING_KERNEL_FEATURES = "crashes"\n'


class Kernel:
    def __init__(self, build, conf):
        self.build, self.conf = build, conf

    def run(self, task, conf=""):
        return self.build.bitbake("-c", task, "virtual/kernel", conf=self.conf + conf)

    def configure(self, conf=""):
        """The .config, and what BitBake said."""
        result = self.run("configure", conf)
        assert result.returncode == 0, result.stdout[-4000:]
        return kconfig.read_config(self.directory / ".config"), result.stdout

    @property
    def directory(self):
        configs = self.build.folder.glob("tmp-config/work/*/linux-*/*/linux-*/.config")
        (directory,) = {
            path.parent for path in [*configs, *self.build.folder.glob("tmp-config/work/*/*/*/build/.config")]
        }
        return directory


@pytest.fixture(scope="module")
def clean(lazy_build):
    shutil.rmtree(lazy_build.folder / "tmp-config", ignore_errors=True)
    return Kernel(lazy_build, FROM_ITS_CONFIG).configure(UNHOOKED)[0]


@pytest.fixture
def kernel(lazy_build, clean):
    return Kernel(lazy_build, FROM_ITS_CONFIG)


def test_fewer_groups_leave_what_a_clean_build_of_them_has(kernel):
    narrow, _ = kernel.configure(NARROW)
    assert kernel.configure()[0]["UPROBE_EVENTS"] == "y"
    assert kernel.configure(NARROW)[0] == narrow
    assert "UPROBE_EVENTS" not in narrow


def test_a_saved_defconfig_has_none_of_our_options(kernel):
    assert kernel.run("savedefconfig").returncode == 0
    saved = kconfig.read_config(kernel.directory / "defconfig")
    assert saved["SMP" if "SMP" in saved else "MODULES"] == "y"
    assert not saved.keys() & {"FUNCTION_TRACER", "HIST_TRIGGERS"}
    assert kconfig.read_config(kernel.directory / ".config")["HIST_TRIGGERS"] == "y"


def test_a_default_group_that_the_kernel_cannot_have_is_left_out_and_a_named_one_fails(kernel):
    impossible = 'TRACING_KERNEL_REQUIRED[triggers] = "HIST_TRIGGERS KPROBES_SANITY_TEST"\n'
    config, said = kernel.configure(impossible)
    assert (config["HIST_TRIGGERS"], config["UPROBE_EVENTS"]) == ("n", "y")
    assert said.count("WARNING: linux-") == 1, said
    assert 'TRACING_KERNEL_FEATURES:remove = "triggers"' in said

    result = kernel.run("configure", impossible + 'TRACING_KERNEL_FEATURES:append = " triggers"\n')
    assert result.returncode != 0
    assert "triggers: CONFIG_KPROBES_SANITY_TEST depends on " in result.stdout, result.stdout


def test_the_options_go_with_the_whole_layer(kernel, clean):
    assert kernel.configure()[0] != clean
    assert kernel.configure('INHERIT:remove = "tracing tracing-layer"\n')[0] == clean


def test_an_external_tree_gets_its_own_config_back(lazy_build, kernel, clean, tmp_path):
    """With the user's own change, and with no local file in SRC_URI, so that no task starts the .config afresh."""
    kernel.configure(UNHOOKED)
    (source,) = lazy_build.folder.glob("tmp-config/work-shared/*/kernel-source")
    subprocess.run(["cp", "-a", "--reflink=auto", f"{source}/.", tmp_path], check=True)
    shutil.move(kernel.directory / ".config", tmp_path / ".config")
    recipe = lazy_build.variable("PREFERRED_PROVIDER_virtual/kernel")
    kernel.conf += f"""
INHERIT += "externalsrc"
EXTERNALSRC:pn-{recipe} = "{tmp_path}"
SRC_URI:pn-{recipe} = ""
SRCTREECOVEREDTASKS:append:pn-{recipe} = " do_kernel_configme do_kernel_configcheck"
"""
    hooked, _ = kernel.configure()
    assert hooked["UPROBE_EVENTS"] == "y"
    kconfig.write_config(kernel.directory / ".config", hooked | {"DEFAULT_HOSTNAME": '"edited"'})
    assert kernel.configure(UNHOOKED)[0] == clean | {"DEFAULT_HOSTNAME": '"edited"'}


def test_the_changed_options_are_deployed(build):
    groups, *changes = Path(build.deploy_folder, "kernel-symbols/changed-options.txt").read_text().splitlines()
    assert groups == "Groups: crashes debug-info ftrace function-graph lttng perf probes triggers"
    assert "CONFIG_HIST_TRIGGERS: n -> y" in changes
    assert not any(line.startswith(("CONFIG_SMP:", "CONFIG_MODULES:")) for line in changes)


def test_a_kernel_that_is_deployed_into_a_subdirectory_is_found(build):
    image = "tracing-test-vendorfs"
    conf = yocto.NO_HISTORY + 'KERNEL_CLASSES:append = " tracing-test-deploy-apart"\n'
    try:
        build.tasks_run_by(image, conf=conf)
        assert not (build.deploy_folder / "kernel-symbols").exists()
        (manifest,) = DirectoryStore(build.deploy_folder / f"{image}-{build.machine_name}.rootfs.symbols").manifests()
    finally:
        build.tasks_run_by("-c", "deploy", "virtual/kernel")
    assert manifest.kernel.quality == "dwarf"
    assert len(manifest.kernel.vdsos) > 0
    assert manifest.notes == []
