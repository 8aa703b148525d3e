# SPDX-License-Identifier: MIT
SUMMARY = "A program with a planted fault for each of the manual's questions"
DESCRIPTION = "It misses a deadline, contends for a lock, has a slow call, writes slowly, hangs or leaks."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

DEPENDS = "oetrace-marker"

SRC_URI = "file://controller.c;subdir=${BP}"

B = "${WORKDIR}/build"

# The kernel cannot probe Thumb code.
ARM_INSTRUCTION_SET = "arm"

do_compile() {
    ${CC} ${CFLAGS} ${LDFLAGS} -pthread ${S}/controller.c -o controller
}

do_install() {
    install -D -m 0755 -t ${D}${bindir} controller
}
