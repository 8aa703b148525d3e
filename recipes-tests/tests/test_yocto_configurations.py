"""The kas files as users have them, with linux-yocto and ipk, and the layer beside OE-Core alone."""

import re
import shlex

import pytest

from testbed import CHECKOUT, yocto

pytestmark = pytest.mark.tier("parse")

IMAGE = "tracing-demo-image"
# A dry run fetches nothing, but OE-Core would check for a network first.
NO_NETWORK = 'BB_NO_NETWORK = "1"\n'
# BitBake parses a recipe again for each task, even in a dry run, and these double the number of tasks.
FEWER_TASKS = 'INHERIT:remove = "create-spdx rm_work"\n'


@pytest.fixture(autouse=True)
def _own_folders(kas_files, tmp_path, monkeypatch):
    """A work folder too, since another release has other commits checked out."""
    (tmp_path / "work").mkdir()
    monkeypatch.setenv("KAS_WORK_DIR", str(tmp_path / "work"))
    monkeypatch.setenv("SSTATE_DIR", str(tmp_path / "sstate"))
    monkeypatch.delenv("KAS_BUILD_DIR", raising=False)


def dry_run(files, conf="", **options):
    """Every task gets its signature, and is then passed over in order."""
    build = yocto.Build(":".join(f"kas/{name}.yml" for name in files.split()))
    result = build.bitbake("--dry-run", IMAGE, conf=NO_NETWORK + FEWER_TASKS + conf, **options)
    print(re.findall("Tasks Summary.*", result.stdout))
    assert result.returncode == 0, result.stdout[-4000:]
    assert all(name in result.stdout for name in ("linux-yocto", "oetrace_", f"{IMAGE}.bb:do_symbol_store"))
    assert "linux-offline" not in result.stdout
    return result.stdout


def test_every_feature_resolves():
    tasks = dry_run("qemuarm64 lttng heap perfetto", 'SYMBOL_STORE_EXPORT = "1"', all_recipes=True)
    recipes = [
        "lttng-ust_",
        "lttng-modules_",
        "heaptrack_",
        "tracebox_",
        "protobuf_",
        "oetrace-perfetto-configs",
        "python3-jinja2_",
    ]
    assert [name for name in [*recipes, "do_symbol_export"] if name not in tasks] == []


def test_meta_oes_perfetto_can_be_chosen():
    tasks = dry_run("qemuarm64 perfetto", 'VIRTUAL-RUNTIME_tracebox = "perfetto"', all_recipes=True)
    assert "/perfetto.bb" in tasks
    assert "tracebox_" not in tasks


@pytest.mark.parametrize(
    ("files", "packages"), [("qemuarm", "rpm"), ("qemux86-64", "ipk"), ("qemuarm64 scarthgap", "ipk")]
)
def test_other_machines_feeds_and_releases_resolve(files, packages):
    assert f"do_package_write_{packages}" in dry_run(files, f'PACKAGE_CLASSES = "package_{packages}"')


def test_yocto_check_layer_passes():
    """Its test_signatures compares every task of `world` with and without the layer."""
    script = f"""
        core=$(dirname "$(dirname "$(command -v yocto-check-layer)")")
        unset BBPATH; . "$core/oe-init-build-env" "$BUILDDIR/../check" >/dev/null
        echo {shlex.quote(NO_NETWORK + 'MACHINE = "qemuarm64"')} >conf/local.conf
        yocto-check-layer --no-auto-dependency {shlex.quote(str(CHECKOUT / "meta-tracing"))}
    """
    result = yocto.Build("kas/qemuarm64.yml").shell("bash", "-c", script)
    print(result.stdout[-3000:])
    assert result.returncode == 0
    assert re.search(r"test_signatures .*?\bok\b", result.stdout, re.DOTALL)
    assert "meta-tracing ... PASS" in result.stdout
