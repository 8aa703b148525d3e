# SPDX-License-Identifier: MIT
require recipes-core/images/tracing-open-image.inc

IMAGE_INSTALL += "kernel-module-dummy tracing-test-module tracing-workload"
