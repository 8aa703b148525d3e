"""Put and get a bucket's objects, through boto3 with its usual settings."""

import hashlib
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from oetrace.base import compression
from oetrace.base.errors import OetraceError, writing_to
from oetrace.store.checksum import SHA256
from oetrace.store.export_file import Tapped

try:
    import boto3
    from boto3.exceptions import Boto3Error
    from boto3.s3.transfer import TransferConfig
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError:
    raise OetraceError("a store in a bucket needs boto3: pip install 'oetrace[s3]'") from None

OBJECTS, INDEXES = "objects", "indexes"
THREADS = 8
_CHUNK = 1 << 20


class DamagedObjectError(OetraceError):
    """It is missing, or is not what its name says."""


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._name, _, prefix = self.url.removeprefix("s3://").partition("/")
        if not self.url.startswith("s3://") or not self._name:
            raise OetraceError("a bucket's address has the form s3://BUCKET[/PREFIX]")
        self._prefix = f"{prefix}/" if prefix else ""
        try:
            self._client = boto3.client("s3")
        except (BotoCoreError, ValueError) as error:
            raise OetraceError(f"{self.url}: {error}") from None
        self.identity = hashlib.sha256(f"{self._client.meta.endpoint_url} {self.url}".encode()).hexdigest()[:32]

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """boto3 has tried several times by then."""
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise OetraceError(f"{self.url}: {' '.join(str(error).split())}") from None

    def _key(self, folder: str, digest: str) -> str:
        return f"{self._prefix}{folder}/{digest}.zst"

    def digests_in(self, folder: str, start: str = "") -> list[str]:
        prefix = f"{self._prefix}{folder}/"
        with self._asking():
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._name, Prefix=prefix + start)
            keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
        return list(filter(SHA256.fullmatch, (key.removeprefix(prefix).removesuffix(".zst") for key in keys)))

    def put(self, folder: str, digest: str, content: BinaryIO) -> bool:
        """False if it is there already. It goes in one request, of which a kill leaves nothing."""
        if self.digests_in(folder, digest):
            return False
        with writing_to(tempfile.gettempdir()), tempfile.TemporaryFile() as packed:
            packed.writelines(compression.zstd_frame(iter(lambda: content.read(_CHUNK), b"")))
            packed.seek(0)
            with self._asking():
                self._client.put_object(Bucket=self._name, Key=self._key(folder, digest), Body=packed)
        return True

    def get(self, folder: str, digest: str, destination: BinaryIO, limit: int) -> None:
        key, found = self._key(folder, digest), hashlib.sha256()
        label = f"s3://{self._name}/{key}"
        with writing_to(tempfile.gettempdir()), tempfile.TemporaryFile() as packed:
            with self._asking():
                try:
                    self._client.download_fileobj(self._name, key, packed, Config=TransferConfig(use_threads=False))
                except ClientError as error:
                    if error.response["Error"]["Code"] in ("404", "NoSuchKey"):
                        raise DamagedObjectError(f"{label} is missing") from None
                    raise
            packed.seek(0)
            try:
                with compression.decompressed(compression.window(packed), label) as stream:
                    compression.copy_at_most(Tapped(stream, found.update), destination, limit, label)
            except OetraceError as error:
                raise DamagedObjectError(str(error)) from None
        if found.hexdigest() != digest:
            raise DamagedObjectError(f"{label} has changed")

    def content(self, folder: str, digest: str, limit: int) -> bytes:
        self.get(folder, digest, content := io.BytesIO(), limit)
        return content.getvalue()
