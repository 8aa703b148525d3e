"""List, put and get a bucket's objects, through boto3 with the user's settings."""

import base64
import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, BinaryIO, NamedTuple

from oetrace.base import compression
from oetrace.base.errors import OetraceError, writing_to
from oetrace.store import fetching
from oetrace.store.candidate import MAX_ELF_BYTES
from oetrace.store.checksum import SHA256
from oetrace.store.errors import DamagedError, UnavailableError
from oetrace.store.export_file import Tapped
from oetrace.store.manifest import MAX_JSON_BYTES

try:
    import boto3
    import urllib3
    from boto3.exceptions import Boto3Error
    from boto3.s3.transfer import TransferConfig
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError
    from botocore.exceptions import ConnectionError as NoConnectionError
    from s3transfer.exceptions import RetriesExceededError
except ModuleNotFoundError:
    raise OetraceError("a bucket needs boto3: pip install 'oetrace[s3]'") from None

OBJECTS, INDEXES, RECEIPTS = "objects", "indexes", "receipts"
THREADS = 8
_CHUNK = 1 << 20
_CONNECT_SECONDS = 10


class Listed(NamedTuple):
    modified: datetime
    etag: str


def parse_url(url: str) -> tuple[str, str]:
    """The bucket's name, and what each key starts with."""
    name, _, prefix = url.rstrip("/").removeprefix("s3://").partition("/")
    if not url.rstrip("/").startswith("s3://") or not name:
        raise OetraceError("a bucket's address has the form s3://BUCKET[/PREFIX]")
    return name, f"{prefix}/" if prefix else ""


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._name, self._prefix = parse_url(url)
        self._outage: str | None = None
        # By default boto3 sends its checksum in an aws-chunked trailer, which some S3-compatible stores refuse, and
        # others keep as a part of the object. `put` sends Content-MD5, which all of them know.
        settings = {"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required"}
        if not settings.keys() <= Config.OPTION_DEFAULTS.keys():
            raise OetraceError("a store in a bucket needs boto3 1.36 or later: pip install --upgrade boto3")
        try:
            session = boto3.Session()
            self._is_anonymous = session.get_credentials() is None
            signature = UNSIGNED if self._is_anonymous else None
            config = Config(connect_timeout=_CONNECT_SECONDS, signature_version=signature, **settings)
            self._client = session.client("s3", config=config)
        except (BotoCoreError, ClientError, ValueError) as error:
            raise self._unavailable(error) from None

    def _unavailable(self, cause: object) -> UnavailableError:
        return UnavailableError(f"{self.url}: {' '.join(str(cause).split())}")

    def try_again(self) -> None:
        self._outage = None

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """boto3 has tried several times by then."""
        if self._outage:
            raise self._unavailable(self._outage)
        try:
            yield
        except (NoConnectionError, ReadTimeoutError) as error:
            self._outage = str(error)  # It is not asked again, or each file would wait out the time-outs.
            raise self._unavailable(error) from None
        except ClientError as error:
            lacks_login = self._is_anonymous and error.response["ResponseMetadata"]["HTTPStatusCode"] in (401, 403)
            raise self._unavailable(f"no AWS credentials were found. {error}" if lacks_login else error) from None
        except (Boto3Error, BotoCoreError, urllib3.exceptions.HTTPError) as error:
            raise self._unavailable(error) from None

    def _key(self, folder: str, digest: str) -> str:
        return f"{self._prefix}{folder}/{digest}.zst"

    def label(self, folder: str, digest: str) -> str:
        return f"s3://{self._name}/{self._key(folder, digest)}"

    def listing(self, folder: str) -> dict[str, Listed]:
        """By SHA-256."""
        prefix, found = f"{self._prefix}{folder}/", {}
        with self._asking():
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix):
                for entry in page.get("Contents", []):
                    digest = entry["Key"].removeprefix(prefix).removesuffix(".zst")
                    if SHA256.fullmatch(digest):
                        found[digest] = Listed(entry["LastModified"], entry.get("ETag", "").strip('"'))
        return found

    def files(self) -> Iterator[tuple[str, str]]:
        """Yields the name and the ETag of each object under the prefix, in a bucket that is no store."""
        with self._asking():
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=self._prefix):
                for entry in (entry for entry in page.get("Contents", []) if not entry["Key"].endswith("/")):
                    yield entry["Key"].removeprefix(self._prefix), entry.get("ETag") or str(entry["LastModified"])

    def get_file(self, name: str, destination: IO[bytes]) -> None:
        with self._asking(), writing_to(tempfile.gettempdir()):
            shutil.copyfileobj(self._client.get_object(Bucket=self._name, Key=self._prefix + name)["Body"], destination)

    def put(self, folder: str, digest: str, content: BinaryIO) -> str:
        """Returns its ETag. It goes in one request, of which a kill leaves nothing."""
        md5 = hashlib.md5(usedforsecurity=False)
        with writing_to(tempfile.gettempdir()), tempfile.TemporaryFile() as packed:
            for piece in compression.zstd_frame(iter(lambda: content.read(_CHUNK), b"")):
                packed.write(piece)
                md5.update(piece)
            packed.seek(0)
            with self._asking():
                answer = self._client.put_object(
                    Bucket=self._name,
                    Key=self._key(folder, digest),
                    Body=packed,
                    ContentMD5=base64.b64encode(md5.digest()).decode(),
                )
        return str(answer.get("ETag", "")).strip('"')

    def put_document(self, folder: str, content: bytes) -> None:
        self.put(folder, hashlib.sha256(content).hexdigest(), io.BytesIO(content))

    def get(self, folder: str, digest: str, destination: BinaryIO, limit: int = MAX_ELF_BYTES) -> None:
        found, label = hashlib.sha256(), self.label(folder, digest)
        with writing_to(tempfile.gettempdir()), tempfile.TemporaryFile() as packed:
            self._download(folder, digest, packed)
            packed.seek(0)
            try:
                with compression.decompressed(compression.window(packed), label) as stream:
                    compression.copy_at_most(Tapped(stream, found.update), destination, limit, label)
            except OetraceError as error:
                raise DamagedError(str(error)) from None
        if found.hexdigest() != digest:
            raise DamagedError(f"{label} has changed")

    def _download(self, folder: str, digest: str, destination: BinaryIO) -> None:
        key, config = self._key(folder, digest), TransferConfig(use_threads=False)
        with self._asking():
            try:
                self._client.download_fileobj(self._name, key, destination, Config=config)
            except RetriesExceededError:
                tries = config.num_download_attempts
                raise UnavailableError(f"the download of {self.label(folder, digest)} was cut {tries} times") from None
            except ClientError as error:
                if error.response["Error"]["Code"] in ("404", "NoSuchKey"):
                    raise DamagedError(f"{self.label(folder, digest)} is missing") from None
                raise

    def document(self, folder: str, digest: str) -> bytes:
        """A small object, through the cache."""
        return fetching.by_digest(digest, lambda file: self.get(folder, digest, file, MAX_JSON_BYTES)).read_bytes()

    def fault_in(self, folder: str, digest: str) -> str | None:
        """Downloads it, whatever the cache has."""
        try:
            with open(os.devnull, "wb") as nowhere:
                self.get(folder, digest, nowhere)
        except DamagedError as error:
            return str(error)
        return None
