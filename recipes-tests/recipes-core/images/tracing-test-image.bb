# SPDX-License-Identifier: MIT
SUMMARY = "The workload with the recorder, for the QEMU tests"
DESCRIPTION = "Records on the device. Root has no password: never ship it."

require tracing-test-image.inc

IMAGE_FEATURES += "tracing tracing-heap tracing-lttng"
# All of tracing-perfetto but tracebox, which would build clang.
IMAGE_INSTALL += "oetrace-perfetto-configs python3-jinja2"
