# SPDX-License-Identifier: MIT
SUMMARY = "The workload in an initramfs, for the QEMU tests"
DESCRIPTION = "Has two kernel modules and no recorder. Root has no password: never ship it."

# nooelint: oelint.file.includerelpath
require ../../../meta-tracing/recipes-core/images/tracing-open-image.inc

IMAGE_INSTALL += "kernel-module-dummy tracing-test-module tracing-workload"
IMAGE_FSTYPES = "cpio.gz"
IMAGE_NAME_SUFFIX = ""
