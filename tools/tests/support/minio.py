"""A real MinIO on loopback, and a relay before it that fails or stalls when a test wants that."""

import http.client
import os
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import boto3

from support import needs
from support.commands import oetrace, wait_until
from testbed import TestbedError, conda, free_port

USER, PASSWORD = "test-user", "test-password"
_numbers = count()


def environment(port):
    """With static credentials, so that no other source of them is asked."""
    others = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return {name: value for name, value in others.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class Bucket:
    """A new and empty one, with a store's address in it."""

    def __init__(self, port):
        self.name, self.port, self.prefix = f"bucket-{next(_numbers)}", port, "team's store"
        self.url = f"s3://{self.name}/{self.prefix}"
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id=USER,
            aws_secret_access_key=PASSWORD,
        )
        self.client.create_bucket(Bucket=self.name)

    def run(self, *arguments, port=None, **options):
        return oetrace(*arguments, env=environment(port or self.port), **options)

    def keys(self, folder=""):
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=f"{self.prefix}/{folder}")
        return sorted(entry["Key"] for entry in listing.get("Contents", []))

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def write(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)


def _is_ready(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except OSError:
        return False


@contextmanager
def server(folder):
    """Gives its port."""
    try:
        program = conda.program("minio-server", "minio")
    except TestbedError as error:
        needs.missing(str(error))
    port = free_port()
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with subprocess.Popen(command, env={"HOME": str(folder), **settings}) as process:
        try:
            wait_until(lambda: _is_ready(port))
            yield port
        finally:
            process.kill()


@contextmanager
def relay(port, fate, certificate=None):
    """`fate` is given each request, and says "pass", "refuse", "drop" or "cut". Gives its port.

    With a file that has a certificate and its key, it speaks TLS.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def handle_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chosen, self.close_connection = fate(self), True
            if chosen == "refuse":
                self.send_error(503)
                return
            upstream = http.client.HTTPConnection("127.0.0.1", port)
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            upstream.request(self.command, self.path, body, headers)
            response = upstream.getresponse()
            content = response.read()
            if chosen == "drop":  # The server has done it, and the client does not learn that.
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            self.send_response_only(response.status)
            for name, value in [*response.getheaders(), ("Connection", "close")]:
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if chosen == "cut" else content)

        do_GET = do_HEAD = do_PUT = handle_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as relaying:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            relaying.socket = context.wrap_socket(relaying.socket, server_side=True)
        threading.Thread(target=relaying.serve_forever, daemon=True).start()
        yield relaying.server_port
        relaying.shutdown()
