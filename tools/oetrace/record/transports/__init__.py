"""How a device is reached. All that it needs is a POSIX shell."""

from collections.abc import Callable

from oetrace.base.errors import OetraceError
from oetrace.record.transports.adb import AdbTarget
from oetrace.record.transports.base import Target
from oetrace.record.transports.ssh import SshTarget

# By the scheme of a target's URL. Each takes that URL, and the options for its client.
TRANSPORTS: dict[str, Callable[[str, list[str]], Target]] = {"ssh": SshTarget, "adb": AdbTarget}
_DEFAULT_SCHEME = "ssh"


def connect(url: str | None, options: list[str]) -> Target:
    """Without a URL, the device is this machine."""
    if url is None:
        return Target()
    scheme = url.partition("://")[0].lower() if "://" in url else _DEFAULT_SCHEME
    if scheme not in TRANSPORTS:
        raise OetraceError(f"'{url}' is not a target: expected {' or '.join(f'{name}://' for name in TRANSPORTS)}")
    return TRANSPORTS[scheme](url, options)
