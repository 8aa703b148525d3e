# SPDX-License-Identifier: MIT
SUMMARY = "Programs as a vendor might deliver them"
DESCRIPTION = "One is stripped and one has no Build ID, for SYMBOL_STORE_POLICY to act on. A third has a hard link."
LICENSE = "MIT"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/MIT;md5=0835ade698e0bcf8506ecda2f7b4f302"

SRC_URI = "file://blob.c;subdir=${BP}"

do_compile() {
    ${CC} ${CFLAGS} ${LDFLAGS} -s -o blob-stripped blob.c
    ${CC} ${CFLAGS} ${LDFLAGS} -Wl,--build-id=none -o blob-without-id blob.c
    ${CC} ${CFLAGS} ${LDFLAGS} -o linked blob.c
}

do_install() {
    install -D -m 0755 -t ${D}${bindir} blob-stripped blob-without-id linked
    ln ${D}${bindir}/linked ${D}${bindir}/linked-again
}

# nooelint: oelint.vars.insaneskip
INSANE_SKIP:${PN} = "already-stripped"
