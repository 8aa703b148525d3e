# SPDX-License-Identifier: MIT
# A relative path, since oelint-adv does not look in other layers.
# nooelint: oelint.file.includerelpath
require ../../../meta-tracing/recipes-core/images/tracing-open-image.inc

IMAGE_INSTALL += "kernel-module-dummy tracing-test-crashes tracing-test-module tracing-test-questions tracing-workload"
