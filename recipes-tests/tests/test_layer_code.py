"""What can be checked of the layer without BitBake."""

import sys

import pytest

from meta_tracing import (
    blackbox,
    exports,
    features,
    heap_services,
    kconfig,
    kconfig_check,
    kconfig_history,
    kernel_dwarf,
    kernel_groups,
    kernel_sources,
    tool_files,
)
from support import binaries
from support.commands import oetrace, refusal
from testbed import blackbox as testbed_blackbox
from testbed import recipes

KCONFIG = """
menuconfig FTRACE
	bool "Tracers"
	help
		depends on nothing, whatever this text says
if FTRACE
config FUNCTION_TRACER
	bool "Functions"
	depends on HAVE_FUNCTION_TRACER && (SMP || !BROKEN)
endif
config DEBUG_INFO_REDUCED
	bool
config VENDOR
	bool
	select DEBUG_INFO_REDUCED
"""


def test_options_are_merged_into_a_vendors_config(tmp_path):
    path = tmp_path / ".config"
    path.write_text('CONFIG_NAME="a=b"\n# CONFIG_FTRACE is not set\nCONFIG_DWARF4=y\nCONFIG_SPLIT=y\nCONFIG_OWN=y\n')
    kconfig.merge_into_file(path, ["FTRACE", "DWARF5|DWARF4", "SPLIT=n", "REDUCED=n"], ["OWN", "COSTLY"])
    expected = {"NAME": '"a=b"', "FTRACE": "y", "DWARF4": "y", "SPLIT": "n", "REDUCED": "n", "OWN": "y", "COSTLY": "n"}
    assert kconfig.read_config(path) == expected


def test_a_dropped_option_is_explained(tmp_path):
    (tmp_path / "Kconfig").write_text(KCONFIG)
    config = {"FTRACE": "y", "VENDOR": "y", "DEBUG_INFO_REDUCED": "y"}
    explain = kconfig_check.explainer(str(tmp_path), "arm64")
    assert [explain(request, config) for request in ("FUNCTION_TRACER", "DEBUG_INFO_REDUCED=n", "UPROBES")] == [
        "CONFIG_FUNCTION_TRACER depends on HAVE_FUNCTION_TRACER, which this configuration does not meet",
        "CONFIG_DEBUG_INFO_REDUCED must be off, but is selected by CONFIG_VENDOR",
        "CONFIG_UPROBES does not exist in this kernel",
    ]


OWN_CONFIG = "# A vendor's.\nCONFIG_SMP=y\n# CONFIG_MODULES is not set\n# CONFIG_FTRACE is not set\n"


def turn_on(build, named=(), **required):
    """In a kernel that has no HIST_TRIGGERS."""

    def settle():
        config = kconfig.read_config(build / ".config")
        config.pop("HIST_TRIGGERS", None)
        kconfig.write_config(build / ".config", config)

    groups = {
        name: {"required": each.split(), "optional": [], "named": name in named} for name, each in required.items()
    }
    (build / ".config").write_text(OWN_CONFIG)
    return kernel_groups.turn_on(
        str(build), groups, keep_off=[], only_by_name=["MODULES"], settle=settle, explain=lambda request, _: request
    )


def test_a_group_that_is_left_out_leaves_none_of_its_options(tmp_path):
    left_out = turn_on(tmp_path, perf="FTRACE", triggers="FTRACE HIST_TRIGGERS SYNTH_EVENTS", lttng="MODULES KPROBES")
    assert left_out == {
        "lttng": ["CONFIG_MODULES is off, and no default group turns it on"],
        "triggers": ["HIST_TRIGGERS"],
    }
    assert kernel_groups.list_of_changes(str(tmp_path), ["perf"]) == "Groups: perf\nCONFIG_FTRACE: n -> y\n"


def test_a_group_that_the_user_named_may_turn_modules_on(tmp_path):
    assert turn_on(tmp_path, named=["lttng"], lttng="MODULES") == {}
    assert kconfig.read_config(tmp_path / ".config")["MODULES"] == "y"


def test_the_hooks_options_are_taken_back_once(tmp_path):
    turn_on(tmp_path, perf="FTRACE PERF_EVENTS")
    kconfig_history.restore(str(tmp_path))
    assert ((tmp_path / ".config").read_text(), [path.name for path in tmp_path.iterdir()]) == (OWN_CONFIG, [".config"])
    (tmp_path / ".config").write_text("CONFIG_FTRACE=y\n")
    kconfig_history.restore(str(tmp_path))
    assert (tmp_path / ".config").read_text() == "CONFIG_FTRACE=y\n"


def test_what_the_user_changed_in_menuconfig_stays(tmp_path):
    turn_on(tmp_path, perf="FTRACE PERF_EVENTS")
    edited = kconfig.read_config(tmp_path / ".config") | {"SMP": "n", "CAN": "m"}
    kconfig.write_config(tmp_path / ".config", edited)
    kconfig_history.restore(str(tmp_path))
    assert kconfig.read_config(tmp_path / ".config") == {"SMP": "n", "MODULES": "n", "FTRACE": "n", "CAN": "m"}


def test_an_sdks_environment_names_its_export_wherever_it_is_installed(tmp_path):
    (export := tmp_path / "my $image.symbols.tar.zst").write_text("symbols")
    exports.install_in_sdk(str(export), str(tmp_path / "built"))
    sysroot = (tmp_path / "built").rename(tmp_path / "my sdk")
    script = 'OECORE_TARGET_SYSROOT=$1; . "$1/environment-setup.d/oetrace.sh"; cat "$OETRACE_STORE"'
    assert binaries.run("sh", "-c", script, "sh", sysroot) == "symbols"


def test_a_feature_names_what_it_lacks():
    assert features.unmet_need(["tracing", "tracing-heap"], ["perf"], ["core", "openembedded-layer"]) is None
    assert 'TRACING_KERNEL_FEATURES:append = " lttng"' in features.unmet_need(["tracing-lttng"], ["perf"], ["core"])
    assert "add-layer" in features.unmet_need(["tracing-perfetto"], ["perf"], ["core"])


def preload(root, service, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    folders = {"libdir": "/usr/lib", "sysconfdir": "/etc", "systemd_system_unitdir": "/units"}
    return heap_services.preload(str(root), service, **folders)


def test_an_init_script_gives_the_dormant_library_to_its_daemon(tmp_path):
    assert (
        preload(tmp_path, "app", {"etc/init.d/app": '#!/bin/sh\necho "$LD_PRELOAD $PERFETTO_HEAPPROFD_DORMANT"'})
        is None
    )
    assert binaries.run("sh", tmp_path / "etc/init.d/app") == "/usr/lib/libheapprofd_glibc_preload.so 1\n"


@pytest.mark.parametrize("service", ["app", "app.service"])
def test_a_unit_gets_a_drop_in(tmp_path, service):
    assert preload(tmp_path, service, {"units/app.service": "[Service]"}) is None
    assert "Environment=LD_PRELOAD=/usr/lib/" in (tmp_path / "units/app.service.d/tracing-heap.conf").read_text()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "neither the systemd unit app.service nor /etc/init.d/app"),
        ({"etc/init.d/app": "#!/usr/bin/perl\n"}, "not a shell script"),
        ({"units/app.service": "Environment=LD_PRELOAD=own.so"}, "/units/app.service sets LD_PRELOAD itself"),
    ],
)
def test_a_service_that_cannot_take_the_library_says_why(tmp_path, files, cause):
    assert cause in preload(tmp_path, "app", files)


def test_heap_services_need_glibc_and_our_tracebox():
    assert heap_services.unmet_need("glibc", None) is None
    assert "TCLIBC is musl" in heap_services.unmet_need("musl", None)
    assert "has no heapprofd" in heap_services.unmet_need("glibc", "perfetto")


def test_each_installed_module_is_traced_to_its_original(tmp_path):
    files = {
        "build/net/phy/twin.ko": "one",
        "build/usb/phy/twin.ko": "two",
        "build/src/extra.ko": "three",
        "build/copied.ko": "four",
        "build/unshipped.ko": "five",
        "image/lib/kernel/net/phy/twin.ko.xz": "sealed",
        "image/lib/kernel/usb/phy/twin.ko": "sealed",
        "image/lib/updates/extra.ko.zst": "sealed",
        "image/lib/updates/copied.ko": "four",
        "image/lib/updates/prebuilt.ko": "six",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert kernel_dwarf.originals_of_modules(f"{tmp_path}/image", f"{tmp_path}/build") == {
        "/lib/kernel/net/phy/twin.ko": f"{tmp_path}/build/net/phy/twin.ko",
        "/lib/kernel/usb/phy/twin.ko": f"{tmp_path}/build/usb/phy/twin.ko",
        "/lib/updates/extra.ko": f"{tmp_path}/build/src/extra.ko",
    }


def test_a_packaged_source_loses_the_builds_path_and_its_original_does_not(tmp_path):
    comment = f"/* Generated from {tmp_path}/work-shared/mach-types. */\n"
    (original := tmp_path / "mach-types.h").write_text(comment)
    original.chmod(0o444)
    (packaged := tmp_path / "package/asm/mach-types.h").parent.mkdir(parents=True)
    packaged.hardlink_to(original)
    (link := packaged.with_name("link.h")).symlink_to(original)
    kernel_sources.replace_in_tree(f"{tmp_path}/package", bytes(tmp_path), b"TMPDIR")
    assert packaged.read_text() == "/* Generated from TMPDIR/work-shared/mach-types. */\n"
    assert (original.read_text(), packaged.stat().st_mode) == (comment, original.stat().st_mode)
    assert sorted(packaged.parent.iterdir()) == [link, packaged]
    assert link.is_symlink()


def installed_by(recipe, folder):
    """The command that the recipe's own files make, with nothing but the standard library beside them."""
    recipes.install(recipe, folder)
    return {"program": [sys.executable, "-ESB", "-m", "oetrace"], "cwd": folder}


def test_the_devices_recipe_has_the_recorder_alone(tmp_path):
    device = installed_by("oetrace", tmp_path)
    assert "--unwind" in oetrace("record", "--help", **device).stdout
    assert "need Jinja2" in refusal("record", "sched", "--print-config", **device)
    assert "run it on the host" in refusal("doctor", "--store", "x", **device)
    assert "run it on the host" in refusal("report", "x", **device)
    assert "run it on the host" in refusal("store", "list", "x", **device)


def test_the_native_recipe_has_the_store(tmp_path):
    native, program = installed_by("oetrace-native", tmp_path), binaries.compiled(tmp_path)
    binaries.run("tar", "--zstd", "-cf", "t.tar.zst", "t", cwd=tmp_path)
    oetrace("store", "add", "store", "t.tar.zst", **native)
    assert oetrace("store", "find", "store", binaries.build_id(program), **native).stdout


def test_a_recipe_takes_whole_folders_without_pythons_caches(tmp_path):
    names = ["__init__.py", "__main__.py", "record/engines/new.py", "record/run.sh"]
    for name in [*names, "record/__pycache__/old.pyc", "record/.run.sh.swp", "views/cpu.py"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert tool_files.in_folders(tmp_path, ["record"]) == [tmp_path / name for name in names]


def test_the_black_boxs_settings():
    text = testbed_blackbox.settings(MARKERS="'deadline missed' overrun", PRESSURE="io=50")
    assert "\nmarker=deadline missed\nmarker=overrun\n" in text
    assert [line for line in text.splitlines() if line.startswith("pressure_")] == [
        "pressure_seconds=60",
        "pressure_io=50",
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("DIR", value) for value in ("data", "/", "/my data", "/data\nroom_kib=1")),
        *(("MARKERS", value) for value in ("'a\" || x'", "it's", "a b c d e f g")),
        *(("PRESSURE", value) for value in ("cpu=101", "disk=5", "cpu")),
        ("ROOM_KIB", "16M"),
        ("DAILY_KIB", "0"),
    ],
)
def test_a_bad_setting_of_the_black_box_is_named(name, value):
    with pytest.raises(ValueError, match=f"TRACING_BLACKBOX_{name}"):
        testbed_blackbox.settings(**{name: value})


def test_a_service_with_a_job_mode_of_its_own_is_left_alone(tmp_path):
    units, own = tmp_path / "lib", tmp_path / "etc"
    (units / "service.d").mkdir(parents=True)
    (units / "service.d/50-oetrace-blackbox.conf").touch()
    (units / "plain.service").write_text("[Unit]\nOnFailure=mail.service\n")
    (units / "vital.service").write_text("[Unit]\nOnFailure=rescue.target\nOnFailureJobMode=isolate\n")
    blackbox.fit_into_systemd(units, own, "/data/box")
    assert [path.parent.name for path in own.rglob("*") if path.is_symlink()] == ["vital.service.d"]
    assert "RequiresMountsFor=/data/box\n" in (own / "oetrace-blackbox.service.d/directory.conf").read_text()
