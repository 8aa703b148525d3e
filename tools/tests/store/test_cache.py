"""The cache is private, has each file once, and is bounded."""

import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import binaries
from support.commands import folded, oetrace, refusal
from support.releases import served
from support.samples import recording

MIB, HOUR = 1 << 20, 3600


@pytest.fixture
def fetch(releases, plugin, tmp_path):
    """Takes settings, and makes a run that adds one file to the cache."""
    oetrace("store", "export", releases[0], "-o", tmp_path / "export")
    command = ["store", "find", tmp_path / "export", binaries.build_id(plugin)]
    return lambda **settings: Path(oetrace(*command, env=os.environ | settings, umask=0).stdout.strip())


def plant(cache, hours_ago, size=MIB):
    (path := cache / f"planted/{hours_ago}").parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    age(path, hours_ago)


def age(path, hours):
    os.utime(path, (time.time() - hours * HOUR,) * 2)


def planted(cache):
    return sorted(float(path.name) for path in cache.glob("planted/*"))


@pytest.mark.parametrize("exists", [False, True])
def test_no_other_user_can_enter_it(fetch, cache, exists):
    if exists:
        cache.mkdir(0o755, parents=True)
    assert fetch().is_relative_to(cache)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


@pytest.mark.slow
def test_a_file_is_kept_once_wherever_it_came_from(releases, team, bucket, plugin, cache, tmp_path):
    locations = [tmp_path / "one", tmp_path / "both", bucket.url]
    for store, location in zip([releases[0], team, team], locations, strict=True):
        oetrace("store", "export", store, "-o", location)
    with served(team) as url:
        found = {oetrace("store", "find", each, binaries.build_id(plugin)).stdout for each in [*locations, url]}
    copies = [path for path in cache.rglob("*") if path.is_file() and path.read_bytes() == plugin.read_bytes()]
    assert [f"{path}\n" for path in copies] == list(found)


def test_the_least_recently_used_go_until_it_fits(fetch, cache):
    for hours in (0.1, 0.2, 0.3, 5, 9):
        plant(cache, hours)
    assert fetch(OETRACE_CACHE_MIB="3").is_file()
    assert planted(cache) == [0.1, 0.2]


def test_what_a_run_used_outlives_it_even_past_the_limit(fetch, plugin):
    assert fetch(OETRACE_CACHE_MIB="0").read_bytes() == plugin.read_bytes()


def test_what_was_not_used_for_30_days_goes_and_use_counts(fetch, cache):
    path = fetch()
    for days in (29, 31):
        plant(cache, days * 24)
    age(path, 31 * 24)
    age(cache, 25)  # A run that adds nothing trims once a day.
    inode = path.stat().st_ino
    assert (fetch().stat().st_ino, planted(cache)) == (inode, [29 * 24])
    assert time.time() - path.stat().st_mtime < HOUR
    age(cache, 25)
    fetch(OETRACE_CACHE_DAYS="7")
    assert not (cache / "planted").exists()


def test_a_run_that_is_under_way_keeps_its_files(fetch, cache):
    for hours in (0.5, 2):
        plant(cache, hours)
    script = "from oetrace.base import caching; caching.current(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        fetch(OETRACE_CACHE_MIB="0")
        assert planted(cache) == [0.5]
        other.communicate(b"\n")


def test_a_run_that_does_not_end_trims_as_it_goes(cache):
    plant(cache, 2)
    script = "import os; from oetrace.base import caching; caching.save('new', bytes(1 << 20)); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"OETRACE_CACHE_MIB": "2"}, check=True)
    assert planted(cache) == []
    assert (cache / "new").exists()


def test_info_and_clear(cache, store, tmp_path):
    assert "0.0 MiB in 0 files" in oetrace("cache", "info").stdout
    assert oetrace("cache", "clear").stderr == "Deleted 0.0 MiB in 0 files\n"
    plant(cache, 1, size=3 * MIB // 2)
    assert oetrace("cache", "info").stdout.splitlines() == [
        f"Directory:   {cache}",
        "Size:        1.5 MiB in 1 file",
        "Size limit:  10,240 MiB (OETRACE_CACHE_MIB)",
        "Age limit:   30 days since last use (OETRACE_CACHE_DAYS)",
    ]
    (cache / "link").symlink_to(store)
    oetrace("cache", "clear")
    assert list(cache.iterdir()) == []
    assert folded(recording("fp"), "--store", store).split() == (596, 285, 100)


@pytest.mark.parametrize(("value", "cause"), [("10G", "a number"), ("nan", "a number"), ("-1", "at least 0")])
def test_a_bad_limit_is_refused(store, value, cause):
    environment = os.environ | {"OETRACE_CACHE_MIB": value}
    for command in (["cache", "info"], ["report", recording("fp"), "--store", store]):
        assert f"OETRACE_CACHE_MIB must be {cause}" in refusal(*command, env=environment)
