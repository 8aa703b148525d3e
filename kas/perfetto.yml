# SPDX-License-Identifier: MIT
# Adds Perfetto's tracebox, with its profilers: kas build kas/qemuarm64.yml:kas/perfetto.yml
header:
  version: 19

local_conf_header:
  30-perfetto: |
    EXTRA_IMAGE_FEATURES += "tracing-perfetto"
