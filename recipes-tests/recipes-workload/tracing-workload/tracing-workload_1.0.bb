# SPDX-License-Identifier: MIT
SUMMARY = "A C++ workload with known answers"
DESCRIPTION = "wl cpu ROUNDS spends 60, 30 and 10 % of its time in a plugin, a library and a recursion."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "\
    file://Makefile;subdir=${BP} \
    file://libwork.cpp;subdir=${BP} \
    file://main.cpp;subdir=${BP} \
    file://plugin.cpp;subdir=${BP} \
    file://wl.h;subdir=${BP} \
"

B = "${WORKDIR}/build"

do_compile() {
    oe_runmake -f ${S}/Makefile
}
do_compile[cleandirs] = "${B}"

do_install() {
    install -D -m 0755 -t ${D}${libdir}/${BPN} wl libwork.so plugin.so
    install -d ${D}${bindir}
    ln -sr ${D}${libdir}/${BPN}/wl ${D}${bindir}/wl
}
