# SPDX-License-Identifier: MIT
# Unwind tables in all code, which 32-bit ARM lacks by default: kas build kas/qemuarm.yml:kas/unwind-tables.yml
header:
  version: 19

local_conf_header:
  25-unwind: |
    TRACING_UNWIND = "unwind-tables"
