# SPDX-License-Identifier: MIT
SUMMARY = "The oetrace symbol store"
DESCRIPTION = "oetrace store, which the symbol-store class runs."

require oetrace.inc

OETRACE_MODULES += "\
    atomic caching cli/store compression store/__init__ store/archives store/checksum store/copying \
    store/export store/export_file store/exported store/harvest store/ingest store/layout store/listing store/manifest \
    store/prune store/releases store/roles store/source_files store/sources store/staging store/threads \
    store/trees store/verify store/writer \
"
OETRACE_PYTHON = "nativepython3"

inherit_defer native
