"""What the path of a cgroup tells."""

import re

# The units that are left out hold a login's programs, which are their user's.
UNIT = re.compile(r"(?!session-|init\.|user@|dropbear@|sshd@)[^/]+\.(service|scope)")


def service_in(cgroup: str) -> str | None:
    return next(filter(UNIT.fullmatch, reversed(cgroup.split("/"))), None)
