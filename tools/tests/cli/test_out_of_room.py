"""No memory, no disk and no client: each is one line that names the cause, or none."""

import resource
import socket
import struct
import subprocess

import pytest

from support.commands import OETRACE, refusal
from support.samples import DATA, recording


def with_limit(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def test_no_memory(tmp_path):
    with (tmp_path / "trace").open("wb") as file:
        file.write((DATA / "cpu.pftrace").read_bytes() * 20)
        file.truncate(4 << 30)
    assert "out of memory" in refusal("report", tmp_path / "trace", **with_limit(resource.RLIMIT_AS, 2 << 30))


@pytest.mark.parametrize("place", ["output", "temporary", "store"])
def test_no_room_names_the_place(root, tmp_path, monkeypatch, place):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    command = {
        "output": ["report", DATA / "cpu.pftrace", "--format", "html", "-o", tmp_path / "output"],
        "temporary": ["report", recording("fp")],
        "store": ["store", "add", tmp_path / "store", root],
    }[place]
    message = refusal(*command, **with_limit(resource.RLIMIT_FSIZE, 4096))
    assert str(tmp_path / place) in message, message
    assert message.endswith(": File too large"), message


def test_no_room_on_standard_output():
    with open("/dev/full", "wb") as full:
        result = subprocess.run([*OETRACE, "report", DATA / "cpu.pftrace"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (2, b"oetrace: standard output: No space left on device\n")


def test_a_client_that_resets_its_connection(store):
    command = [*OETRACE, "store", "serve", store, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        url = server.stdout.readline().strip()
        for request in (b"", b"GET /build", b"GET /buildid/00/executable HTTP/1.0\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.sendall(request)
        assert "no store has" in refusal("symbolize", "--store", url, "0011", "0", status=1)
        server.terminate()
        assert "Traceback" not in server.stderr.read()
