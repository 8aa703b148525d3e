"""Trace Compass's libraries, from Debian 11, the last release that has them."""

from pathlib import Path

from testbed import debian

# What its analysis of a kernel trace needs. With the windows it would be 400 packages.
_PACKAGES = [
    "eclipse-tracecompass",
    "libantlr3-runtime-java",
    "libcommons-io-java",
    "libcommons-lang3-java",
    "libeclipse-core-jobs-java",
    "libeclipse-core-resources-java",
    "libeclipse-core-runtime-java",
    "libeclipse-osgi-java",
    "libequinox-common-java",
    "libequinox-preferences-java",
    "libequinox-registry-java",
    "libgoogle-gson-java",
    "libguava-java",
]


def class_path(folder: Path) -> str:
    """Unpacks them into the folder. They are all Java, so any architecture's archive will do."""
    debian.unpack(debian.Archive("bullseye", "arm64").download(_PACKAGES), folder)
    return f"{folder}/usr/share/eclipse-tracecompass/plugins/*:{folder}/usr/share/java/*"
