# SPDX-License-Identifier: MIT
SUMMARY = "The black box: it keeps an incident of each crash, OOM kill and reset"
DESCRIPTION = "A daemon and core handler on the C library alone. The image feature tracing-blackbox installs and sets it up."
SECTION = "devel"
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"
PV = "${@meta_tracing.tool_files.version(d)}"
PV[vardepvalue] = "${PV}"

SRC_URI = "file://src;subdir=${BP} file://init;subdir=${BP}"

inherit systemd

SYSTEMD_SERVICE:${PN} = "oetrace-blackbox.service"

do_configure[noexec] = "1"

do_compile() {
    ${CC} ${CPPFLAGS} ${CFLAGS} -Wall -Wextra ${S}/src/*.c ${LDFLAGS} -o ${B}/oetrace-blackbox
}

do_install() {
    install -D -m 0755 ${B}/oetrace-blackbox ${D}${sbindir}/oetrace-blackbox

    if ${@bb.utils.contains('VIRTUAL-RUNTIME_init_manager', 'systemd', 'true', 'false', d)}; then
        units=${D}${systemd_system_unitdir}
        install -d $units/service.d $units/oetrace-blackbox-failed@.service.d
        for unit in oetrace-blackbox.service oetrace-blackbox-failed@.service; do
            sed 's,/usr/sbin,${sbindir},' ${S}/init/$unit >$units/$unit
        done
        install -m 0644 ${S}/init/50-oetrace-blackbox.conf $units/service.d
        # Its own failure must not start it again.
        ln -s /dev/null $units/oetrace-blackbox-failed@.service.d/50-oetrace-blackbox.conf
    else
        # Not update-rc.d.bbclass, which does nothing for BusyBox's init. Both inits run rcS.d before any service.
        install -d ${D}${sysconfdir}/init.d ${D}${sysconfdir}/rcS.d ${D}${sysconfdir}/rc0.d ${D}${sysconfdir}/rc6.d
        sed 's,/usr/sbin,${sbindir},' ${S}/init/oetrace-blackbox.sh >${D}${sysconfdir}/init.d/oetrace-blackbox
        chmod 0755 ${D}${sysconfdir}/init.d/oetrace-blackbox
        for link in rcS.d/S60 rc0.d/K99 rc6.d/K99; do
            ln -s ../init.d/oetrace-blackbox ${D}${sysconfdir}/${link}oetrace-blackbox
        done
    fi
}

FILES:${PN} += "${systemd_system_unitdir}"

SYSTEMD_PACKAGES = "${@bb.utils.contains('VIRTUAL-RUNTIME_init_manager', 'systemd', '${PN}', '', d)}"

# For gzip.
RDEPENDS:${PN} = "${VIRTUAL-RUNTIME_base-utils}"
