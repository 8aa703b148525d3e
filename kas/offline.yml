# SPDX-License-Identifier: MIT
# For tests on a builder that reaches only Debian and PyPI: see recipes-tests/offline/README.md.
header:
  version: 19

repos:
  meta-tracing:
    layers:
      recipes-tests/offline:

env:
  OFFLINE_SOURCES: null

local_conf_header:
  90-offline: |
    require conf/offline.inc
