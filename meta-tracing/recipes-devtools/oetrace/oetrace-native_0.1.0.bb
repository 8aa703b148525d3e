# SPDX-License-Identifier: MIT
SUMMARY = "The oetrace symbol store"
DESCRIPTION = "oetrace store, which the symbol-store class runs."

require oetrace.inc

OETRACE_MODULES += "\
    cli/store compression store/__init__ store/archives store/harvest store/ingest store/layout \
    store/manifest store/sources store/writer \
"
OETRACE_PYTHON = "nativepython3"

inherit_defer native
