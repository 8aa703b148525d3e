import itertools
import signal

import pytest

from testbed import tiers

pytest.register_assert_rewrite("support.cores", "support.manual", "support.page", "support.planted")


def pytest_addoption(parser):
    parser.addoption("--kas", metavar="FILES", help="run the Yocto tests, in the build of these kas files")
    parser.addoption("--tier", choices=tiers.TIERS, help="run one tier of the Yocto tests, and nothing else")
    parser.addoption("--trials", action="store_true", help="run the long trials in guests, and nothing else")


def tier_of(test):
    if mark := test.get_closest_marker("tier"):
        return mark.args[0]
    parameters = test.callspec.params.values() if hasattr(test, "callspec") else []
    names = [each for each in parameters if isinstance(each, str)]
    tier = next((tier for image, tier in tiers.TIER_OF_IMAGE.items() if image in names), None)
    if tier is None and "kas_files" in test.fixturenames:
        raise pytest.UsageError(f"{test.nodeid} runs BitBake, and so needs pytest.mark.tier")
    return tier


def pytest_collection_modifyitems(config, items):
    for test in filter(tier_of, items):
        test.add_marker(pytest.mark.timeout(tiers.TIME_LIMIT_SECONDS))
    is_wanted = [bool(test.get_closest_marker("trial")) == config.getoption("--trials") for test in items]
    config.hook.pytest_deselected(items=[test for test, wanted in zip(items, is_wanted, strict=True) if not wanted])
    items[:] = itertools.compress(items, is_wanted)
    if wanted := config.getoption("--tier"):
        config.hook.pytest_deselected(items=[test for test in items if tier_of(test) != wanted])
        items[:] = [test for test in items if tier_of(test) == wanted]


def pytest_configure():
    # A shell's background job ignores these, and so would the programs that the tests stop with them.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("OETRACE_STORE", "OETRACE_TARGET", "DEBUGINFOD_URLS"):
            patch.delenv(name, raising=False)
        yield
