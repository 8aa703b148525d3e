# SPDX-License-Identifier: MIT
"""What each image feature needs of the kernel and of other layers."""

from __future__ import annotations

_KERNEL_GROUPS = {
    "tracing": "perf",
    "tracing-minimal": "perf",
    "tracing-perfetto": "perf",
    "tracing-lttng": "lttng",
    "tracing-blackbox": "blackbox",
}
_FROM_META_OE = ("tracing-heap", "tracing-perfetto")


def unmet_need(features: list[str], groups: list[str], collections: list[str]) -> str | None:
    """The first, with the line that meets it."""
    for feature in features:
        group = _KERNEL_GROUPS.get(feature)
        if group and group not in groups:
            return (
                f"IMAGE_FEATURES has '{feature}', which needs the kernel's {group} group. "
                f'Add to local.conf: TRACING_KERNEL_FEATURES:append = " {group}"'
            )
        if feature in _FROM_META_OE and "openembedded-layer" not in collections:
            return (
                f"IMAGE_FEATURES has '{feature}', which needs meta-oe. "
                "Run: bitbake-layers add-layer path/to/meta-openembedded/meta-oe"
            )
    return None
