# SPDX-License-Identifier: MIT
SUMMARY = "Perfetto's tracebox, with ready configs"
DESCRIPTION = "What the image feature 'tracing-perfetto' installs."

# Perfetto does not build for every architecture, which a package for all of them could not say.
PACKAGE_ARCH = "${TUNE_PKGARCH}"

inherit packagegroup

COMPATIBLE_HOST = "(i.86|x86_64|aarch64|arm).*-linux*"

# "perfetto" chooses meta-oe's recipe.
VIRTUAL-RUNTIME_tracebox ?= "tracebox"

RDEPENDS:${PN} = "${VIRTUAL-RUNTIME_tracebox} oetrace-perfetto-configs"
