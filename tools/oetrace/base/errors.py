"""Faults that are the user's to mend. The command line prints them as one line, without a traceback."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OetraceError(Exception):
    """Bad input or usage."""

    exit_status = 2


class CheckFailedError(OetraceError):
    """The request was sound, but a check failed or nothing was found."""

    exit_status = 1


@contextmanager
def writing_to(place: str | os.PathLike[str]) -> Iterator[None]:
    """A write that finds no room does not say where. The innermost of these does."""
    try:
        yield
    except OSError as error:
        # A copy names its source first.
        if error.errno in NO_ROOM and (error.filename is None or error.filename2 is not None):
            raise OSError(error.errno, error.strerror, os.fspath(place)) from None
        raise
