# SPDX-License-Identifier: MIT
# Adds heaptrack: kas build kas/qemuarm64.yml:kas/heap.yml
header:
  version: 19

local_conf_header:
  30-heap: |
    EXTRA_IMAGE_FEATURES += "tracing-heap"
