# SPDX-License-Identifier: MIT
SUMMARY = "A small image to try tracing in"
DESCRIPTION = "core-image-minimal with the recorders and an ssh server. Root has no password: never ship it."

require tracing-open-image.inc

IMAGE_FEATURES += "tracing"

python () {
    if not bb.data.inherits_class("tracing", d):
        raise bb.parse.SkipRecipe('it needs INHERIT += "tracing" in local.conf')
}
