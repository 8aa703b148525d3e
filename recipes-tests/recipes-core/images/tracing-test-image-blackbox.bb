# SPDX-License-Identifier: MIT
SUMMARY = "The black box on a read-only root, for the QEMU tests"
DESCRIPTION = "Has neither Python nor GPLv3, and keeps its incidents on a second disk. Root has no password: never ship it."

# nooelint: oelint.file.includerelpath
require ../../../meta-tracing/recipes-core/images/tracing-open-image.inc

IMAGE_FEATURES += "read-only-rootfs tracing-blackbox"
IMAGE_INSTALL += "tracing-test-crashes tracing-test-module"

INCOMPATIBLE_LICENSE = "AGPL-3.0* GPL-3.0* LGPL-3.0*"

SYMBOL_STORE_EXPORT = "1"

TRACING_BLACKBOX_DIR = "/data/blackbox"
TRACING_BLACKBOX_MARKERS = "'deadline missed' overrun"
TRACING_BLACKBOX_PRESSURE_SECONDS = "20"

tracing_test_mount_data() {
    install -d ${IMAGE_ROOTFS}/data
    echo "/dev/vdb /data ext4 defaults 0 0" >>${IMAGE_ROOTFS}${sysconfdir}/fstab
}
ROOTFS_POSTPROCESS_COMMAND += "tracing_test_mount_data"

# With BusyBox's init, nothing makes room for Dropbear's host key or for the tests' programs.
tracing_test_make_room() {
    ln -s /run ${IMAGE_ROOTFS}${localstatedir}/lib/dropbear
    echo "tmpfs /tmp tmpfs defaults 0 0" >>${IMAGE_ROOTFS}${sysconfdir}/fstab
}
ROOTFS_POSTPROCESS_COMMAND += "tracing_test_make_room"
