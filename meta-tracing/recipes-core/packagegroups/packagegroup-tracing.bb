# SPDX-License-Identifier: MIT
SUMMARY = "perf and the oetrace recorder"
DESCRIPTION = "What the image feature 'tracing' installs, to record on the device itself."

inherit packagegroup

RDEPENDS:${PN} = "oetrace packagegroup-tracing-minimal"
