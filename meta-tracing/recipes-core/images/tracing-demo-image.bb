# SPDX-License-Identifier: MIT
SUMMARY = "A small image to try tracing in"
DESCRIPTION = "core-image-minimal with the recorders and an ssh server. Root has no password: never ship it."
LICENSE = "MIT"

# nooelint: oelint.var.badimagefeature
IMAGE_FEATURES += "allow-empty-password allow-root-login empty-root-password ssh-server-dropbear tracing"
IMAGE_INSTALL = "packagegroup-core-boot ${CORE_IMAGE_EXTRA_INSTALL}"
IMAGE_LINGUAS = ""
IMAGE_ROOTFS_EXTRA_SPACE = "65536"

inherit core-image

python () {
    if not bb.data.inherits_class("tracing", d):
        raise bb.parse.SkipRecipe('it needs INHERIT += "tracing" in local.conf')
}
