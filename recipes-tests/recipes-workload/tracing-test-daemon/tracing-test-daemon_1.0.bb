# SPDX-License-Identifier: MIT
SUMMARY = "A daemon that leaks"
DESCRIPTION = "It starts at boot, and does what is hardest on a preloaded profiler."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "\
    file://init;subdir=${BP} \
    file://leaky.c;subdir=${BP} \
    file://tracing-test-daemon.service;subdir=${BP} \
"

inherit systemd update-rc.d

INITSCRIPT_NAME = "${BPN}"
SYSTEMD_SERVICE:${PN} = "${BPN}.service"

do_compile() {
    ${CC} ${CFLAGS} ${LDFLAGS} leaky.c -o leaky
}

do_install() {
    install -D -m 0755 -t ${D}${bindir} leaky
    install -D -m 0755 init ${D}${sysconfdir}/init.d/${BPN}
    # update-rc.d makes no links for BusyBox's init.
    if ${@bb.utils.contains_any('DISTRO_FEATURES', 'systemd sysvinit', 'false', 'true', d)}; then
        install -d ${D}${sysconfdir}/rc5.d
        ln -s ../init.d/${BPN} ${D}${sysconfdir}/rc5.d/S20${BPN}
    fi
    install -D -m 0644 -t ${D}${systemd_system_unitdir} ${BPN}.service
}
