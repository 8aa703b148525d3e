# SPDX-License-Identifier: MIT
SUMMARY = "LTTng for the kernel and for programs"
DESCRIPTION = "What the image feature 'tracing-lttng' installs."

# It names kernel modules, and a library whose package may be renamed.
PACKAGE_ARCH = "${MACHINE_ARCH}"

inherit packagegroup

# Empties LTTNGMODULES and LTTNGUST on the architectures that lack them.
# nooelint: oelint.file.requirenotfound
require recipes-kernel/lttng/lttng-platforms.inc

RDEPENDS:${PN} = "${LTTNGMODULES} ${LTTNGUST} lttng-tools"
