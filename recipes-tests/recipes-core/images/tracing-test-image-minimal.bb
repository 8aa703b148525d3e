# SPDX-License-Identifier: MIT
SUMMARY = "The workload with only a shell and perf, for the QEMU tests"
DESCRIPTION = "Is recorded from the host, and has a vendor's blob. Root has no password: never ship it."

require tracing-test-image.inc

IMAGE_FEATURES += "tracing-minimal"
IMAGE_INSTALL += "tracing-test-blob"

SYMBOL_STORE_ALLOW_MISSING ?= "tracing-test-blob"
