# SPDX-License-Identifier: MIT
# The images that the QEMU tests boot: kas build kas/qemuarm64.yml:kas/tests.yml
header:
  version: 19

repos:
  meta-tracing:
    layers:
      recipes-tests:

target:
  - tracing-test-image
  - tracing-test-image-minimal
