# SPDX-License-Identifier: MIT
SUMMARY = "A program that crashes in known places"
DESCRIPTION = "It follows a null pointer, aborts in a second thread, overflows its stack or faults in a signal handler."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "file://crasher.c;subdir=${BP}"

B = "${WORKDIR}/build"

do_compile() {
    ${CC} ${CFLAGS} ${LDFLAGS} -funwind-tables -pthread ${S}/crasher.c -o crasher
}

do_install() {
    install -D -m 0755 -t ${D}${bindir} crasher
}
