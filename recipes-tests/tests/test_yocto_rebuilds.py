"""What BitBake does when something changes. Each change is for one run, and is undone at the end."""

import shutil
from pathlib import Path

import pytest

from oetrace.store.backends.directory import DirectoryStore
from support.commands import STACK_A, folded

pytestmark = pytest.mark.tier("rebuilds")

IMAGE = "tracing-test-image-minimal"


@pytest.fixture(scope="module", autouse=True)
def _put_back(build):
    yield
    assert build.bitbake(*build.built_images).returncode == 0


def workload_id(store):
    (manifest,) = DirectoryStore(store).manifests()
    return next(file.build_id for file in manifest.files if file.paths == ["/usr/lib/tracing-workload/wl"])


def test_an_old_recording_is_still_named_after_a_rebuild(build, boot, tmp_path):
    with boot(IMAGE) as device:
        recording = shutil.copy(device.record("--", "wl", "cpu", "20"), tmp_path)
    store = build.image(IMAGE).store
    before, old_id = folded(recording, "--store", store), workload_id(store)
    assert before.through(STACK_A) > 0

    conf = 'CXXFLAGS:append:pn-tracing-workload = " -Dstage_a=renamed"\n'
    conf += 'TRACING_UNWIND:pn-tracing-workload = "frame-pointers"'
    result = build.bitbake(IMAGE, conf=conf)
    assert result.returncode == 0, result.stdout
    assert f"{IMAGE}: symbol store: " in result.stdout
    assert workload_id(store) != old_id
    assert DirectoryStore(store).find(old_id) is None
    flag = b"-fno-omit-frame-pointer" if build.machine.name == "armhf" else b"-mno-omit-leaf-frame-pointer"
    assert flag in DirectoryStore(store).find(workload_id(store)).read_bytes()
    assert folded(recording, "--store", store).through("app::stage_a") == 0
    assert folded(recording, "--store", Path(build.variable("SYMBOL_STORE_DIR", IMAGE))) == before


def test_the_policy_can_fail_the_build_over_a_blob(build):
    result = build.bitbake(IMAGE, conf='SYMBOL_STORE_POLICY = "error"\nSYMBOL_STORE_ALLOW_MISSING = ""')
    assert result.returncode != 0
    assert "These files ship without symbols" in result.stdout, result.stdout
    assert "blob-stripped: it is stripped" in result.stdout


def test_an_image_feature_without_its_kernel_group_names_the_line_to_add(build):
    result = build.bitbake("--dry-run", IMAGE, conf='TRACING_KERNEL_FEATURES = "debug-info"')
    assert result.returncode != 0
    assert 'TRACING_KERNEL_FEATURES:append = " perf"' in result.stdout, result.stdout


@pytest.mark.tier("features")
def test_empty_lttng_modules_fail_the_build(build):
    # As when the kernel has no tracepoints, the package is there and holds no module.
    conf = 'EXTRA_OEMAKE:append:pn-lttng-modules = " --version"'
    result = build.bitbake("-c", "rootfs", "tracing-test-image-lttng", conf=conf)
    assert result.returncode != 0
    assert "lttng-modules came out empty" in result.stdout, result.stdout
