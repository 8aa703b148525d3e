"""A store in a bucket of a real MinIO."""

import json
import shutil
import subprocess
import threading
from itertools import count, cycle

import pytest

from support import binaries, minio
from support.binaries import compiled, split
from support.commands import OETRACE, folded, oetrace, refusal, wait_until
from support.releases import ask, served
from support.samples import recording
from testbed import free_port

pytestmark = pytest.mark.slow
FP = (596, 285, 100)


def publishing(bucket, store, port=None):
    command = [*OETRACE, "store", "export", store, "-o", bucket.url]
    return subprocess.Popen(command, env=minio.environment(port or bucket.port))


def folded_from(bucket, port=None):
    return folded(recording("fp"), "--store", bucket.url, env=minio.environment(port or bucket.port))


def noting(requests):
    """A fate for the relay."""
    return lambda request: requests.append(request) or "pass"


def test_a_release_is_published_once_and_read_whole(bucket, releases, tmp_path):
    first = bucket.run("store", "export", releases[0], "--sources", "-o", bucket.url).stderr
    keys = bucket.keys()
    assert f"Sent {len(bucket.keys('objects'))} files" in first
    assert "Sent 0 files" in bucket.run("store", "export", releases[0], "--sources", "-o", bucket.url).stderr
    assert bucket.keys() == keys
    assert folded_from(bucket) == folded(recording("fp"), "--store", releases[0])
    assert (
        "plugin.cpp"
        in bucket.run("symbolize", "--store", bucket.url, "--image", "1", "plugin.so", "plugin_hot+0x8").stdout
    )

    oetrace("store", "export", releases[0], "--sources", "-o", tmp_path / "local")
    bucket.run("store", "export", bucket.url, "--sources", "-o", tmp_path / "fetched")
    assert (tmp_path / "local").read_bytes() == (tmp_path / "fetched").read_bytes()


def test_builders_publish_at_once(bucket, releases, team):
    builders = [publishing(bucket, store) for store in [*releases, *releases]]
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

    def stall(request):
        if request.command == "PUT" and ("/indexes/" in request.path or next(puts) == puts_before_the_kill):
            is_stalled.set()
            is_killed.wait()
            return "refuse"
        return "pass"

    with minio.relay(bucket.port, stall) as port, publishing(bucket, releases[0], port) as builder:
        assert is_stalled.wait(120)
        builder.kill()
        is_killed.set()
    assert bucket.run("store", "list", bucket.url).stdout == before
    assert folded_from(bucket).through("plugin_hot") == 0
    again = bucket.run("store", "export", releases[0], "-o", bucket.url).stderr
    assert ("Sent 0 files" in again) == (puts_before_the_kill == "all")
    assert folded_from(bucket) == folded(recording("fp"), "--store", releases[0])


def test_a_bucket_that_fails_now_and_then(bucket, releases):
    fates = {}

    def flaky(request):
        method, path = request.command, request.path
        faults = ["cut"] if method == "GET" and "?" not in path else ["refuse", "drop"]
        return next(fates.setdefault((method, path), cycle([faults[len(fates) % len(faults)], "pass"])))

    with minio.relay(bucket.port, flaky) as port:
        bucket.run("store", "export", releases[0], "-o", bucket.url, port=port)
        assert folded_from(bucket, port) == folded(recording("fp"), "--store", releases[0])
    assert "is sound" in bucket.run("store", "verify", bucket.url).stderr


def test_damage_is_named_and_never_used(bucket, releases):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    first, *others = bucket.keys("objects")
    for key in others:
        bucket.client.copy_object(Bucket=bucket.name, Key=key, CopySource={"Bucket": bucket.name, "Key": first})
    bucket.client.delete_object(Bucket=bucket.name, Key=first)
    faults = bucket.run("store", "verify", bucket.url, status=1).stdout
    assert (faults.count("is missing"), faults.count("has changed")) == (1, len(others))
    result = subprocess.run(
        [*OETRACE, "report", recording("fp"), "--store", bucket.url],
        env=minio.environment(bucket.port),
        capture_output=True,
    )
    assert b"plugin_hot" not in result.stdout
    assert b"has changed" in result.stderr


def test_what_cannot_be_reached_is_named(bucket):
    assert "there is no store at" in refusal("store", "list", bucket.url, env=minio.environment(bucket.port))
    assert "NoSuchBucket" in refusal("store", "list", "s3://other", env=minio.environment(bucket.port))
    wrong = minio.environment(bucket.port) | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "SignatureDoesNotMatch" in refusal("store", "list", bucket.url, env=wrong)
    assert "s3://BUCKET" in refusal("store", "list", "s3://", env=minio.environment(bucket.port))


def test_readers_get_the_sources_that_were_published_last(bucket, tmp_path):
    program, source = compiled(tmp_path / "program"), tmp_path / "sources/t.c"
    source.parent.mkdir()
    request = f"/buildid/{binaries.build_id(program)}/source/t.c"
    for version in "123456782":
        source.write_text(version)
        oetrace("store", "add", tmp_path / "store", program, "--sources", source.parent)
        bucket.run("store", "export", tmp_path / "store", "--sources", "-o", bucket.url)
        bucket.run("store", "export", bucket.url, "--layout", "debuginfod", "--sources", "-o", tmp_path / "tree")
        assert (tmp_path / "tree" / request[1:]).read_text() == version


def test_an_upload_over_tls_is_not_aws_chunked(bucket, releases, tmp_path):
    """Without TLS, boto3 never uses that encoding."""
    pem, requests = tmp_path / "server.pem", []
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    pem.write_text(binaries.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "-", *subject))
    with minio.relay(bucket.port, noting(requests), pem) as port:
        settings = {"AWS_ENDPOINT_URL": f"https://127.0.0.1:{port}", "AWS_CA_BUNDLE": str(pem)}
        oetrace("store", "export", releases[0], "-o", bucket.url, env=minio.environment(port) | settings)
    puts = [request.headers for request in requests if request.command == "PUT"]
    assert [(put["Content-Encoding"], put["X-Amz-Trailer"], "Content-MD5" in put) for put in puts] == [
        (None, None, True)
    ] * len(bucket.keys())


@pytest.mark.parametrize("has_receipts", [False, True])
def test_publishing_again_mends_objects_that_kept_their_chunks(bucket, releases, has_receipts):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    for key in [] if has_receipts else bucket.keys("receipts"):
        bucket.client.delete_object(Bucket=bucket.name, Key=key)
    for key in bucket.keys("objects")[:3]:
        content = bucket.read(key)
        bucket.write(key, b"%x\r\n%b\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n" % (len(content), content))
    assert bucket.run("store", "verify", bucket.url, status=1).stdout.count("has changed") == 3
    assert "Sent 3 files" in bucket.run("store", "export", releases[0], "-o", bucket.url).stderr
    bucket.run("store", "verify", bucket.url)


def test_a_damaged_index_takes_only_its_own_release(bucket, releases):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    (key,) = bucket.keys("indexes")
    bucket.write(key, b"damage")
    bucket.run("store", "export", releases[1], "-o", bucket.url)
    listing = bucket.run("store", "list", bucket.url)
    assert listing.stdout.splitlines()[::3][:-1] == ["product 2"]
    assert f"{key} has changed" in listing.stderr
    assert bucket.run("store", "verify", bucket.url, status=1).stdout == f"s3://{bucket.name}/{key} has changed\n"
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    assert folded_from(bucket).split() == FP


@pytest.mark.parametrize("damage", ["overwritten", "cut", "exchanged"])
def test_a_sound_copy_in_the_cache_does_not_hide_a_damaged_index(bucket, releases, damage):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    bucket.run("store", "verify", bucket.url)
    (key,) = bucket.keys("indexes")
    other = bucket.read(bucket.keys("receipts")[0])
    bucket.write(key, {"overwritten": b"damage", "cut": bucket.read(key)[:-5], "exchanged": other}[damage])
    assert key in bucket.run("store", "verify", bucket.url, status=1).stdout


def test_a_publication_lists_each_folder_once_and_downloads_no_object(bucket, releases):
    for store in (releases[0], releases[1], releases[1]):
        with minio.relay(bucket.port, noting(requests := [])) as port:
            bucket.run("store", "export", store, "--sources", "-o", bucket.url, port=port)
        reads = [request.path for request in requests if request.command != "PUT"]
        assert (sum("list-type" in path for path in reads), sum("/objects/" in path for path in reads)) == (3, 0)
    assert len(reads) == len(requests)


def test_a_download_that_is_always_cut_is_one_line(bucket, releases, plugin):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    with minio.relay(bucket.port, lambda request: "cut" if "/objects/" in request.path else "pass") as port:
        message = refusal("store", "find", bucket.url, binaries.build_id(plugin), env=minio.environment(port))
        assert message.endswith(".zst was cut 5 times")
        assert "was cut 5 times" in folded_from(bucket, port).messages
    assert folded_from(bucket).split() == FP


def test_an_unreachable_bucket_ends_only_a_report_that_has_no_other_store(releases, root):
    nowhere = minio.environment(free_port()) | {"AWS_MAX_ATTEMPTS": "1"}
    stores = ["--store", "s3://symbols", "--store", releases[0]]
    stacks = folded(recording("fp"), *stores, "--image", "1", env=nowhere)
    assert stacks.split() == FP
    assert "s3://symbols: Could not connect" in stacks.messages
    build_id = binaries.build_id(root / "opt/a64-fp/plugin.so")
    assert oetrace("symbolize", *stores, build_id, "plugin_hot+0x8", env=nowhere).stderr == ""
    assert "Could not connect" in refusal("report", recording("fp"), *stores[:2], env=nowhere)


def test_a_public_bucket_needs_no_credentials(bucket, releases):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    anonymous = {name: value for name, value in minio.environment(bucket.port).items() if "_KEY" not in name}
    assert "no AWS credentials were found" in refusal("store", "list", bucket.url, env=anonymous)
    statement = {
        "Effect": "Allow",
        "Principal": {"AWS": ["*"]},
        "Action": ["s3:GetObject", "s3:ListBucket"],
        "Resource": [f"arn:aws:s3:::{bucket.name}", f"arn:aws:s3:::{bucket.name}/*"],
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    assert folded(recording("fp"), "--store", bucket.url, env=anonymous).split() == FP
    assert "no AWS credentials were found" in refusal("store", "export", releases[1], "-o", bucket.url, env=anonymous)


def test_a_server_goes_on_while_its_bucket_is_away(bucket, releases, plugin, tmp_path):
    bucket.run("store", "export", releases[0], "-o", bucket.url)
    request, is_away = f"/buildid/{binaries.build_id(plugin)}/debuginfo", threading.Event()
    with (
        minio.relay(bucket.port, lambda _: "refuse" if is_away.is_set() else "pass") as port,
        (log := tmp_path / "log").open("w") as errors,
        served(bucket.url, env=minio.environment(port) | {"AWS_MAX_ATTEMPTS": "1"}, stderr=errors) as url,
    ):
        assert ask(url, request) == (200, plugin.read_bytes())
        is_away.set()
        wait_until(lambda: ask(url, request) != (200, plugin.read_bytes()) or "503" in log.read_text())
        assert ask(url, request) == (200, plugin.read_bytes())
