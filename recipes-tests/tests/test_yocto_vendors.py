"""The layer beside vendors' layers and update frameworks: their task graphs, with nothing built."""

import re

import pytest

from testbed import yocto

pytestmark = pytest.mark.tier("parse")

NO_NETWORK = 'BB_NO_NETWORK = "1"\n'
ROOTFS = "core-image-minimal"


@pytest.fixture(params=["", 'INHERIT:remove = "rm_work"'], ids=["with-rm_work", "without-rm_work"])
def graph_of(request, kas_files, tmp_path, monkeypatch):
    monkeypatch.setenv("KAS_WORK_DIR", str(tmp_path))
    monkeypatch.setenv("SSTATE_DIR", str(tmp_path / "sstate"))
    monkeypatch.delenv("KAS_BUILD_DIR", raising=False)

    def resolved(files, target):
        """The direct dependencies of each task."""
        build = yocto.Build(":".join(f"kas/vendors/{name}.yml" for name in files.split()))
        result = build.bitbake("--graphviz", target, conf=NO_NETWORK + request.param, all_recipes=True)
        assert result.returncode == 0, result.stdout[-4000:]
        graph = {}
        for task, needed in re.findall(r'"(.*)" -> "(.*)"', (tmp_path / "build/task-depends.dot").read_text()):
            graph.setdefault(task, set()).add(needed)
        return graph

    return resolved


def recipes_with(task, tasks):
    return {each.removesuffix(f".{task}") for each in tasks if each.endswith(f".{task}")}


def assert_each_image_is_published(graph, target, kernel):
    images = recipes_with("do_image_complete", graph)
    assert recipes_with("do_symbol_publish", graph[f"{target}.do_build"]) == images
    assert f"{kernel}.do_deploy" in graph[f"{ROOTFS}.do_symbol_store"]
    return images


def test_the_partitions_of_stm32mp1(graph_of):
    images = assert_each_image_is_published(graph_of("stm32mp1", ROOTFS), ROOTFS, "linux-stm32mp")
    assert {ROOTFS, "st-image-userfs", "st-image-vendorfs"} <= images


@pytest.mark.parametrize(
    ("files", "bundle", "kernel"),
    [
        ("imx6 rauc", "core-bundle-minimal", "linux-fslc"),
        ("raspberrypi swupdate", "tracing-test-swu", "linux-raspberrypi"),
    ],
)
def test_a_bundle_exports_its_image(graph_of, files, bundle, kernel):
    graph = graph_of(files, bundle)
    assert assert_each_image_is_published(graph, bundle, kernel) == {ROOTFS}
    assert f"{bundle}.do_symbol_export" in graph[f"{bundle}.do_build"]
    assert recipes_with("do_symbol_store", graph[f"{bundle}.do_symbol_export"]) == {ROOTFS}
