"""`oetrace store serve`: the debuginfod protocol, read-only."""

import errno
import io
import ipaddress
import os
import posixpath
import re
import shutil
import socket
import socketserver
import sys
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from oetrace.base import console
from oetrace.base.errors import OetraceError
from oetrace.store.layout import Store
from oetrace.store.roles import file_for
from oetrace.store.trees import VDSOS, vdso_listing

_REQUEST = re.compile(
    rf"/+buildid/((?:[0-9a-fA-F]{{2}}){{2,64}})/(debuginfo|executable|{re.escape(VDSOS)}|source(/.*))"
)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class QuietServer(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client may go at any time."""
        if not isinstance(sys.exc_info()[1], ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


class Server(QuietServer):
    request_queue_size = 128

    def __init__(self, store: Store, host: str, port: int) -> None:
        self.store = store
        self.source_list = lru_cache(32)(store.source_list)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            hint = ": choose another with --port" if error.errno == errno.EADDRINUSE else ""
            raise OetraceError(f"cannot listen on port {port} of {host}: {error.strerror}{hint}") from None
        self.is_private = is_loopback(str(self.server_address[0]))
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    def server_bind(self) -> None:
        socketserver.TCPServer.server_bind(self)  # HTTPServer's would ask the name service about this machine.


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60  # For a client that has fallen silent.

    def do_HEAD(self) -> None:
        self._answer(with_body=False)

    def do_GET(self) -> None:
        self._answer(with_body=True)

    def _answer(self, *, with_body: bool) -> None:
        try:
            # Another name for a private address is how a web page would get past the same-origin policy.
            host = urlsplit("//" + self.headers.get("Host", "localhost")).hostname or ""
            if self.server.is_private and not is_loopback(host):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            content = self._open(unquote(self.path.partition("?")[0], errors="surrogateescape"))
        except ValueError:
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        except (OetraceError, OSError) as error:
            console.warn(str(error))
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR)
            return
        if content is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        with content, suppress(OSError):  # The client may go at any time.
            size = str(content.seek(0, os.SEEK_END))
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "application/octet-stream")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Content-Length", size)
            self.send_header("X-DEBUGINFOD-SIZE", size)
            self.end_headers()
            if with_body:
                content.seek(0)
                shutil.copyfileobj(content, self.wfile)

    def _open(self, request: str) -> BinaryIO | None:
        """No part of a request but its hex digits ever becomes a path: a source's name is only looked up in a list."""
        store, match = self.server.store, _REQUEST.fullmatch(request)
        build_id = match and store.resolve(match[1])
        if not (match and build_id):
            return None
        path: Path | None
        if match[2] == VDSOS:
            return io.BytesIO(vdso_listing(vdsos)) if (vdsos := store.vdsos_of(build_id)) else None
        if match[3]:
            name = posixpath.normpath("/" + match[3].lstrip("/"))
            digest = self.server.source_list(store.checksums(build_id).sources).get(name)
            path = store.ready(store.source_path(digest)) if digest else None
        else:
            path = file_for(store, build_id, match[2])
        is_inside = path is not None and path.resolve().is_relative_to(store.root.resolve())
        return path.open("rb") if path and is_inside else None

    def log_message(self, format: str, *args: Any) -> None:
        """A debugger asks for many files that no server has."""
