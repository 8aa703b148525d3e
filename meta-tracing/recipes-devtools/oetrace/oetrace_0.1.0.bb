# SPDX-License-Identifier: MIT
SUMMARY = "The oetrace recorder"
DESCRIPTION = "oetrace record, for the device. Recordings are read on the host."

require oetrace.inc

OETRACE_MODULES += "\
    atomic cli/record perfdata/__init__ perfdata/container perfdata/mmap_record \
    record/__init__ record/cpu record/device record/session recording target/__init__ target/base \
"
OETRACE_PYTHON = "${bindir}/python3"

FILES:${PN} += "${PYTHON_SITEPACKAGES_DIR}"

RDEPENDS:${PN} = "python3-compression python3-core python3-json python3-shell"
