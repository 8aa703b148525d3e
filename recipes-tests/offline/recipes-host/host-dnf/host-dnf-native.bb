SUMMARY = "Assembles root file systems with the Debian host's own dnf, rpm and createrepo_c"
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

PROVIDES = "createrepo-c-native dnf-native"
INHIBIT_DEFAULT_DEPS = "1"
SRC_URI = "file://dnf"
S = "${OFFLINE_UNPACKDIR}"

inherit native

do_install() {
    install -d ${D}${bindir}
    printf '#!/bin/sh\nexec /usr/bin/createrepo_c "$@"\n' > ${D}${bindir}/createrepo_c
    printf '#!/bin/sh\nexec /usr/bin/rpm "$@"\n' > ${D}${bindir}/rpm
    install ${S}/dnf ${D}${bindir}
    chmod +x ${D}${bindir}/*
}
