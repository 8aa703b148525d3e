# SPDX-License-Identifier: MIT
SUMMARY = "The oetrace recorder"
DESCRIPTION = "oetrace record and oetrace doctor, for the device. Recordings are read on the host."

require oetrace.inc

OETRACE_FOLDERS += "record"
OETRACE_PYTHON = "${bindir}/python3"

FILES:${PN} += "${PYTHON_SITEPACKAGES_DIR}"

RDEPENDS:${PN} = "python3-compression python3-core python3-fcntl python3-io python3-json python3-mmap python3-shell"
