import signal

import pytest

pytest.register_assert_rewrite("support.cores", "support.page", "support.planted")


def pytest_addoption(parser):
    parser.addoption("--kas", metavar="FILES", help="run the Yocto tests, in the build of these kas files")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would the commands that the tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("OETRACE_STORE", "DEBUGINFOD_URLS"):
            patch.delenv(name, raising=False)
        yield
