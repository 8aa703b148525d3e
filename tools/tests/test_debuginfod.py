"""Our server with other people's clients, and our client with servers good and bad. All are on loopback."""

import os
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from benchmark import peers
from oetrace import api
from oetrace.store.layout import Store
from support import binaries
from support.commands import folded, oetrace, refusal, wait_until
from support.releases import SOURCES, served
from support.samples import recording
from testbed import free_port, workload

pytestmark = pytest.mark.slow


@pytest.fixture
def plugin(root):
    return root / "opt/a64-fp/plugin.so"


def client(url, tmp_path, *command):
    environment = {
        **os.environ,
        "DEBUGINFOD_URLS": url,
        "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
        "no_proxy": "*",
    }
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_debuginfod_find_gets_everything(url, plugin, tmp_path):
    def found(*words):
        result = client(url, tmp_path, "debuginfod-find", words[0], binaries.build_id(plugin), *words[1:])
        return open(result.stdout.strip(), "rb").read() if result.returncode == 0 else None

    assert found("debuginfo") == found("executable") == plugin.read_bytes()
    assert found("source", f"/{SOURCES}/x/../plugin.cpp") == (workload.SOURCES / "plugin.cpp").read_bytes()
    assert found("source", f"/{SOURCES}/c++ notes.txt") == b"1"
    assert found("source", "/etc/passwd") is None


@pytest.mark.parametrize("form", ["folder", "export"])
def test_debuginfod_find(team, plugin, tmp_path, form):
    oetrace("store", "export", team, "-o", tmp_path / "export", "--sources")
    with served(team if form == "folder" else tmp_path / "export") as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        assert_debuginfod_find_gets_everything(url, plugin, tmp_path)


def test_gdb_and_llvm_symbolizer(team, plugin, tmp_path):
    binaries.run("llvm-strip", "-o", stripped := tmp_path / "plugin.so", plugin)
    address = hex(binaries.symbols(plugin)["plugin_entry"].start)
    with served(team) as url:
        commands = ["-iex", "set debuginfod enabled on", "-ex", "list plugin_leak"]
        assert (
            "void *p = malloc(1000);"
            in client(url, tmp_path, "gdb-multiarch", "-nx", "-batch", *commands, stripped).stdout
        )
        symbolized = client(url, tmp_path, "llvm-symbolizer", "-e", stripped, address)
    assert symbolized.stdout.startswith(f"plugin_entry\n/{SOURCES}/plugin.cpp:15"), symbolized


def test_nginx_on_the_static_tree(releases, plugin, tmp_path):
    for release in releases:
        oetrace("store", "export", release, "--layout", "debuginfod", "--sources", "-o", tmp_path / "tree")
    port = free_port()
    folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; error_log stderr; events {}"
        f"http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; root tree; }} }}"
    )
    # Unpacked and not installed, since its package would start a server.
    program = peers.unpack_from_sid("nginx", "nginx", tmp_path / "nginx")
    with subprocess.Popen([*program, "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
        try:
            wait_until(lambda: (tmp_path / "pid").exists())
            assert_debuginfod_find_gets_everything(f"http://127.0.0.1:{port}", plugin, tmp_path)
            assert folded(recording("dwarf"), "--store", f"http://127.0.0.1:{port}/").split() == (594, 293, 99)
        finally:
            nginx.terminate()


def test_perf_names_a_recording_from_its_layout(team, tmp_path):
    oetrace("store", "export", team, "--layout", "perf", "-o", tmp_path / "tree")
    (tmp_path / "perf.data").write_bytes(subprocess.check_output(["xz", "-dc", recording("fp")]))
    perf = [*peers.unpack_perf(tmp_path / "perf"), "--buildid-dir", tmp_path / "tree"]
    leaves = binaries.run(*perf, "script", "--force", "-G", "-F", "ip,sym", "-i", tmp_path / "perf.data")
    assert [leaves.count(name) for name in ("plugin_hot", "crc_leaf", "local_leaf")] == [596, 285, 100]


def test_the_server_serves_nothing_but_the_store(team, plugin, tmp_path):
    build_id, (other, *_) = (
        binaries.build_id(plugin),
        sorted(set(Store(team).build_ids()) - {binaries.build_id(plugin)}),
    )
    shutil.move(Store(team).debug_path(other), tmp_path / "outside")
    Store(team).debug_path(other).symlink_to(tmp_path / "outside")
    with served(team) as url:

        def status(path, method="GET", **headers):
            connection = HTTPConnection(urlsplit(url).netloc)
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

        assert status(f"/buildid/{build_id}/debuginfo", "HEAD") == 200
        paths = [
            "/",
            "/store.json",
            "/buildid/../store.json",
            f"/buildid/{other}/debuginfo",
            f"/buildid/{'0' * 40}/executable",
        ]
        paths += [
            f"/buildid/{build_id}/source/{name}" for name in ("../../../store.json", f"%2e%2e{tmp_path}/outside", "%00")
        ]
        assert {status(path) for path in paths} == {404}
        assert status(f"/buildid/{build_id}/debuginfo", "PUT") == 501
        assert status(f"/buildid/{build_id}/debuginfo", Host="elsewhere.invalid") == 403
        assert "choose another" in refusal("store", "serve", team, f"--port={urlsplit(url).port}")


def test_our_client_caches_what_it_fetched(team, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with served(team) as url:
        assert folded(recording("fp"), "--store", url).split() == (596, 285, 100)
    stacks = folded(recording("fp"), "--store", url.replace("//", "//user:secret@"))
    assert (stacks.split(), f"{url} failed" in stacks.messages, "secret" in stacks.messages) == (
        (596, 285, 100),
        True,
        False,
    )
    assert "has the form http" in refusal("report", recording("fp"), "--store", "file:///etc")


@pytest.mark.parametrize("position", [0, 2000], ids=["its header", "its content"])
def test_our_client_fetches_again_what_has_changed_in_its_cache(team, tmp_path, monkeypatch, position):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with served(team) as url:
        expected = folded(recording("fp"), "--store", url)
        paths = list(tmp_path.glob("oetrace/debuginfod/*/.build-id/*/*.debug"))
        for path in paths:
            with path.open("r+b") as file:
                file.seek(position)
                file.write(b"damage")
        assert folded(recording("fp"), "--store", url) == expected
    assert [b"damage" in path.read_bytes() for path in paths] == [False] * 3


@contextmanager
def mock(answer):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            answer(self)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def sending(content, status=200, **headers):
    def answer(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(content)

    return answer


def test_what_a_server_sends_is_checked(root, plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with mock(sending(plugin.read_bytes())) as (elsewhere, asked_elsewhere):
        for answer, cause in [
            (sending((root / "opt/a64-nofp/plugin.so").read_bytes()), "sent a file with Build ID"),
            (sending(b"<html>Please log in</html>"), "is not an ELF file"),
            (sending(plugin.read_bytes()[:5000], **{"Content-Length": 99999}), "cut short"),
            (sending(b"", **{"Content-Length": 1 << 40}), "larger than the limit"),
            (sending(b"", 500), "answered 500"),
            (sending(b"", 302, Location=elsewhere), "sends us on to"),
        ]:
            with mock(answer) as (url, _), pytest.raises(api.OetraceError, match=cause):
                api.open_store(url).symbolize(binaries.build_id(plugin), 0x620)
    assert (asked_elsewhere, list(tmp_path.rglob("*.debug"))) == ([], [])


def test_a_silent_server_is_waited_for_once_and_only_for_what_is_lacking(store, plugin, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("oetrace.store.remote.TIMEOUT_SECONDS", 0.2)
    with mock(lambda handler: handler.rfile.read()) as (url, requests):
        trace = api.load_trace(recording("fp"), api.open_store(url, store))
        assert trace.stacks()[0].frames[-1].function == "mix_inner"
        assert "timed out" in " ".join(trace.coverage().explanations())
    assert (len(requests), binaries.build_id(plugin) in requests[0]) == (1, False)
