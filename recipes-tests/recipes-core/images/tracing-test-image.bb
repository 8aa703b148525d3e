# SPDX-License-Identifier: MIT
SUMMARY = "The workload with the recorder, for the QEMU tests"
DESCRIPTION = "Records on the device. Root has no password: never ship it."

require tracing-test-image.inc

IMAGE_FEATURES += "tracing tracing-heap tracing-lttng tracing-perfetto"
IMAGE_INSTALL += "tracing-test-daemon"

TRACING_HEAP_SERVICES = "tracing-test-daemon"
