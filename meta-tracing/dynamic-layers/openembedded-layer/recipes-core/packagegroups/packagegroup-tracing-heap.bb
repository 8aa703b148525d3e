# SPDX-License-Identifier: MIT
SUMMARY = "heaptrack"
DESCRIPTION = "What the image feature 'tracing-heap' installs."

inherit packagegroup

RDEPENDS:${PN} = "heaptrack"
