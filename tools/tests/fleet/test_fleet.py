"""`oetrace fleet`, on real crashes of three builds of one program."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from oetrace.fleet.grouping import release_order
from support import minio
from support.commands import oetrace, refusal, wait_until
from testbed import free_port, incidents

NULL, ABORT, WILD = (
    f"crasher crashed with {what}" for what in ("SIGSEGV in read_level", "SIGABRT in check_limits", "SIGSEGV in notify")
)
# The way, and the devices of each release that had it. One device has the abort more often than all have the other.
PLANTED = [("null", "1.9", "abc"), ("null", "1.10", "de"), ("abort", "1.9", "f" * 6), ("wild", "1.10", "dg")]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    if os.uname().machine != "x86_64" or Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("needs an x86-64 machine whose kernel.core_pattern is 'core'")
    folder = tmp_path_factory.mktemp("fleet")
    cut = incidents.cutter(folder)
    releases = {
        name: incidents.Release(name, folder, cut, flag)
        for name, flag in (("1.9", "-O1"), ("1.10", "-O2"), ("1.8", "-Os"))
    }
    for name in ("1.9", "1.10"):
        releases[name].add_to(folder / "store")
    for how, release, devices in PLANTED:
        for number, device in enumerate(devices):
            releases[release].crash(folder / f"in/{device}/{how}-{release}-{number}.incident", how, device=device)
    return folder, releases


class Fleet:
    def __init__(self, planted, folder):
        self.releases, self.folder = planted[1], shutil.copytree(planted[0] / "in", folder / "in")
        self.store = shutil.copytree(planted[0] / "store", folder / "store")

    def run(self, *arguments, **options):
        return oetrace("fleet", self.folder, "--store", self.store, *arguments, **options)

    def found(self, *arguments, **options):
        return json.loads(self.run("--format", "json", *arguments, **options).stdout)


@pytest.fixture
def fleet(planted, tmp_path):
    return Fleet(planted, tmp_path)


def counts(found):
    return [(group["title"], group["devices"], group["times"], group["new_in"]) for group in found["groups"]]


TRUTH = [(NULL, 5, 5, None), (WILD, 2, 2, "1.10"), (ABORT, 1, 6, None)]


def test_it_leads_with_the_most_devices_and_with_what_is_new(fleet):
    found = fleet.found()
    assert counts(found) == TRUTH
    assert found["answer"] == [
        f"On the most devices: {NULL}, 5 times on 5 devices, in 1.9, 1.10.",
        f"First seen in 1.10: {WILD}, 2 times on 2 devices, in 1.10.",
    ]
    first = found["groups"][0]
    assert [frame["function"] for frame in first["stack"][:3]] == ["read_level (inlined)", "poll_sensor", "main"]
    assert "it followed a null pointer" in first["story"][0]
    assert "encoder" in first["story"][1]


def test_rates_need_the_number_of_devices(fleet):
    assert "% of" not in fleet.run().stdout.partition("as in")[0]
    assert fleet.found("--devices", "1.10=400")["answer"][0].endswith("That is 0.5 % of the devices with 1.10.")
    assert "gives 1.10 2 devices, and the files are of 3" in fleet.run("--devices", "1.10=2", status=2).stderr


def test_a_second_run_reads_only_what_is_new(fleet):
    first = fleet.found()
    for path in fleet.folder.rglob("*.incident"):  # Were it read again, it would be found damaged.
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert fleet.found() == first | {"files_read": 0}
    fleet.releases["1.9"].crash(fleet.folder / "new.incident", "null", device="z")
    shutil.rmtree(fleet.folder / "f")
    found = fleet.found()
    assert (found["files_read"], counts(found)) == (1, [(NULL, 6, 6, None), TRUTH[1]])


def test_a_release_without_symbols_is_named_and_is_read_again_once_it_has_them(fleet):
    fleet.releases["1.8"].crash(fleet.folder / "old.incident", "wild", device="z")
    found = fleet.found()
    assert found["without_symbols"] == [{"release": "1.8", "files": ["crasher"], "times": 1}]
    assert (WILD, 2, 2, None) in counts(found)  # That crash may be this one, so it is not called new.
    fleet.releases["1.8"].add_to(fleet.store)
    found = fleet.found()
    assert (found["files_read"], found["without_symbols"], counts(found)[1]) == (1, [], (WILD, 3, 3, None))


def test_damaged_files_are_named_and_stop_nothing(fleet):
    whole = next(fleet.folder.rglob("null*")).read_bytes()
    for name, content in {"cut.incident": whole[:-99], "junk.incident": b"junk", "quiet.log": b"all is well\n"}.items():
        (fleet.folder / name).write_bytes(content)
    (fleet.folder / "copy.incident").write_bytes(whole)
    for _ in range(2):
        found = fleet.found(status=1)
        assert counts(found) == TRUTH
        assert [Path(error.split()[0]).name for error in found["unreadable"]] == ["cut.incident", "junk.incident"]


def test_a_devices_counts_go_to_the_group_of_its_incidents(fleet):
    members = incidents.members_of(
        incidents.write(fleet.folder / "counts", "panic", kind="repeats", device="f", release="1.9")
    )
    for name, times in (("counts", 40), ("later-counts", 94)):
        repeats = f"abort\tcrash\tcrasher\t{times}\nother\toom\tmaps\t2\n".encode()
        (fleet.folder / name).write_bytes(
            incidents.packed({key: members[key] for key in ("incident", "system")} | {"repeats": repeats})
        )
    assert counts(fleet.found())[2:] == [
        (ABORT, 1, 100, None),
        ("Counted by the device, without an incident: oom maps", 1, 2, None),
    ]


def test_cores_and_logs_join_the_incidents(fleet):
    (fleet.folder / "x").mkdir()
    (fleet.folder / "x/core.gz").write_bytes(gzip.compress(fleet.releases["1.10"].whole_core("null").read_bytes(), 1))
    shutil.copy(incidents.SAMPLES / "panic.incident", fleet.folder)
    panic = incidents.members_of(incidents.SAMPLES / "panic.incident")["pstore/dmesg-ramoops-0"]
    (fleet.folder / "x/console.log").write_bytes(panic)
    found = fleet.found()
    assert "6 times on at least 5 devices" in found["answer"][0]
    assert ("panic in sysrq_handle_crash", 1, 2, None) in counts(found)
    assert counts(fleet.found("--by-directory"))[0][:3] == (NULL, 6, 6)


def test_parquet_and_the_page(fleet, tmp_path):
    text = "<script>alert(1)</script>"
    incidents.write(fleet.folder / "a.incident", "crash", kind="marker", subject=text, release="1.9")
    fleet.run("-o", tmp_path / "fleet.parquet")
    query = (
        "SELECT title, count(DISTINCT device), "
        "sum(times) FROM read_parquet(?) WHERE kind = 'crash' GROUP BY ALL ORDER BY 2 DESC"
    )
    assert duckdb.execute(query, [str(tmp_path / "fleet.parquet")]).fetchall() == [row[:3] for row in TRUTH]
    fleet.run("-o", tmp_path / "fleet.html")
    page = (tmp_path / "fleet.html").read_text()
    assert "<script" not in page
    assert f'<a href="#group-2">{WILD}</a>' in page
    assert "crasher.c:74" in page.partition('id="group-2"')[2].partition("</section>")[0]


def test_what_is_refused(fleet, tmp_path):
    assert "is among the inputs" in refusal("fleet", fleet.folder, "-o", fleet.folder / "fleet.txt")
    assert "no directory, file or s3:// URL" in refusal("fleet", tmp_path / "nothing")
    (tmp_path / "empty").mkdir()
    assert "no incident, core or crash" in refusal("fleet", tmp_path / "empty", status=1)


def test_the_order_of_releases():
    releases = ["", "1.9", "1.10-rc2", "1.10-rc10", "1.10", "1.10.1", "2.0"]
    assert sorted(releases[3:] + releases[:3], key=release_order) == releases


@pytest.mark.slow
def test_a_bucket(fleet, tmp_path):
    (tmp_path / "minio").mkdir()
    with minio.server(tmp_path / "minio") as port:
        bucket = minio.Bucket(port)
        for path in fleet.folder.rglob("*.incident"):
            bucket.write(f"{bucket.prefix}/{path.relative_to(fleet.folder)}", path.read_bytes())
        for read in (13, 0):
            found = json.loads(bucket.run("fleet", bucket.url, "--store", fleet.store, "--format", "json").stdout)
            assert (counts(found), found["files_read"]) == (TRUTH, read)
            assert found["groups"][0]["example"].startswith(bucket.url)


@pytest.mark.slow
def test_a_dask_cluster_on_loopback(fleet, tmp_path):
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    script = f"""
import distributed, sys
if __name__ == "__main__":
    options = dict(host="127.0.0.1", scheduler_port={port}, dashboard_address="127.0.0.1:0")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, local_directory="dask", **options) as cluster:
        open("ready", "w").close()
        sys.stdin.read()
        print(sum(group.state_counts["memory"] for group in cluster.scheduler.task_prefixes.values()))
"""
    (tmp_path / "cluster.py").write_text(script)
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "cluster.py"], cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as cluster:
        wait_until(lambda: (tmp_path / "ready").exists() or cluster.poll() is not None)
        assert counts(fleet.found("--scheduler", address)) == TRUTH
        assert int(cluster.communicate()[0]) == 13 + 3
