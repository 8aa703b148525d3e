"""Open a store of any kind. The modules for a server and for a bucket take long to import, so that is done late."""

from oetrace.store.exported import open_local
from oetrace.store.layout import Store


def is_bucket(location: str) -> bool:
    return location.startswith("s3://")


def is_server(location: str) -> bool:
    return "://" in location and not is_bucket(location)


def open_listed(location: str) -> Store:
    """One that can say what it holds: a folder, an export or a bucket."""
    if is_bucket(location):
        from oetrace.store.bucket.reading import BucketStore

        return BucketStore(location)
    return open_local(location)


def open_store(location: str) -> Store:
    if is_server(location):
        from oetrace.store.remote import RemoteStore

        return RemoteStore(location)
    return open_listed(location)
