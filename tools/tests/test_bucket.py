"""A store in a bucket of a real MinIO."""

import shutil
import subprocess
import threading
from itertools import count, cycle

import boto3
import pytest

from support import minio
from support.binaries import compiled, split
from support.commands import OETRACE, folded, oetrace, refusal
from support.samples import recording

pytestmark = pytest.mark.slow
_numbers = count()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio.server(tmp_path_factory.mktemp("minio")) as port:
        yield port


class Bucket:
    def __init__(self, port, cache):
        self.name, self.port, self._cache = f"bucket-{next(_numbers)}", port, cache
        self.url = f"s3://{self.name}/team's store"
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=minio.USER,
            aws_secret_access_key=minio.PASSWORD,
        )
        self.client.create_bucket(Bucket=self.name)

    def environment(self, port=None):
        return minio.environment(port or self.port) | {"XDG_CACHE_HOME": str(self._cache)}

    def run(self, *arguments, port=None, **options):
        return oetrace(*arguments, env=self.environment(port), **options)

    def publishing(self, store, port=None):
        return subprocess.Popen([*OETRACE, "store", "export", store, "-o", self.url], env=self.environment(port))

    def names(self):
        return sorted(entry["Key"] for entry in self.client.list_objects_v2(Bucket=self.name).get("Contents", []))

    def folded(self, name, port=None):
        return folded(recording(name), "--store", self.url, env=self.environment(port))


@pytest.fixture
def bucket(port, tmp_path):
    return Bucket(port, tmp_path / "cache")


def test_a_release_is_published_once_and_read_whole(bucket, releases, tmp_path):
    first = bucket.run("store", "export", releases[0], "--sources", "-o", bucket.url).stderr
    keys = bucket.names()
    assert f"Sent {len(keys) - 1} files" in first
    assert "Sent 0 files" in bucket.run("store", "export", releases[0], "--sources", "-o", bucket.url).stderr
    assert bucket.names() == keys
    assert bucket.folded("fp") == folded(recording("fp"), "--store", releases[0])
    assert (
        "plugin.cpp"
        in bucket.run("symbolize", "--store", bucket.url, "--image", "1", "plugin.so", "plugin_hot+0x8").stdout
    )

    oetrace("store", "export", releases[0], "--sources", "-o", tmp_path / "local")
    bucket.run("store", "export", bucket.url, "--sources", "-o", tmp_path / "fetched")
    assert (tmp_path / "local").read_bytes() == (tmp_path / "fetched").read_bytes()


def test_builders_publish_at_once(bucket, releases, team):
    builders = [bucket.publishing(store) for store in [*releases, *releases]]
    assert [builder.wait() for builder in builders] == [0] * 4
    listing = bucket.run("store", "list", bucket.url).stdout.splitlines()
    assert sorted(listing[::3]) == sorted(oetrace("store", "list", team).stdout.splitlines()[::3])
    assert "is sound" in bucket.run("store", "verify", bucket.url).stderr


def test_the_richer_file_wins_whoever_publishes_last(bucket, tmp_path):
    stripped, debug = split(program := compiled(tmp_path / "program"))
    for number, path in enumerate([debug, stripped]):
        oetrace("store", "add", tmp_path / str(number), path)
        bucket.run("store", "export", tmp_path / str(number), "-o", bucket.url)
    (tmp_path / "root").mkdir()
    shutil.copy(stripped, tmp_path / "root")
    manifest = oetrace("store", "add", tmp_path / "image", tmp_path / "root", "--name", "image").stdout.strip()
    assert (
        "t.c:4"
        in bucket.run("symbolize", "--store", bucket.url, "--image", manifest, program.name, "middle+0x0").stdout
    )


@pytest.mark.parametrize("puts_before_the_kill", [2, "all"])
def test_a_kill_during_an_upload_shows_nothing_and_loses_nothing(bucket, releases, puts_before_the_kill):
    bucket.run("store", "export", releases[1], "-o", bucket.url)
    before, puts = bucket.run("store", "list", bucket.url).stdout, count()
    is_stalled, is_killed = threading.Event(), threading.Event()

    def stall(method, path):
        if method == "PUT" and ("/indexes/" in path or next(puts) == puts_before_the_kill):
            is_stalled.set()
            is_killed.wait()
            return "refuse"
        return "pass"

    with minio.relay(bucket.port, stall) as port, bucket.publishing(releases[0], port) as builder:
        assert is_stalled.wait(120)
        builder.kill()
        is_killed.set()
    assert bucket.run("store", "list", bucket.url).stdout == before
    assert bucket.folded("fp").through("plugin_hot") == 0
    again = bucket.run("store", "export", releases[0], "-o", bucket.url).stderr
    assert ("Sent 0 files" in again) == (puts_before_the_kill == "all")
    assert bucket.folded("fp") == folded(recording("fp"), "--store", releases[0])


def test_a_bucket_that_fails_now_and_then(bucket, releases):
    fates = {}

    def flaky(method, path):
        faults = ["cut"] if method == "GET" and "?" not in path else ["refuse", "drop"]
        return next(fates.setdefault((method, path), cycle([faults[len(fates) % len(faults)], "pass"])))

    with minio.relay(bucket.port, flaky) as port:
        bucket.run("store", "export", releases[0], "-o", bucket.url, port=port)
        assert bucket.folded("fp", port) == folded(recording("fp"), "--store", releases[0])
    assert "is sound" in bucket.run("store", "verify", bucket.url).stderr


def test_damage_is_named_and_never_used(bucket, releases):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    first, *others = (key for key in bucket.names() if "/objects/" in key)
    for key in others:
        bucket.client.copy_object(Bucket=bucket.name, Key=key, CopySource={"Bucket": bucket.name, "Key": first})
    bucket.client.delete_object(Bucket=bucket.name, Key=first)
    faults = bucket.run("store", "verify", bucket.url, status=1).stdout
    assert (faults.count("is missing"), faults.count("has changed")) == (1, len(others))
    result = subprocess.run(
        [*OETRACE, "report", recording("fp"), "--store", bucket.url], env=bucket.environment(), capture_output=True
    )
    assert (b"plugin_hot" in result.stdout, b"has changed" in result.stderr) == (False, True)


def test_what_cannot_be_reached_is_named(bucket):
    assert "there is no store at" in refusal("store", "list", bucket.url, env=bucket.environment())
    assert "NoSuchBucket" in refusal("store", "list", "s3://other", env=bucket.environment())
    wrong = bucket.environment() | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "SignatureDoesNotMatch" in refusal("store", "list", bucket.url, env=wrong)
    assert "s3://BUCKET" in refusal("store", "list", "s3://", env=bucket.environment())
