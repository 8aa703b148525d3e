# SPDX-License-Identifier: MIT
SUMMARY = "The workload with Perfetto alone, for the QEMU tests"
DESCRIPTION = "No other feature makes up for what this one fails to depend on. Root has no password: never ship it."

require tracing-test-image.inc

IMAGE_FEATURES += "tracing-perfetto"
IMAGE_INSTALL += "tracing-test-daemon"

TRACING_HEAP_SERVICES = "tracing-test-daemon"
