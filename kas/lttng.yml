# SPDX-License-Identifier: MIT
# Adds LTTng with its kernel modules: kas build kas/qemuarm64.yml:kas/lttng.yml
header:
  version: 19

local_conf_header:
  30-lttng: |
    EXTRA_IMAGE_FEATURES += "tracing-lttng"
