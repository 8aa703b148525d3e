# SPDX-License-Identifier: MIT
"""What the layer's classes run inside BitBake: Python 3.8, standard library only.

Anything that parses an ELF file or touches a store is in oetrace instead.
"""

# BitBake puts the public functions of these modules into the signatures of the tasks that call them.
# kconfig_check is left out: it only words an error, which is no reason to rebuild a kernel.
BBIMPORTS = [
    "blackbox",
    "exports",
    "features",
    "feed",
    "heap_services",
    "kconfig",
    "kconfig_history",
    "kernel_dwarf",
    "kernel_groups",
    "kernel_sources",
    "publishing",
    "symbols",
    "tasks",
    "tool_files",
    "unwind",
]
