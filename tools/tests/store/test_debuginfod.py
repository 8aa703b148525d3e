"""Our server with other people's clients, and our client with servers good and bad. All are on loopback."""

import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from benchmark import peers
from oetrace import api
from oetrace.store.backends.directory import DirectoryStore
from oetrace.store.opening import open_source
from support import binaries
from support.commands import folded, oetrace, refusal, wait_until
from support.releases import SOURCES, ask, served
from support.samples import recording
from testbed import free_port, workload

pytestmark = pytest.mark.slow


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
        sorted(set(DirectoryStore(team).build_ids()) - {binaries.build_id(plugin)}),
    )
    shutil.move(DirectoryStore(team).debug_path(other), tmp_path / "outside")
    DirectoryStore(team).debug_path(other).symlink_to(tmp_path / "outside")
    with served(team) as url:

        def status(path, method="GET", **headers):
            return ask(url, path, method, **headers)[0]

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


def test_our_client_caches_what_it_fetched(team):
    with served(team) as url:
        assert folded(recording("fp"), "--store", url).split() == (596, 285, 100)
    stacks = folded(recording("fp"), "--store", url.replace("//", "//user:secret@"))
    assert stacks.split() == (596, 285, 100)
    assert f"{url} failed" in stacks.messages
    assert "secret" not in stacks.messages
    assert "has the form http" in refusal("report", recording("fp"), "--store", "file:///etc")


@pytest.mark.parametrize("position", [0, 2000], ids=["its header", "its content"])
def test_our_client_fetches_again_what_has_changed_in_its_cache(team, cache, position):
    with served(team) as url:
        expected = folded(recording("fp"), "--store", url)
        paths = list(cache.glob("files/*"))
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


def test_what_a_server_sends_is_checked(root, plugin, cache):
    with mock(sending(plugin.read_bytes())) as (elsewhere, asked_elsewhere):
        for answer, cause in [
            (sending((root / "opt/a64-nofp/plugin.so").read_bytes()), "sent a file with Build ID"),
            (sending(b"<html>Please log in</html>"), "is not an ELF file"),
            (sending(plugin.read_bytes()[:5000], **{"Content-Length": 99999}), "cut short"),
            (sending(b"", **{"Content-Length": 1 << 40}), "larger than the limit"),
            (sending(b"", 500), "answered 500"),
            (sending(b"", 403), "answered 403 Forbidden"),
            (sending(b"", 302, Location=elsewhere), "sends us on to"),
        ]:
            with mock(answer) as (url, _), pytest.raises(api.OetraceError, match=cause):
                api.open_store(url).symbolize(binaries.build_id(plugin), 0x620)
    assert (asked_elsewhere, list(cache.glob("files/*"))) == ([], [])


def test_a_silent_server_is_waited_for_once_and_only_for_what_is_lacking(store, plugin, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "0.2")
    with mock(lambda handler: handler.rfile.read()) as (url, requests):
        trace = api.load_trace(recording("fp"), api.open_store(url, store))
        assert trace.stacks()[0].frames[-1].function == "mix_inner"
        assert "timed out (DEBUGINFOD_TIMEOUT is 0.2 s)" in " ".join(trace.coverage().explanations())
    assert len(requests) == 1
    assert binaries.build_id(plugin) not in requests[0]


def test_a_server_that_first_unpacks_a_package_is_waited_for(plugin, monkeypatch):
    def slowly(handler):
        time.sleep(35)
        sending(plugin.read_bytes())(handler)

    with mock(slowly) as (url, _):
        found = oetrace("store", "find", url, binaries.build_id(plugin)).stdout.strip()
        assert Path(found).read_bytes() == plugin.read_bytes()
        monkeypatch.setenv("DEBUGINFOD_TIMEOUT", "soon")
        assert "DEBUGINFOD_TIMEOUT must be a number" in refusal("store", "find", url, "0011")


def test_a_refusal_is_not_taken_for_a_missing_file(plugin):
    with mock(sending(b"", 403)) as (url, _):
        assert f"{url} answered 403 Forbidden" in refusal("store", "find", url, binaries.build_id(plugin))
    with mock(sending(b"", 404)) as (url, _):
        assert "has no file with Build ID" in refusal("store", "find", url, binaries.build_id(plugin), status=1)


@pytest.fixture
def without_dwarf(plugin, tmp_path):
    binaries.run("llvm-strip", "-g", "-o", tmp_path / "plugin.so", plugin)
    return tmp_path / "plugin.so"


def test_a_file_without_dwarf_is_fetched_once_a_day_from_a_server_without_head(without_dwarf, monkeypatch):
    build_id, now = binaries.build_id(without_dwarf), time.time()
    with mock(sending(without_dwarf.read_bytes())) as (url, requests):
        for _ in range(3):
            oetrace("store", "find", url, build_id)
        assert len(requests) == 1
        monkeypatch.setattr(time, "time", lambda: now + 25 * 3600)
        assert api.open_store(url).find(build_id).read_bytes() == without_dwarf.read_bytes()
        assert len(requests) == 2


def test_dwarf_that_reaches_the_server_later_is_fetched(plugin, without_dwarf, stored):
    with served(stored(without_dwarf)) as url:
        first = api.open_store(url).find(binaries.build_id(plugin))
        inode = first.stat().st_ino
        assert api.open_store(url).find(binaries.build_id(plugin)).stat().st_ino == inode
        stored(plugin)
        assert api.open_store(url).symbolize(binaries.build_id(plugin), 0x620)[0].file.endswith("plugin.cpp")


def test_a_server_that_refuses_sources_costs_only_those(store):
    with mock(sending(b"", 403)) as (url, _):
        result = oetrace("report", recording("fp"), "--store", store, "--store", url, "--format", "html")
    assert result.stderr.count(f"warning: {url} answered 403") == 1
    assert "</html>" in result.stdout


def test_our_client_with_the_server_of_elfutils(tmp_path):
    program, port = binaries.compiled(tmp_path / "build"), free_port()
    (tmp_path / "files").mkdir()
    shutil.copy(program, tmp_path / "files")
    debuginfod = peers.unpack_from_sid("debuginfod", "debuginfod", tmp_path / "debuginfod")
    options = [
        "--listen-address=127.0.0.1",
        f"--port={port}",
        "-d",
        ":memory:",
        "-F",
        tmp_path / "files",
        program.parent,
    ]
    url, build_id = f"http://127.0.0.1:{port}", binaries.build_id(program)
    with subprocess.Popen([*debuginfod, *options]) as server:
        try:
            wait_until(lambda: open_source(url).look_up(build_id).files)
            assert open_source(url).source_file(build_id, f"{program}.c") == binaries.PROGRAM.encode()
            assert open_source(url).source_file(build_id, f"{program}.cpp") is None
        finally:
            server.kill()


@pytest.mark.parametrize("is_joined", [True, False])
def test_debuginfod_find_gets_sections(plugin, tmp_path, is_joined):
    halves = binaries.split(Path(shutil.copy(plugin, tmp_path)))
    oetrace("store", "add", tmp_path / "store", *halves, env=os.environ | ({} if is_joined else {"PATH": ""}))
    with served(tmp_path / "store") as url:

        def section(name):
            return client(url, tmp_path, "debuginfod-find", "section", binaries.build_id(plugin), name)

        for name in (".text", ".debug_line"):
            binaries.run("llvm-objcopy", f"--dump-section={name}={tmp_path}/expected", plugin, os.devnull)
            assert Path(section(name).stdout.strip()).read_bytes() == (tmp_path / "expected").read_bytes()
        assert [section(name).returncode for name in (".bss", ".absent")] == [1, 1]


def test_a_proxys_name_is_refused_with_a_warning_until_it_is_allowed(store, plugin, tmp_path):
    request = f"/buildid/{binaries.build_id(plugin)}/debuginfo"
    with (tmp_path / "log").open("w") as log, served(store, "--allow-host", "Symbols.test", stderr=log) as url:
        hosts = ["symbols.test", "symbols.test:8443", "other.test", "other.test", "[", "a.symbols.test"]
        assert [ask(url, request, Host=host)[0] for host in hosts] == [200, 200, 403, 403, 403, 403]
    assert (tmp_path / "log").read_text().count("'other.test': if it is your proxy, give --allow-host") == 1


def test_the_server_passes_no_damage_on(team, plugin):
    path = DirectoryStore(team).debug_path(binaries.build_id(plugin))
    path.write_bytes(path.read_bytes().replace(b"GCC", b"gcc"))
    with served(team) as url:
        assert ask(url, f"/buildid/{binaries.build_id(plugin)}/debuginfo")[0] == 500
