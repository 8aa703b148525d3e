# SPDX-License-Identifier: MIT
LICENSE = "MIT"

# The tests log in as root without a password.
# nooelint: oelint.var.badimagefeature
IMAGE_FEATURES += "allow-empty-password allow-root-login empty-root-password ssh-server-dropbear"
IMAGE_INSTALL = "kernel-module-dummy packagegroup-core-boot tracing-test-module tracing-workload"
IMAGE_LINGUAS = ""
IMAGE_ROOTFS_EXTRA_SPACE = "65536"

inherit core-image
