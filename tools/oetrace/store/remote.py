"""A debuginfod server as a store. What it sends is checked, and kept in a store of our own in the cache."""

import base64
import hashlib
import http.client
import io
import json
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from oetrace import __version__
from oetrace.base import caching, console, typed_json
from oetrace.base.errors import NO_ROOM, OetraceError, writing_to
from oetrace.codecs.elf import Quality
from oetrace.store.layout import Store, is_build_id, with_less_padding
from oetrace.store.manifest import Vdso, parse_build_id
from oetrace.store.server import is_loopback
from oetrace.store.sources import MAX_ELF_BYTES
from oetrace.store.trees import VDSOS
from oetrace.store.writer import Candidate, StoreWriter

TIMEOUT_SECONDS = 30
# A server that trickles gets this long for each byte, beyond the time-out.
_SECONDS_PER_BYTE = 1 / (32 << 10)
_MAX_LISTING_BYTES = 1 << 20
_UNPADDED_DIGITS = (16, 32)  # lld's and MD5's.


class _SameServerOnly(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: Any, fp: Any, code: int, msg: str, headers: Any, newurl: str) -> Any:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        is_upgrade = (old.scheme, new.scheme, old.port, new.port) == ("http", "https", None, None)
        if new.hostname != old.hostname or not (is_upgrade or (new.scheme, new.port) == (old.scheme, old.port)):
            raise OetraceError(f"it sends us on to {new.scheme}://{new.netloc}: give that with --store if you trust it")
        return super().redirect_request(req, fp, code, msg, headers, newurl)


class RemoteStore(Store):
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
        except ValueError:
            is_sound = False
        if not is_sound:
            raise OetraceError("a debuginfod server's address has the form http[s]://HOST[:PORT][/PATH]")
        address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._writer = StoreWriter(
            caching.writable_cache("debuginfod", hashlib.sha256(address.encode()).hexdigest()[:32])
        )
        super().__init__(self._writer.store.root)
        self.name = address
        self._failure: str | None = None
        self._headers = {"User-Agent": f"oetrace/{__version__}"}
        if parts.username:
            secret = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(secret).decode()}"
        proxies = urllib.request.ProxyHandler({} if is_loopback(str(parts.hostname)) else None)
        self._opener = urllib.request.build_opener(proxies, _SameServerOnly)

    def resolve(self, build_id: str) -> str | None:
        """Fetches what the cache lacks. Raises OetraceError if the server fails and the cache has nothing."""
        wanted = parse_build_id(build_id)
        for candidate in (
            each for each in with_less_padding(wanted) if each == wanted or len(each) in _UNPADDED_DIGITS
        ):
            try:
                self._complete(candidate)
            except OetraceError:
                if not self.has(self.debug_path(candidate)):
                    raise
            if self.has(self.debug_path(candidate)):
                return candidate
        return None

    def _complete(self, build_id: str) -> None:
        for role in ("debuginfo", "executable"):
            held = self._writer.held(build_id)
            if any(file.quality == Quality.DWARF if role == "debuginfo" else file.has_code for file in held):
                continue
            with writing_to(self.root), tempfile.NamedTemporaryFile(dir=self.root, prefix=".download-") as file:
                if self._download(f"{build_id}/{role}", file, MAX_ELF_BYTES):
                    file.flush()
                    arrived = Candidate.inspect(Path(file.name), f"what {self.name} sent for {build_id}")
                    if arrived.build_id != build_id:
                        raise OetraceError(f"{self.name} sent a file with Build ID {arrived.build_id} for {build_id}")
                    self._writer.add(arrived, loose=True)

    def forget(self, build_id: str) -> bool:
        for path in (self.executable_path(build_id), self.debug_path(build_id), self.checksums_path(build_id)):
            path.unlink(missing_ok=True)
        return True

    def vdsos_of(self, kernel_build_id: str) -> list[Vdso]:
        name = f"debuginfod/{self.root.name}/{parse_build_id(kernel_build_id)}-{VDSOS}"
        # Other servers know no such request, and answer it in many ways.
        with suppress(OetraceError, ValueError, KeyError, TypeError, RecursionError):
            content = io.BytesIO(caching.load(name) or b"")
            if content.getvalue() or self._download(f"{kernel_build_id}/{VDSOS}", content, _MAX_LISTING_BYTES):
                vdsos = typed_json.convert(list[Vdso], json.loads(content.getvalue())["vdsos"])
                caching.save(name, content.getvalue())
                return [vdso for vdso in vdsos if is_build_id(vdso.build_id)]
        return []

    def _download(self, path: str, destination: IO[bytes], limit: int) -> bool:
        """False if the server does not have it."""
        if self._failure:
            raise OetraceError(self._failure)
        request = urllib.request.Request(f"{self.name}/buildid/{path}", headers=self._headers)
        try:
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                _receive(response, destination, limit, f"Fetching {path}")
        except urllib.error.HTTPError as error:
            # An object store answers 403 for what it lacks, unless it may be listed.
            if error.code in (403, 404):
                return False
            raise OetraceError(f"{self.name} answered {error.code} for {path}") from None
        except OetraceError as error:
            raise OetraceError(f"{self.name} failed for {path}: {error}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                raise
            # It is not asked again, or each file would wait out the time-out.
            self._failure = f"{self.name} failed: {getattr(error, 'reason', None) or error}"
            raise OetraceError(self._failure) from None
        return True


def _receive(response: http.client.HTTPResponse, destination: IO[bytes], limit: int, label: str) -> None:
    announced, start, received = response.length or 0, time.monotonic(), 0
    with console.Progress(label, announced) as progress:
        while max(announced, received) <= limit and (chunk := response.read1(1 << 20)):
            destination.write(chunk)
            progress.update(received := received + len(chunk))
            if time.monotonic() - start > TIMEOUT_SECONDS + received * _SECONDS_PER_BYTE:
                raise TimeoutError("it sends too slowly")
    if max(announced, received) > limit:
        raise OetraceError(f"it is larger than the limit of {limit >> 20} MiB")
    if received < announced:
        raise OetraceError("it was cut short")
