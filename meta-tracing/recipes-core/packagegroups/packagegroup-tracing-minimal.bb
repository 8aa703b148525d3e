# SPDX-License-Identifier: MIT
# A recipe of its own, so that an image with only this does not build Python for the target.
SUMMARY = "perf alone"
DESCRIPTION = "What the image feature 'tracing-minimal' installs, to record from the host over ssh."

inherit packagegroup

RDEPENDS:${PN} = "perf"
